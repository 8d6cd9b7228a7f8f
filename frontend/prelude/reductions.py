"""The usual reductions and scans, in terms of `reduce` and `associative_scan`."""

import despina
import despina.language as tl


@despina.jit
def _add(a, b):
    return a + b


@despina.jit
def _multiply(a, b):
    return a * b


@despina.jit
def _xor(a, b):
    return a ^ b


@despina.jit
def _or(a, b):
    return a | b


@despina.jit
def _leftmost(a, i, b, j, a_is_better):
    """A tie goes to the lower index, and a NaN loses to any number, whichever comes first."""
    wins = a_is_better | ((a == b) & (i < j))
    if a.dtype.is_floating():
        wins = tl.where(b != b, (a == a) | (i < j), wins)
    return tl.where(wins, a, b), tl.where(wins, i, j)


@despina.jit
def _greater(a, i, b, j):
    return _leftmost(a, i, b, j, a > b)


@despina.jit
def _lesser(a, i, b, j):
    return _leftmost(a, i, b, j, a < b)


@despina.jit
def _extremum(x, axis, with_index, keep_dims, plain, indexed):
    x = tl.to_tensor(x)
    if not with_index:
        if x.dtype.primitive_bitwidth < 32:
            x = x.to(tl.float32 if x.dtype.is_floating() else tl.int32)
        return tl.reduce(x, axis, plain, keep_dims)

    if axis is None:
        index = tl.arange(0, x.numel).reshape(x.shape)
    else:
        rank: tl.constexpr = len(x.shape)
        along: tl.constexpr = [x.shape[d] if d == tl._axis(axis, rank) else 1 for d in range(rank)]
        index = tl.arange(0, x.shape[axis]).reshape(along).broadcast_to(x.shape)
    if x.numel > 16384 or x.dtype.primitive_bitwidth < 16:
        return tl.reduce((x, index), axis, indexed, keep_dims)
    # Where the tile stays in registers, two plain reductions take half the instructions.
    first = tl.reduce(
        tl.where(x == tl.reduce(x, axis, plain, True), index, x.numel), axis, tl.minimum, keep_dims
    )
    return tl.reduce(x, axis, plain, keep_dims), tl.where(first == x.numel, 0, first)  # 0 among NaNs alone.


@despina.jit
def max(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    return _extremum(input, axis, return_indices, keep_dims, tl.maximum, _greater)


@despina.jit
def min(input, axis=None, return_indices=False, return_indices_tie_break_left=True, keep_dims=False):
    return _extremum(input, axis, return_indices, keep_dims, tl.minimum, _lesser)


@despina.jit
def argmax(input, axis, tie_break_left=True, keep_dims=False):
    return max(input, axis, True, keep_dims=keep_dims)[1]


@despina.jit
def argmin(input, axis, tie_break_left=True, keep_dims=False):
    return min(input, axis, True, keep_dims=keep_dims)[1]


@despina.jit
def _summable(x, dtype):
    if dtype is not None:
        return x.to(dtype)
    if x.dtype.is_int() and x.dtype.int_bitwidth < 32:
        return x.to(tl.get_int_dtype(32, x.dtype.is_int_signed()))
    return x


@despina.jit
def sum(input, axis=None, keep_dims=False, dtype=None):
    return tl.reduce(_summable(tl.to_tensor(input), dtype), axis, _add, keep_dims)


@despina.jit
def mean(input, axis=None, keep_dims=False, dtype=None):
    x = tl.to_tensor(input)
    total = sum(x, axis, keep_dims, tl.float64 if tl.float64 in (x.dtype, dtype) else tl.float32)
    average = total / (x.numel // total.numel)
    return average if dtype is None else average.to(dtype)


@despina.jit
def xor_sum(input, axis=None, keep_dims=False):
    return tl.reduce(input, axis, _xor, keep_dims)


@despina.jit
def reduce_or(input, axis, keep_dims=False):
    return tl.reduce(input, axis, _or, keep_dims)


@despina.jit
def _accumulate(input, axis, combine, reverse, dtype):
    """With eight bits of precision, a running total in bfloat16 would soon stop growing."""
    x = tl.to_tensor(input)
    result = _summable(x, dtype).dtype
    return tl.associative_scan(x.to(tl.float32 if result.is_bf16() else result), axis, combine, reverse).to(
        result
    )


@despina.jit
def cumsum(input, axis=0, reverse=False, dtype=None):
    return _accumulate(input, axis, _add, reverse, dtype)


@despina.jit
def cumprod(input, axis=0, reverse=False, dtype=None):
    return _accumulate(input, axis, _multiply, reverse, dtype)
