"""Operators that only move elements, or make them from nothing."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from .._builder import Builder, Shape, Value
from .._sizes import Index, Size, Unsupported, known, same
from .registry import RULES, aten, dims_of, prims, replaced, rule

# Every element of a concatenation tests every piece.
_MOST_PIECES = 64


@rule(aten.alias, aten.detach, aten.clone, aten.lift_fresh_copy, aten.expand, prims.view_of, prims.clone)
def same_elements(g: Builder, x: Value, *_: Any, **__: Any) -> Value:
    return x


@rule(aten._to_copy, prims.convert_element_type)
def to_copy(g: Builder, x: Value, *_: Any, **__: Any) -> Value:
    # A decomposition's casts were not written by the module's author.
    return x.to(g.result.dtype, rounds=not g.decomposing)


@rule(aten.copy.default)
def copy(g: Builder, x: Value, source: Any, non_blocking: bool = False) -> Value:
    return g.cast(source, x.dtype, rounds=True).expand(x.shape)


@rule(aten.view.default, aten._unsafe_view, aten._reshape_alias, aten.squeeze, aten.unsqueeze)
@rule(prims.squeeze, prims.reshape, prims.split_dim, prims.collapse_view)
def reshape(g: Builder, x: Value, *_: Any) -> Value:
    return x.reshape(g.result.shape)


@rule(aten.permute, prims.transpose)
def permute(g: Builder, x: Value, dims: Sequence[int]) -> Value:
    order = dims_of(x, dims)
    return x.view([x.shape[d] for d in order], lambda i: [i[order.index(d)] for d in range(x.rank)])


@rule(aten.transpose.int, aten.t)
def transpose(g: Builder, x: Value, a: int = 0, b: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[a], order[b] = order[b], order[a]
    return permute(g, x, order)


@rule(prims.broadcast_in_dim)
def broadcast_in_dim(g: Builder, x: Value, shape: Shape, dims: Sequence[int]) -> Value:
    return x.view(shape, lambda i: x.broadcast([i[d] for d in dims]))


def narrow(x: Value, dim: int, start: Size, length: Size, step: Size = 1) -> Value:
    return x.view(replaced(x.shape, dim, length), lambda i: replaced(i, dim, i[dim] * step + start))


def _position(index: Size | None, size: Size, default: Size) -> Size:
    """A bound of a slice, within the dimension."""
    if index is None:
        return default
    index = index + size if index < 0 else index
    return 0 if index < 0 else size if index > size else index


@rule(aten.slice.Tensor)
def slice_(g: Builder, x: Value, dim: int = 0, start: Size = None, end: Size = None, step: Size = 1) -> Value:
    dim %= x.rank
    return narrow(x, dim, _position(start, x.shape[dim], 0), g.result.shape[dim], step)


@rule(aten.select.int)
def select(g: Builder, x: Value, dim: int, index: Size) -> Value:
    dim %= x.rank
    index = index + x.shape[dim] if index < 0 else index
    return x.view(replaced(x.shape, dim), lambda i: [*i[:dim], index, *i[dim:]])


@rule(aten.split.Tensor, aten.split_with_sizes)
def split(g: Builder, x: Value, sizes: Any, dim: int = 0) -> list[Value]:
    dim %= x.rank
    lengths = [part.shape[dim] for part in g.result]
    return [
        narrow(x, dim, start, n)
        for start, n in zip(itertools.accumulate([0, *lengths]), lengths, strict=False)
    ]


@rule(aten.unbind.int)
def unbind(g: Builder, x: Value, dim: int = 0) -> list[Value]:
    return [select(g, x, dim, i) for i in range(len(g.result))]


@rule(aten.diagonal.default)
def diagonal(g: Builder, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    starts = {dim1 % x.rank: max(-offset, 0), dim2 % x.rank: max(offset, 0)}

    def at(i: list[Index]) -> list[Index]:
        others = iter(i)
        return [i[-1] + starts[d] if d in starts else next(others) for d in range(x.rank)]

    return x.view(g.result.shape, at)


@rule(aten.unfold.default)
def unfold(g: Builder, x: Value, dim: int, size: int, step: int) -> Value:
    if not x.rank:
        return x
    dim %= x.rank
    return x.view(g.result.shape, lambda i: replaced(i[:-1], dim, i[dim] * step + i[-1]))


@rule(aten.flip, prims.rev)
def flip(g: Builder, x: Value, dims: Sequence[int]) -> Value:
    flipped = dims_of(x, dims) if dims else []
    return x.view(
        x.shape, lambda i: [-i[d] + x.shape[d] - 1 if d in flipped else i[d] for d in range(x.rank)]
    )


@rule(aten.repeat.default)
def repeat(g: Builder, x: Value, repeats: Shape) -> Value:
    return x.view(
        g.result.shape, lambda i: [k % n for k, n in zip(i[len(i) - x.rank :], x.shape, strict=True)]
    )


@rule(aten.roll.default)
def roll(g: Builder, x: Value, shifts: Shape, dims: Sequence[int] = ()) -> Value:
    if not dims:
        return roll(g, x.reshape([g.result.numel()]), shifts, [0]).reshape(x.shape)
    at = g.variables(x.rank)
    for shift, dim in zip(shifts, dims_of(x, dims), strict=False):
        at[dim] = (at[dim] - shift) % x.shape[dim]
    return x.view(x.shape, lambda _: at)


def concatenate(g: Builder, pieces: Sequence[Value], dim: int) -> Value:
    if len(pieces) == 1:
        return pieces[0]
    first, second = (
        concatenate(g, half, dim) for half in (pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :])
    )
    i, joint = g.variables(first.rank), first.shape[dim]
    shape = replaced(first.shape, dim, joint + second.shape[dim])
    return g.choose(
        [-i[dim] + joint - 1], first[i], second[replaced(i, dim, i[dim] - joint)], shape, first.dtype
    )


@rule(aten.cat.default, prims.cat)
def cat(g: Builder, pieces: Sequence[Value], dim: int = 0) -> Value:
    if not 0 < len(pieces) <= _MOST_PIECES:
        raise Unsupported("it has no pieces, or very many")
    return concatenate(g, [piece.to(g.result.dtype) for piece in pieces], dim % pieces[0].rank)


@rule(aten.stack.default)
def stack(g: Builder, pieces: Sequence[Value], dim: int = 0) -> Value:
    dim %= pieces[0].rank + 1
    shape = [*pieces[0].shape[:dim], 1, *pieces[0].shape[dim:]]
    return cat(g, [piece.view(shape, lambda i: replaced(i, dim)) for piece in pieces], dim)


def padded(x: Value, before: Shape, shape: Shape, fill: Any) -> Value:
    """`x` within a tensor of that shape, from the position `before`, which may be negative."""
    g = x.graph
    at = [i - start for i, start in zip(g.variables(x.rank), before, strict=True)]
    grown = [d for d in range(x.rank) if not (same(before[d], 0) and same(shape[d], x.shape[d]))]
    inside = [bound for d in grown for bound in (at[d], -at[d] + x.shape[d] - 1)]
    return g.choose(inside, x[at], g.constant(fill, x.dtype, rounds=True)[()], shape, x.dtype)


def _starts(x: Value, padding: Shape) -> list[Size]:
    return [0] * (x.rank - len(padding) // 2) + list(padding[-2::-2])


@rule(aten.constant_pad_nd)
def constant_pad(g: Builder, x: Value, padding: Shape, value: Any = 0) -> Value:
    return padded(x, _starts(x, padding), g.result.shape, value)


def _extend(g: Builder, x: Value, padding: Shape, mirrors: bool) -> Value:
    for dim, (start, size) in enumerate(zip(_starts(x, padding), g.result.shape, strict=True)):
        if same(start, 0) and same(size, x.shape[dim]):
            continue
        i, last, shape = g.variables(x.rank), x.shape[dim] - 1, replaced(x.shape, dim, size)
        k = i[dim] - start
        low, middle, high = (
            x[replaced(i, dim, at)] for at in ((-k, k, -k + 2 * last) if mirrors else (0, k, last))
        )
        x = g.choose([k], g.choose([-k + last], middle, high, shape, x.dtype)[i], low, shape, x.dtype)
    return x


@rule(aten.reflection_pad1d, aten.reflection_pad2d, aten.reflection_pad3d)
def reflection_pad(g: Builder, x: Value, padding: Shape) -> Value:
    return _extend(g, x, padding, mirrors=True)


@rule(aten.replication_pad1d, aten.replication_pad2d, aten.replication_pad3d)
def replication_pad(g: Builder, x: Value, padding: Shape) -> Value:
    return _extend(g, x, padding, mirrors=False)


@rule(aten.slice_scatter)
def slice_scatter(
    g: Builder, x: Value, part: Value, dim: int = 0, start: Size = None, end: Size = None, step: Size = 1
) -> Value:
    dim %= x.rank
    i = g.variables(x.rank)
    k = i[dim] - _position(start, x.shape[dim], 0)
    inside = [k, -k + (part.shape[dim] - 1) * step, -(k % step)]
    return g.choose(
        inside, part.to(x.dtype, rounds=True)[replaced(i, dim, k // step)], x[i], x.shape, x.dtype
    )


@rule(aten.select_scatter)
def select_scatter(g: Builder, x: Value, part: Value, dim: int, index: Size) -> Value:
    dim %= x.rank
    i = g.variables(x.rank)
    k = i[dim] - (index + x.shape[dim] if index < 0 else index)
    return g.choose([k, -k], part.to(x.dtype, rounds=True)[replaced(i, dim)], x[i], x.shape, x.dtype)


def _triangle(g: Builder, x: Value, diagonal: Size, sign: int) -> Value:
    i = g.variables(x.rank)
    return g.choose([(i[-1] - i[-2] - diagonal) * sign], x[i], g.constant(0, x.dtype)[()], x.shape, x.dtype)


@rule(aten.triu)
def triu(g: Builder, x: Value, diagonal: Size = 0) -> Value:
    return _triangle(g, x, diagonal, 1)


@rule(aten.tril)
def tril(g: Builder, x: Value, diagonal: Size = 0) -> Value:
    return _triangle(g, x, diagonal, -1)


@rule(aten.full.default, aten.full_like, aten.fill)
def full(g: Builder, _: Any, value: Any, **__: Any) -> Value:
    return g.cast(value, g.result.dtype, rounds=True)


@rule(aten.new_full)
def new_full(g: Builder, x: Value, shape: Shape, value: Any, **_: Any) -> Value:
    return full(g, x, value)


@rule(aten.scalar_tensor)
def scalar_tensor(g: Builder, value: Any, **_: Any) -> Value:
    return full(g, None, value)


@rule(aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero)
@rule(
    aten.empty,
    aten.empty_like,
    aten.new_empty,
    aten.empty_strided,
    aten.new_empty_strided,
    aten.empty_permuted,
)
def zeros(g: Builder, *_: Any, **__: Any) -> Value:
    return full(g, None, 0)


@rule(aten.ones, aten.ones_like, aten.new_ones)
def ones(g: Builder, *_: Any, **__: Any) -> Value:
    return full(g, None, 1)


@rule(aten.eye)
def eye(g: Builder, *_: Any, **__: Any) -> Value:
    return g.index(g.result.shape, lambda i: i[0] - i[1], torch.int32).eq(0)


@rule(aten.arange)
def arange(g: Builder, *bounds: Any, **_: Any) -> Value:
    start, step = bounds[0] if len(bounds) > 1 else 0, known(bounds[2]) if len(bounds) > 2 else 1
    if isinstance(start, (int, torch.SymInt)) and isinstance(step, int):
        return g.index(g.result.shape, lambda i: i[0] * step + start)
    exact = torch.float64 if g.result.dtype == torch.float64 or g.device.type == "cpu" else torch.float32
    if not g.result.dtype.is_floating_point:
        raise Unsupported("it makes integers with a step that is none")
    return (g.index(g.result.shape, lambda i: i[0]).to(exact) * step + start).to(g.result.dtype, rounds=True)


@rule(prims.iota)
def iota(g: Builder, length: Size, *, start: Size, step: int, **_: Any) -> Value:
    return arange(g, start, None, step)


# The body of a loop has these in place of views.
for _name in (
    "alias",
    "detach",
    "diagonal",
    "expand",
    "permute",
    "select",
    "slice",
    "split",
    "split_with_sizes",
    "squeeze",
    "t",
    "transpose",
    "unbind",
    "unfold",
    "unsqueeze",
    "view",
):
    _views, _copies = getattr(aten, _name), getattr(aten, f"{_name}_copy")
    for _overload in set(_views.overloads()) & set(_copies.overloads()):
        if _lower := RULES.get(getattr(_views, _overload)) or RULES.get(_views):
            rule(getattr(_copies, _overload))(_lower)
