"""PyTorch's `scan` operator: as a loop within a kernel, or else as one on the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from ._builder import Builder, Value
from ._memory import with_strides
from ._sizes import Unsupported, same


def lower_loop(
    g: Builder,
    body: Callable[[Sequence[Any]], Sequence[Value]],
    starts: Sequence[Value],
    sequences: Sequence[Value],
    others: Sequence[Any],
    first_state: int,
) -> list[Value]:
    """Gives the last states, and then each other result of the body for all trips."""
    if g.trips is not None or not starts or same(sequences[0].shape[0], 1):
        raise Unsupported("it is within another loop, or carries nothing from trip to trip")
    trips = g.trips = sequences[0].shape[0]
    try:
        states = [g.emit(f"state {first_state + i}", x.shape, x.dtype) for i, x in enumerate(starts)]
        slices = [Value(g, x.name, x.shape[1:], x.dtype, varies=True) for x in sequences]
        results = body([*states, *slices, *others])
        carries = []
        for state, start, result in zip(states, starts, results, strict=False):
            at = g.variables(state.rank)
            carry = g.emit(f"carry {state[at]}, {start[at]}, {result[at]}", state.shape, state.dtype)
            carries.append(carry.name + g.listed([0] * (state.rank + 1)))
        each = [
            g.emit(f'leave "each" {y[g.variables(y.rank)]}, {", ".join(carries)}', y.shape, y.dtype)
            for y in results[len(states) :]
        ]
    finally:
        g.trips = None
    last = [
        g.emit(
            f'leave "last" {x.name}{g.listed([0, *g.variables(x.rank)])}, {", ".join(carries)}',
            x.shape,
            x.dtype,
        )
        for x in states
    ]
    return last + [Value(g, y.name, (trips, *y.shape), y.dtype) for y in each]


class HostLoop:
    """Calls the compiled body once for each trip."""

    def __init__(self, body: GraphModule, compile_body: Callable[[GraphModule], Any]) -> None:
        self._body, self._compile_body = body, compile_body
        self._fakes = [node.meta.get("val") for node in body.graph.find_nodes(op="placeholder")]
        self._compiled: Any = None

    def __call__(self, starts: Sequence[Any], sequences: Sequence[Any], others: Sequence[Any]) -> list[Any]:
        self._compiled = self._compiled or self._compile_body(self._body)
        states, trips = starts, []
        for slices in zip(*(x.unbind() for x in sequences), strict=True):
            results = self._compiled(list(map(_laid_out, (*states, *slices, *others), self._fakes)))
            states = results[: len(starts)]
            trips.append(results[len(starts) :])
        return [
            *states,
            *(None if each[0] is None else torch.stack(each) for each in zip(*trips, strict=True)),
        ]


def _laid_out(argument: Any, fake: Any) -> Any:
    """With the order of dimensions that the body was traced with."""
    if not isinstance(argument, torch.Tensor):
        return argument
    if all(isinstance(stride, int) for stride in fake.stride()):
        return with_strides(argument, fake.stride())
    order = fake.dim_order()
    return argument.permute(order).contiguous().permute([order.index(dim) for dim in range(fake.dim())])
