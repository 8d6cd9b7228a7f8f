"""Random numbers. Each depends on its operator's seed and on its element's number, and on nothing else."""

from __future__ import annotations

import math
from typing import Any

import torch

from .._builder import HALVES, Builder, Shape, Value
from .._sizes import Unsupported, known
from .reductions import extreme, position_of
from .registry import aten, rule


def _draw(g: Builder, function: str, shape: Shape, dtype: torch.dtype, generator: Any = None) -> Value:
    """In float32."""
    if generator is not None or dtype == torch.float64:
        raise Unsupported("it has its own generator, or draws in float64")
    outer, whole = ([], shape) if g.trips is None else ([g.trip], [g.trips, *shape])
    count = math.prod(whole)
    number = g.index(
        shape,
        lambda i: g.flatten([*outer, *i], whole),
        torch.int32 if isinstance(count, int) and count < 2**31 else torch.int64,
    )
    return g.map(function, g.seed(), number, dtype=torch.float32)


@rule(aten.rand, aten.rand_like)
def rand(g: Builder, _: Any, generator: Any = None, **__: Any) -> Value:
    dtype = g.result.dtype
    uniform = _draw(g, "rand", g.result.shape, dtype, generator)
    steps = 2 / torch.finfo(dtype).eps  # Rounding to nearest could give 1.
    return (uniform * steps).apply("floor") * (1 / steps) if dtype in HALVES else uniform


@rule(aten.randn, aten.randn_like)
def randn(g: Builder, _: Any, generator: Any = None, **__: Any) -> Value:
    return _draw(g, "randn", g.result.shape, g.result.dtype, generator)


@rule(aten.normal_functional)
def normal(g: Builder, x: Value, mean: float = 0, std: float = 1, *, generator: Any = None) -> Value:
    return randn(g, x, generator) * std + mean


@rule(aten.uniform.default)
def uniform(g: Builder, x: Value, low: float = 0, high: float = 1, *, generator: Any = None) -> Value:
    value = (rand(g, x, generator) * (known(high) - known(low)) + low).to(x.dtype, rounds=True)
    return g.where(value >= g.constant(high, x.dtype, rounds=True), low, value)


@rule(aten.bernoulli.p)
def bernoulli(g: Builder, x: Value, p: float, *, generator: Any = None) -> Value:
    return _draw(g, "rand", x.shape, torch.float32, generator) < p


@rule(aten.native_dropout)
def dropout(g: Builder, x: Value, p: float, train: bool | None) -> list[Value]:
    if train is False:
        return [x, g.constant(True, torch.bool)]
    kept = _draw(g, "rand", x.shape, torch.float32) >= known(p)
    return [x * kept.to(x.dtype) * (0 if p == 1 else 1 / (1 - p)), kept]


@rule(aten.multinomial)
def multinomial(
    g: Builder, weights: Value, count: int, replacement: bool = False, *, generator: Any = None
) -> Value:
    if known(count) != 1:
        raise Unsupported("it draws several samples from each row")
    # Of times that are exponential with these rates, each is the least in proportion to its rate.
    rates, last = weights.to(torch.float32), [weights.rank - 1]
    times = -_draw(g, "rand", weights.shape, weights.dtype, generator).apply("fmax", 1e-30).apply("log")
    speeds = rates / times
    winner = position_of(speeds, extreme(speeds, "max", last), last)
    # Weights that are no distribution become an index that is out of range, which is a fault.
    is_valid = extreme((rates >= 0) & (rates < math.inf), "min", last) & extreme(rates > 0, "max", last)
    every = g.index(weights.shape[-1:], lambda i: i[0])
    *at, data = g.variables(weights.rank + 1)
    return g.emit(
        f"gather {every[[data]]}, {g.where(is_valid, winner, -1)[at]} over {g.extents(every.shape)}",
        winner.shape,
        torch.int64,
    )
