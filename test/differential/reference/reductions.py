"""Reductions, scans, sorts and dots, whose terms a compiler may combine in any order.

A float sum is exact in every order when its terms are multiples of one power of two, and the sum of
their magnitudes is few enough of those to fit the precision. Otherwise each of its n additions may
round, by a part of that sum of magnitudes.
"""

import numpy as np

from .dtypes import Undefined, bfloat16, float16, float32, float64, int32, uint32
from .tiles import Tile, between, unless


def grain(x):
    """The greatest power of two that divides every finite element."""
    x = x[np.isfinite(x) & (x != 0)]
    if not x.size:
        return 2.0**100
    fraction, exponent = np.frexp(x)
    digits = np.ldexp(fraction, 53).astype(np.int64)
    return np.ldexp((digits & -digits).astype(np.float64), exponent - 53).min()


def _sum_of(dtype, value, magnitude, inherited, unit, roundings, precision):
    """`magnitude` sums those of the finite terms, and `inherited` their errors."""
    is_exact = (inherited == 0) & (magnitude < unit * 2.0**precision)
    growth = np.expm1(roundings * np.log1p(2.0**-precision))
    error = np.where(is_exact | ~np.isfinite(value), 0, inherited + (magnitude + inherited) * growth)
    near = dtype.round(value)
    error = error + np.where(np.isfinite(value), abs(near - value), 0)
    return Tile(dtype, near, error + unless((magnitude + inherited) * (1 + growth) <= dtype.largest))


def _finite_magnitude(x):
    return np.where(np.isfinite(x), abs(x), 0)


def _added(x, add, axis):
    if x.dtype.bits < 32 and not x.dtype.is_float:
        x = x.to(int32 if x.dtype.is_signed else uint32)
    if not x.dtype.is_float:
        return Tile(x.dtype, add(x.value).astype(x.dtype.storage), x.error is not None and add(x.bound))
    if x.dtype.is_fp8:
        raise Undefined("the reference has no arithmetic on this type")
    count = x.value.size if axis is None else x.shape[axis]
    # A float64 sum rounds here as well as there.
    roundings = count * (2 if x.dtype is float64 else 1)
    terms = add(x.value), add(_finite_magnitude(x.value)), add(x.bound)
    return _sum_of(x.dtype, *terms, grain(x.value), roundings, x.dtype.precision)


def _sum(x, axis=None, keep_dims=False):
    return _added(x, lambda v: v.sum(axis, keepdims=keep_dims), axis)


def _flipped_if(reverse, x, axis):
    return x.moved(lambda v: np.flip(v, axis)) if reverse else x


def _cumsum(x, axis, reverse=False):
    if x.dtype is bfloat16:
        return _cumsum(x.to(float32), axis, reverse).to(bfloat16)
    x = _flipped_if(reverse, x, axis)
    return _flipped_if(reverse, _added(x, lambda v: v.cumsum(axis), axis), axis)


def _extremum(pick):
    def reduce(x, axis, keep_dims):
        if x.dtype.bits < 32:
            x = x.to(float32 if x.dtype.is_float else int32)
        value = pick.reduce(x.value, axis, keepdims=keep_dims)
        if x.error is None:
            return Tile(x.dtype, value)
        near = between(x.dtype, value, *(pick.reduce(end, axis, keepdims=keep_dims) for end in x.ends))
        return Tile(x.dtype, value, near.bound + unless(~x.unknown.any(axis, keepdims=keep_dims)))

    def apply(x, axis=None, keep_dims=False):
        result = reduce(x if x.once_rounded is None else x.once_rounded, axis, keep_dims)
        result.extremum_of = x
        return result

    return apply


def _settled(x, axis, keep_dims):
    """Where a whole line of `x` is exact, and ordered."""
    return ((x.bound == 0) & ~np.isnan(x.value)).all(axis, keepdims=keep_dims)


def _place_of(find):
    return lambda x, axis, keep_dims=False: Tile(
        int32, find(x.value, axis, keepdims=keep_dims), unless(_settled(x, axis, keep_dims))
    )


def _xor_sum(x, axis=None, keep_dims=False):
    value = np.bitwise_xor.reduce(x.value, axis, keepdims=keep_dims)
    return Tile(x.dtype, value, x.bound.sum(axis, keepdims=keep_dims))


def _sort(x, dim, descending=False):
    return _flipped_if(descending, Tile(x.dtype, np.sort(x.value, dim), unless(_settled(x, dim, True))), dim)


def _histogram(x, bins):
    if x.certain().min() < 0 or x.value.max() >= bins or len(x.shape) != 1:
        raise Undefined("a value has no bin")
    return Tile(int32, np.bincount(x.value.astype(np.int64), minlength=bins))


def _associative_scan(tiles, axis, combine, reverse=False):
    """For combiners that are associative to the bit, so that any bracketing will do."""
    if len({x.shape for x in tiles}) > 1:
        raise Undefined("the shapes differ")
    state = [_flipped_if(reverse, x, axis).moved(lambda v: np.moveaxis(v, axis, 0)) for x in tiles]
    for level in range((state[0].shape[0] - 1).bit_length()):
        gap = 1 << level
        tails = combine(*(x[:-gap] for x in state), *(x[gap:] for x in state))
        state = [
            Tile(x.dtype, np.concatenate([x.value[:gap], t.value]), np.concatenate([x.bound[:gap], t.bound]))
            for x, t in zip(state, tails, strict=True)
        ]
    return tuple(_flipped_if(reverse, x.moved(lambda v: np.moveaxis(v, 0, axis)), axis) for x in state)


def _reduce(tiles, axis, combine, keep_dims=False):
    last = [-1] if keep_dims else -1
    return tuple(x.moved(lambda v: v.take(last, axis)) for x in _associative_scan(tiles, axis, combine))


# The bits of a float32 operand that each precision keeps.
_KEPT_BITS = {None: 23, "bf16x6": 23, "tf32x3": 20, "bf16x3": 15, "tf32": 10}


def _dot(a, b, acc=None, input_precision=None):
    is_byte = a.dtype.bits == b.dtype.bits == 8 and a.dtype.is_float == b.dtype.is_float
    if not (is_byte or (a.dtype is b.dtype and a.dtype.is_float)) or a.shape[:-2] != b.shape[:-2]:
        raise Undefined("the operands do not match")
    if min(len(a.shape), len(b.shape)) < 2:
        raise Undefined("the operands must be matrices")
    dtype = int32 if not a.dtype.is_float else float64 if a.dtype is float64 else float32
    x, y = a.value.astype(np.float64), b.value.astype(np.float64)
    product = x @ y
    if acc is not None and (acc.dtype is not dtype or acc.shape != product.shape):
        raise Undefined("the accumulator does not match")
    spoiled = a.bound.sum(-1, keepdims=True) + b.bound.sum(-2, keepdims=True)
    if dtype is int32:
        result = Tile(int32, product, spoiled)
        return result if acc is None else result + acc

    x_size, y_size = _finite_magnitude(x), _finite_magnitude(y)
    x_error, y_error = a.bound, b.bound
    if a.dtype is float32 and input_precision != "ieee":
        whole = float16 if input_precision == "tf32" else bfloat16
        x_error, y_error = (
            error
            + np.where((whole.round(size) == size) & (error == 0), 0, size + error)
            * 2.0 ** -_KEPT_BITS[input_precision]
            for size, error in ((x_size, x_error), (y_size, y_error))
        )
    inherited = 0.0
    if x_error.any() or y_error.any():
        inherited = x_error @ (y_size + y_error) + x_size @ y_error
        inherited = inherited + unless(np.isfinite(product) | (spoiled == 0))
    # Tensor cores align products by their exponent fields, so a subnormal counts as the least normal.
    x_size, y_size = (
        np.maximum(size, (size + tile.bound > 0) * 2.0 ** (tile.dtype.least_exponent - 1))
        for size, tile in ((x_size, a), (y_size, b))
    )
    magnitude, unit = x_size @ y_size, grain(x) * grain(y)
    # Tensor cores truncate, which costs a bit; Hopper's keep only 14 bits of a sum of fp8 products.
    precision = 13 if a.dtype.is_fp8 else dtype.precision - 1

    def accumulate(start):
        terms = product + start.value, magnitude + _finite_magnitude(start.value), inherited + start.bound
        return _sum_of(dtype, *terms, min(unit, grain(start.value)), a.shape[-1] + 2, precision)

    if acc is not None:
        return accumulate(acc)
    result = accumulate(Tile(dtype, 0))

    def add_in_float32(start):
        size = _finite_magnitude(result.value) + _finite_magnitude(start.value)
        terms = result.value + start.value, np.maximum(size, magnitude), result.bound + start.bound
        return _sum_of(dtype, *terms, min(unit, grain(start.value)), a.shape[-1] + 2, dtype.precision - 1)

    result.as_accumulation = add_in_float32 if a.dtype.is_fp8 else accumulate
    return result


FUNCTIONS = {
    "sum": _sum,
    "max": _extremum(np.fmax),
    "min": _extremum(np.fmin),
    "argmax": _place_of(np.argmax),
    "argmin": _place_of(np.argmin),
    "xor_sum": _xor_sum,
    "reduce": _reduce,
    "cumsum": _cumsum,
    "associative_scan": _associative_scan,
    "sort": _sort,
    "histogram": _histogram,
    "dot": _dot,
}
