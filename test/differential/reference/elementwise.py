"""The language's functions that treat each element alone, or only move elements."""

import numpy as np

from .dtypes import Undefined, float32, float64, int1, int32
from .tiles import FLUSHED, ULP, Tile, as_tile, between, full, ordered, promoted, rounded, unless


def where(condition, a, b):
    condition = as_tile(condition).to(int1)
    a, b = promoted(a, b)
    error = None
    if any(x.error is not None for x in (condition, a, b)):
        error = np.where(condition.value, a.bound, b.bound) + condition.bound
    return Tile(a.dtype, np.where(condition.value, a.value, b.value), error)


def _extremum(pick):
    def apply(a, b):
        a, b = ordered(a, b)
        value = pick(a.value, b.value)
        if a.error is None and b.error is None:
            return Tile(a.dtype, value)
        near = between(a.dtype, value, *map(pick, a.ends, b.ends))
        return Tile(a.dtype, value, near.bound + unless(~(a.unknown | b.unknown)))

    return apply


def _monotonic(function, own_error):
    """`own_error` bounds the approximation's error in float32, given its argument and its result."""

    def apply(x):
        if x.dtype not in (float32, float64):
            raise Undefined("the function takes float32 or float64")
        value = function(x.value)
        low, high = map(function, x.ends)
        error = np.where(x.bound > 0, np.maximum(abs(high - value), abs(low - value)), 0)
        own = own_error(abs(x.value) + x.bound, abs(value) + error)
        own = np.where(np.isfinite(x.value) & np.isfinite(value), own, 0)
        is_subnormal = (abs(x.value) < FLUSHED) & (x.value != 0)
        is_pole = (x.value == 0) & (value == np.inf)  # Its sign is the zero's.
        own = own if x.dtype is float32 else own * 2.0**-28
        return rounded(x.dtype, value, error + own + unless(~(x.unknown | is_subnormal | is_pole)))

    return apply


def _joined(a, b):
    a, b = as_tile(a), as_tile(b)
    if a.dtype is not b.dtype:
        raise Undefined("the types differ")
    value, error = (np.stack(np.broadcast_arrays(*p), -1) for p in ((a.value, b.value), (a.bound, b.bound)))
    return Tile(a.dtype, value, error)


def _split(x):
    if x.shape[-1] != 2:
        raise Undefined("the last extent must be 2")
    return x[..., 0], x[..., 1]


def _gather(source, index, axis):
    at = index.certain().astype(np.int64)
    if np.delete(index.shape, axis).tolist() != np.delete(source.shape, axis).tolist():
        raise Undefined("the other extents differ")
    if at.min() < 0 or at.max() >= source.shape[axis]:
        raise Undefined("an index is out of range")
    return source.moved(lambda x: np.take_along_axis(x, at, axis))


def _arange(start, end):
    return Tile(int32, np.arange(start, end))[:]


FUNCTIONS = {
    "arange": _arange,
    "full": full,
    "zeros": lambda shape, dtype: full(shape, 0, dtype),
    "cdiv": lambda a, b: (a + (b - 1)) // b,
    "multiple_of": lambda x, divisor: x if not np.any(as_tile(x).certain() % divisor) else None,
    "where": where,
    "maximum": _extremum(np.fmax),
    "minimum": _extremum(np.fmin),
    "abs": lambda x: Tile(x.dtype, abs(x.value), x.error),
    "floor": _monotonic(np.floor, lambda x, y: 0.0),
    "ceil": _monotonic(np.ceil, lambda x, y: 0.0),
    # The PTX manual's bounds. `exp` scales its argument first, and `log` its result afterwards.
    "exp2": _monotonic(np.exp2, lambda x, y: 2 * ULP * y + FLUSHED),
    "exp": _monotonic(np.exp, lambda x, y: (2 + x) * ULP * y + FLUSHED),
    "log2": _monotonic(np.log2, lambda x, y: 2 * ULP * np.maximum(y, 1)),
    "log": _monotonic(np.log, lambda x, y: 3 * ULP * np.maximum(y, 1)),
    "sqrt": _monotonic(np.sqrt, lambda x, y: ULP * y),
    "rsqrt": _monotonic(lambda x: 1 / np.sqrt(x), lambda x, y: 2 * ULP * y),
    "reshape": lambda x, shape: x.moved(lambda v: v.reshape(shape)),
    "permute": lambda x, order: x.moved(lambda v: v.transpose(order)),
    "trans": lambda x: x.moved(lambda v: v.swapaxes(-1, -2)),
    "broadcast_to": lambda x, shape: x.moved(lambda v: np.broadcast_to(v, shape)),
    "flip": lambda x, dim: x.moved(lambda v: np.flip(v, dim)),
    "join": _joined,
    "split": _split,
    "interleave": lambda a, b: _joined(a, b).moved(lambda v: v.reshape(*v.shape[:-2], -1)),
    "gather": _gather,
}
