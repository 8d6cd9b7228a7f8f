"""Small functions of the language, written in the language.

The files of this folder are built into the compiler and read as one kernel file; nothing runs them.
Each function becomes `tl.<name>`, and an error inside one is shown at the user's call.
"""

import despina
import despina.language as tl


@despina.constexpr_function
def _cdiv(x, y):
    return (x + (y - 1)) // y


@despina.constexpr_function
def _next_power_of_2(n):
    return 1 << int(n - 1).bit_length() if n > 0 else 0


@despina.constexpr_function
def _log2(i):
    return int(i).bit_length() - 1 if i > 0 else 0


@despina.constexpr_function
def _is_power_of_two(i):
    return i > 0 and i & (i - 1) == 0


@despina.constexpr_function
def _axis(axis, rank):
    if not -rank <= axis < rank:
        raise ValueError(f"there is no axis {axis} in a tile of rank {rank}")
    return int(axis) % rank


@despina.jit
def cdiv(x, div):
    return _cdiv(x, div)


@despina.jit
def zeros(shape, dtype):
    return tl.full(shape, 0, dtype)


@despina.jit
def zeros_like(input):
    return tl.full(input.shape, 0, input.dtype)


@despina.jit
def sigmoid(x):
    return 1 / (1 + tl.exp(-x))


@despina.jit
def softmax(x, dim=None, keep_dims=None, ieee_rounding=False):
    axis: tl.constexpr = 0 if dim is None else dim
    weights = tl.exp(x - tl.max(x, axis, keep_dims=True))
    return tl.fdiv(weights, tl.sum(weights, axis, keep_dims=True), ieee_rounding)


@despina.jit
def ravel(x, can_reorder=False):
    return tl.reshape(x, x.numel)


@despina.jit
def squeeze(x, dim):
    axis: tl.constexpr = _axis(dim, len(x.shape))
    if x.shape[axis] != 1:
        raise ValueError(f"only an axis of extent 1 can be squeezed out, and axis {dim} has {x.shape[axis]}")
    return x.reshape(x.shape[:axis] + x.shape[axis + 1 :])


@despina.jit
def unsqueeze(x, dim):
    return tl.expand_dims(x, dim)


@despina.jit
def interleave(a, b):
    pairs = tl.join(a, b)
    if len(pairs.shape) == 1:
        return pairs
    return tl.reshape(pairs, (*pairs.shape[:-2], 2 * pairs.shape[-2]))


@despina.jit
def swizzle2d(i, j, size_i, size_j, size_g):
    place = i * size_j + j
    per_group = size_g * size_j
    top = place // per_group * size_g
    height = tl.minimum(size_i - top, size_g)
    within = place % per_group
    return top + within % height, within // height


@despina.jit
def expect_zero(x, mask):
    tl.device_assert(x == 0, "'expect_zero' found a value that is not zero", mask)
    return x


@despina.jit
def extern_elementwise(lib_name, lib_path, args, arg_type_symbol_dict, is_pure):
    symbol, dtype = arg_type_symbol_dict[tuple(tl.to_tensor(each).dtype for each in args)]
    return tl._call_symbol(symbol, dtype, args)


@despina.jit
def _has_passed(deadline):
    """Each thread reads the timer for itself. A histogram counts one reading, on which all then agree."""
    late = tl.extra.cuda.globaltimer().to(tl.uint64) >= deadline
    return tl.histogram(late[None].to(tl.int32), 1).item() == 0


@despina.jit
def atomic_poll(pointer, expected_value, sem=None, scope=None, timeout_ns=None):
    if not pointer.dtype.is_ptr() or not pointer.dtype.element_ty.is_int():
        raise TypeError(f"'atomic_poll' takes pointers to integers, not {pointer}")
    if isinstance(timeout_ns, int) and timeout_ns < 0:
        raise ValueError(f"a timeout cannot be negative, but this is {timeout_ns}")
    expected = tl.cast(expected_value, pointer.dtype.element_ty).broadcast_to(pointer.shape)
    if timeout_ns is not None:
        patience = tl.minimum(tl.maximum(timeout_ns, 0).to(tl.uint64), 2**62)
        deadline = tl.extra.cuda.globaltimer().to(tl.uint64) + patience
    waiting = tl.full(pointer.shape, True, tl.int1)
    while True:
        waiting &= tl.atomic_load(pointer, waiting, sem, scope) != expected
        if not tl.reduce_or(waiting, None):
            break
        if timeout_ns is not None and _has_passed(deadline):
            break
    return ~waiting if timeout_ns is not None else tl.full(pointer.shape, True, tl.int1)
