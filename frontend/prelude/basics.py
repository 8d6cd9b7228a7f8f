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
def _widen_bfloat16(x):
    x = tl.to_tensor(x)
    return x.to(tl.float32) if x.dtype.is_bf16() else x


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
def clamp(x, min, max, propagate_nan=tl.PropagateNan.NONE):
    return tl.minimum(tl.maximum(x, min, propagate_nan), max, propagate_nan)


@despina.jit
def sigmoid(x):
    return 1 / (1 + tl.exp(-x))


@despina.jit
def softmax(x, dim=None, keep_dims=False, ieee_rounding=False):
    axis: tl.constexpr = 0 if dim is None else dim
    weights = tl.exp(x - tl.max(x, axis, keep_dims=True))
    return tl.fdiv(weights, tl.sum(weights, axis, keep_dims=True), ieee_rounding)


@despina.jit
def ravel(x, can_reorder=False):
    return tl.reshape(x, x.numel)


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
