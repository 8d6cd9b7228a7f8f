"""Operators whose indices are data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from .._builder import Builder, Shape, Value, broadcast_shapes
from .._sizes import Index, Size, Unsupported, likely
from .registry import aten, replaced, rule

# Updates that must add up in a fixed order are each compared with all the others.
_MOST_COMPARISONS = 1 << 25


def _checked(index: Value) -> Value:
    if index.dtype not in (torch.int32, torch.int64):
        raise Unsupported("it is indexed by a mask")
    return index


def _from_either_end(index: Value, size: Size) -> Value:
    return index.graph.where(_checked(index) < 0, index + size, index)


class _Selection:
    """Some elements of a tensor: the shape that they form, and where each one is."""

    def __init__(self, shape: Shape, at: Sequence[Index], indices: Sequence[str], over: Shape) -> None:
        self.shape, self.at, self.indices, self.over = shape, at, indices, over

    def gather(self, x: Value) -> Value:
        g = x.graph
        return g.emit(
            f"gather {', '.join([x[self.at], *self.indices])} over {g.extents(self.over)}",
            self.shape,
            x.dtype,
        )

    def scatter(self, function: str, x: Value, updates: Any) -> Value:
        g = x.graph
        if torch.are_deterministic_algorithms_enabled() or (
            function == "sum" and not (x.is_float or x.dtype.itemsize >= 4)
        ):
            raise Unsupported("it must be deterministic, or adds narrow integers")
        updates = g.cast(updates, x.dtype, rounds=True).expand(self.shape)
        return g.scatter(function, x, self.at, updates, self.indices, self.over)


def _by_tensors(x: Value, indices: Sequence[Value | None]) -> _Selection:
    """NumPy's rule: the indices broadcast, and their shape comes first unless they are neighbours."""
    given = {dim: _checked(index) for dim, index in enumerate(indices) if index is not None}
    common = broadcast_shapes(list(given.values()))
    first = min(given) if max(given) - min(given) + 1 == len(given) else 0
    kept = [size for dim, size in enumerate(x.shape) if dim not in given]
    shape = [*kept[:first], *common, *kept[first:]]
    i = x.graph.variables(len(shape) + len(given))
    plain, data = iter(i[:first] + i[first + len(common) :]), iter(i[len(shape) :])
    reads = [index[index.broadcast(i[first : first + len(common)])] for index in given.values()]
    return _Selection(
        shape,
        [next(data if dim in given else plain) for dim in range(x.rank)],
        reads,
        [x.shape[dim] for dim in given],
    )


def _along(x: Value, dim: int, index: Value) -> _Selection:
    """The elements that `gather` and `scatter` name."""
    if not x.rank or not index.rank:
        raise Unsupported("a tensor has no dimension to index")
    *i, data = x.graph.variables(index.rank + 1)
    return _Selection(index.shape, replaced(i, dim % x.rank, data), [_checked(index)[i]], [x.shape[dim]])


def _slices(x: Value, dim: int, index: Value) -> _Selection:
    if not x.rank:
        raise Unsupported("a tensor has no dimension to index")
    return _by_tensors(x, [*[None] * (dim % x.rank), index.reshape([math.prod(index.shape)])])


@rule(aten.index.Tensor, aten._unsafe_index)
def index(g: Builder, x: Value, indices: Sequence[Value | None]) -> Value:
    return _by_tensors(
        x, [i and _from_either_end(i, n) for i, n in zip(indices, x.shape, strict=False)]
    ).gather(x)


@rule(aten.embedding)
def embedding(g: Builder, table: Value, ids: Value, *_: Any) -> Value:
    return _by_tensors(table, [ids]).gather(table)


@rule(aten.index_select)
def index_select(g: Builder, x: Value, dim: int, index: Value) -> Value:
    return _slices(x, dim, index).gather(x)


@rule(aten.gather.default)
def gather(g: Builder, x: Value, dim: int, index: Value, *, sparse_grad: bool = False) -> Value:
    return _along(x, dim, index).gather(x)


def _corner(source: Any, shape: Shape) -> Any:
    return source.view(shape, lambda i: i) if isinstance(source, Value) and source.rank else source


@rule(aten.scatter.src, aten.scatter.value)
def scatter(g: Builder, x: Value, dim: int, index: Value, source: Any) -> Value:
    return _along(x, dim, index).scatter("copy", x, _corner(source, index.shape))


@rule(aten.scatter_add.default)
def scatter_add(g: Builder, x: Value, dim: int, index: Value, source: Value) -> Value:
    return _along(x, dim, index).scatter("sum", x, _corner(source, index.shape))


@rule(aten.index_add.default)
def index_add(g: Builder, x: Value, dim: int, index: Value, source: Value, *, alpha: Any = 1) -> Value:
    return _slices(x, dim, index).scatter("sum", x, source if alpha == 1 else source * alpha)


@rule(aten.index_copy.default)
def index_copy(g: Builder, x: Value, dim: int, index: Value, source: Value) -> Value:
    return _slices(x, dim, index).scatter("copy", x, source)


@rule(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def index_fill(g: Builder, x: Value, dim: int, index: Value, value: Any) -> Value:
    if not x.rank:
        raise Unsupported("a tensor has no dimension to index")
    return _slices(x, dim, _from_either_end(index, x.shape[dim])).scatter("copy", x, value)


def _totals(x: Value, indices: Sequence[Value | None], updates: Value) -> Value:
    """For each update, the sum of all those that go to the same place."""
    g, given = x.graph, {dim: index for dim, index in enumerate(indices) if index is not None}
    common = broadcast_shapes(list(given.values()))
    if likely(math.prod([*updates.shape, *common])) > _MOST_COMPARISONS:
        raise Unsupported("PyTorch sorts its many updates, to add them in a fixed order")
    place = g.constant(0, torch.int64)
    for dim, index in given.items():
        place = place * x.shape[dim] + index.to(torch.int64)
    if likely(math.prod(x.shape)) < 2**31 and all(isinstance(size, int) for size in x.shape):
        place = place.to(torch.int32)
    first = min(given) if max(given) - min(given) + 1 == len(given) else 0
    last, rank, pairs = first + len(common), updates.rank, [*updates.shape, *common]
    meets = place.view(pairs, lambda i: i[first:last]).eq(place.view(pairs, lambda i: i[rank:]))
    others = updates.view(pairs, lambda i: [*i[:first], *i[rank:], *i[last:rank]])
    return g.where(meets, others, 0).reduce("sum", range(rank, len(pairs))).reshape(updates.shape)


@rule(aten.index_put.default, aten._unsafe_index_put)
def index_put(
    g: Builder, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    if len(indices) == 1 and indices[0] and indices[0].dtype == torch.bool and not values.rank:
        mask = indices[0].reshape([*indices[0].shape, *[1] * (x.rank - indices[0].rank)])
        if not accumulate:
            return g.where(mask, values.to(x.dtype), x)
    indices = [i and _from_either_end(i, n) for i, n in zip(indices, x.shape, strict=False)]
    places = _by_tensors(x, indices)
    if values.rank > len(places.shape):
        values = values.reshape(values.shape[values.rank - len(places.shape) :])
    if accumulate and x.is_float:  # PyTorch adds these in a fixed order, so atomics will not do.
        return places.scatter("copy", x, places.gather(x) + _totals(x, indices, values.expand(places.shape)))
    return places.scatter("sum" if accumulate else "copy", x, values)
