"""Sums, extremes and scans."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from .._builder import Builder, Value, widened
from .._sizes import Unsupported, known, same
from .pointwise import is_infinite, is_nan, maximum, power
from .registry import aten, dims_of, prims, replaced, rule
from .views import concatenate

# `topk` finds each of its results with two reductions.
_MOST_PICKS = 8
# A program scans a whole row.
_LONGEST_SCAN = 1 << 16


def _summable(x: Value, dtype: torch.dtype) -> Value:
    """In the result's type. Narrow integers are summed in 32 bits, and wrap afterwards."""
    x = x.to(dtype, rounds=True)
    return x if x.is_float or x.dtype.itemsize >= 4 else x.to(torch.int32)


def count_of(x: Value, dims: Sequence[int]) -> Any:
    return math.prod(x.shape[dim] for dim in dims)


def mean_of(x: Value, dims: Sequence[int]) -> Value:
    total, count = x.reduce("sum", dims, widened(x.dtype)), count_of(x, dims)
    return total * (1 / count) if isinstance(count, int) and count & (count - 1) == 0 else total / count


def moments(x: Value, dims: Sequence[int], correction: Any = 0) -> tuple[Value, Value, Value]:
    """The mean, the deviations from it, and the variance. Two passes keep the variance's digits."""
    mean = mean_of(x, dims)
    centred = x.widen() - mean
    if not correction:
        return mean, centred, mean_of(centred * centred, dims)
    freedom = maximum(x.graph.constant(count_of(x, dims), mean.dtype) - correction, 0)
    return mean, centred, (centred * centred).reduce("sum", dims) / freedom


def extreme(x: Value, kind: str, dims: Sequence[int]) -> Value:
    """`kind` is "max" or "min". A NaN wins."""
    return x.reduce(kind, dims) if x.is_float else _summable(x, x.dtype).reduce("f" + kind, dims).to(x.dtype)


def is_extreme(x: Value, best: Value) -> Value:
    return x.eq(best) | is_nan(x) if x.is_float else x.eq(best)


def position_of(x: Value, best: Value, dims: Sequence[int], among: Value | None = None) -> Value:
    """Of the first element that is the extreme, counted through `dims`."""
    g, count = x.graph, count_of(x, dims)
    dtype = torch.int32 if isinstance(count, int) and count < 2**31 else torch.int64
    position = g.index(x.shape, lambda i: g.flatten([i[d] for d in dims], [x.shape[d] for d in dims]), dtype)
    found = is_extreme(x, best)
    return g.where(found if among is None else found & among, position, count).reduce("fmin", dims)


@rule(aten.sum, prims.sum)
def sum_(g: Builder, x: Value, dim: Any = None, keepdim: bool = False, **_: Any) -> Value:
    return _summable(x, g.result.dtype).reduce("sum", dims_of(x, dim))


@rule(aten.prod)
def prod(g: Builder, x: Value, dim: Any = None, keepdim: bool = False, **_: Any) -> Value:
    return _summable(x, g.result.dtype).reduce("prod", dims_of(x, dim))


@rule(aten.mean)
def mean(g: Builder, x: Value, dim: Any = None, keepdim: bool = False, **_: Any) -> Value:
    return mean_of(x.to(g.result.dtype, rounds=True), dims_of(x, dim))


@rule(aten.var_mean.correction)
def var_mean(
    g: Builder, x: Value, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> list[Value]:
    mean, _, variance = moments(x, dims_of(x, dim), 1 if correction is None else correction)
    return [variance, mean]


@rule(aten.var.correction)
def var(g: Builder, *args: Any, **kwargs: Any) -> Value:
    return var_mean(g, *args, **kwargs)[0]


@rule(aten.std.correction)
def std(g: Builder, *args: Any, **kwargs: Any) -> Value:
    return var(g, *args, **kwargs).apply("sqrt")


def _define_extremes(kind: str) -> None:
    @rule(getattr(aten, "a" + kind), getattr(aten, kind).default)
    def value(g: Builder, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
        return extreme(x, kind, dims_of(x, dim))

    @rule(getattr(aten, kind).dim)
    def both(g: Builder, x: Value, dim: Any = None, keepdim: bool = False) -> list[Value]:
        best = value(g, x, dim)
        return [best, position_of(x, best, dims_of(x, dim))]

    rule(getattr(aten, "arg" + kind))(lambda g, *args, **kwargs: both(g, *args, **kwargs)[1])


_define_extremes("max")
_define_extremes("min")


@rule(aten.any)
def any_(g: Builder, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return extreme(x.to(torch.bool), "max", [] if dim == [] else dims_of(x, dim))


@rule(aten.all)
def all_(g: Builder, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return extreme(x.to(torch.bool), "min", [] if dim == [] else dims_of(x, dim))


@rule(aten.topk)
def topk(
    g: Builder, x: Value, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Value]:
    if not (x.rank and x.is_float and largest and 0 < known(k) <= _MOST_PICKS):
        raise Unsupported("only the few largest floats are picked by reductions")
    dim %= x.rank
    values, positions, left = [], [], None
    for _ in range(k):
        values.append(extreme(x if left is None else g.where(left, x, -math.inf), "max", [dim]))
        positions.append(position_of(x, values[-1], [dim], left).to(torch.int64))
        others = g.index(x.shape, lambda i: i[dim]).ne(positions[-1])
        left = others if left is None else left & others
    return [concatenate(g, values, dim), concatenate(g, positions, dim)]


def exponentials(x: Value, dims: Sequence[int], maximum: str = "fmax") -> tuple[Value, Value, Value, Value]:
    """The maximum, `x` less that, its exponential, and the sum of those. A NaN spoils the sum."""
    peak = x.widen().reduce(maximum, dims)
    shifted = x.widen() - peak
    terms = shifted.apply("exp")
    return peak, shifted, terms, terms.reduce("sum", dims)


@rule(aten._softmax)
def softmax(g: Builder, x: Value, dim: int, half_to_float: bool = False) -> Value:
    _, _, terms, total = exponentials(x, dims_of(x, dim))
    return terms * (1 / total)


@rule(aten._safe_softmax)
def safe_softmax(g: Builder, x: Value, dim: int, dtype: Any = None) -> Value:
    x = x.to(g.result.dtype)
    hidden = extreme(x, "max", dims_of(x, dim)).eq(-math.inf)
    return g.where(hidden, 0, softmax(g, x, dim))


@rule(aten._log_softmax)
def log_softmax(g: Builder, x: Value, dim: int, half_to_float: bool = False) -> Value:
    _, shifted, _, total = exponentials(x, dims_of(x, dim))
    return shifted - total.apply("log")


@rule(aten.logsumexp.default)
def logsumexp(g: Builder, x: Value, dim: Any, keepdim: bool = False) -> Value:
    peak, _, _, total = exponentials(x.to(widened(g.result.dtype)), dims_of(x, dim), "max")
    return g.where(is_infinite(peak), peak, total.apply("log") + peak)


@rule(aten.linalg_vector_norm)
def vector_norm(
    g: Builder, x: Value, order: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any
) -> Value:
    size, dims, order = x.to(widened(g.result.dtype)).apply("abs"), dims_of(x, dim), known(order)
    if math.isinf(order):
        return extreme(size, "max" if order > 0 else "min", dims)
    if order == 0:
        return size.ne(0).to(size.dtype).reduce("sum", dims)
    return power(power(size, order).reduce("sum", dims), 1 / order)


@rule(aten._cdist_forward)
def cdist(g: Builder, a: Value, b: Value, order: float, mode: Any = None) -> Value:
    rows = a.view([*a.shape[:-1], 1, a.shape[-1]], lambda i: replaced(i, len(i) - 2))
    columns = b.view([*b.shape[:-2], 1, *b.shape[-2:]], lambda i: replaced(i, len(i) - 3))
    return vector_norm(g, rows.widen() - columns.widen(), order, -1)


def _scan(g: Builder, function: str, x: Value, dim: int) -> Value:
    x = _summable(x, g.result.dtype)
    if not x.rank or same(x.shape[dim], 1):
        return x
    if known(x.shape[dim]) > _LONGEST_SCAN:
        raise Unsupported("its rows are too long for one program each")
    return g.emit(
        f'scan "{function}" {x[g.variables(x.rank)]} along {dim % x.rank + (g.trips is not None)}',
        x.shape,
        x.dtype,
    )


@rule(aten.cumsum.default)
def cumsum(g: Builder, x: Value, dim: int, **_: Any) -> Value:
    return _scan(g, "sum", x, dim)


@rule(aten.cumprod.default)
def cumprod(g: Builder, x: Value, dim: int, **_: Any) -> Value:
    return _scan(g, "prod", x, dim)
