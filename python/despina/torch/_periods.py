"""Finds the Python loops that Dynamo has unrolled: runs of nodes that repeat with some period."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import operator
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree

# A shorter loop is better left unrolled, where it fuses with what surrounds it.
LEAST_TRIPS, _LEAST_NODES = 8, 72
_LONGEST_BODY = 600
# How many later nodes of its kind a node is paired with, to find a period.
_PERIODS_TRIED = 16


def fake_of(node: Node) -> Any:
    return node.meta.get("example_value")


def storages_of(fakes: Any) -> set[StorageWeakRef]:
    tensors = (
        x for x in pytree.tree_leaves(fakes) if isinstance(x, torch.Tensor) and x.layout == torch.strided
    )
    return {StorageWeakRef(x.untyped_storage()) for x in tensors}


def leaves_of(node: Node) -> list[Any]:
    """Its arguments, with lists and slices opened."""
    leaves: list[Any] = []
    map_aggregate((node.args, node.kwargs), leaves.append)
    return leaves


def layout_of(fake: Any) -> Hashable:
    """None for anything but tensors."""
    if isinstance(fake, (list, tuple)):
        parts = tuple(map(layout_of, fake))
        return parts if all(parts) else None
    if not isinstance(fake, torch.Tensor) or fake.layout != torch.strided or fake.is_nested:
        return None
    return str(fake.shape), str(fake.stride()), fake.dtype, fake.device, fake.requires_grad


def _kind_of(node: Node) -> Hashable:
    """All but its operands and its numbers."""
    layout = "assignment" if node.target is operator.setitem else layout_of(fake_of(node))
    if node.op not in ("call_function", "call_method") or not layout:
        return node

    def blank(leaf: Any) -> Any:
        return "node" if isinstance(leaf, Node) else type(leaf) if type(leaf) in (int, float) else leaf

    return node.target, layout, repr(map_aggregate((node.args, node.kwargs), blank))


@dataclasses.dataclass
class Trips:
    """`nodes[t][j]` is the body's node `j` on trip `t`."""

    nodes: list[Sequence[Node]]
    # By a body node and the position of a leaf: the body node that gives it, on this trip or the last.
    fresh: dict[tuple[int, int], int]
    carried: dict[tuple[int, int], int]
    starts: dict[int, Node]  # What stands for a carried node before the first trip.


def _match(nodes: Sequence[Node], positions: dict[Node, int], start: int, period: int, end: int) -> Trips:
    """The trips from `start` whose nodes take their operands as those of the second trip do."""
    trips = Trips([], {}, {}, {})
    links: list[tuple[int, int, int | None]] = []
    for j in range(period):
        for k, leaf in enumerate(leaves_of(nodes[start + period + j])):
            if isinstance(leaf, Node):
                place = positions[leaf] - start
                links.append((j, k, place - period if place >= 0 else None))
                if place >= 0:
                    (trips.fresh if place >= period else trips.carried)[j, k] = place % period
    for first in range(start, end - period + 1, period):
        body = nodes[first : first + period]
        leaves = list(map(leaves_of, body))
        for j, k, offset in links:
            leaf = leaves[j][k]
            if offset is None:
                holds = positions[leaf] < start
            elif offset < 0 and first == start:
                holds = positions[leaf] < start and trips.starts.setdefault(offset + period, leaf) is leaf
                holds = holds and layout_of(fake_of(leaf)) == layout_of(fake_of(body[offset + period]))
            else:
                holds = positions[leaf] == first + offset
            if not holds:
                return trips
        trips.nodes.append(body)
    return trips


def _without_gradient(nodes: Sequence[Node]) -> set[Node]:
    """Those that could take a gradient, but that no result depends on."""
    unused: set[Node] = set()
    for node in reversed(nodes):
        fake = fake_of(node)
        is_update = any(fake is fake_of(operand) for operand in node.all_input_nodes)
        if getattr(fake, "requires_grad", False) and not is_update and unused.issuperset(node.users):
            unused.add(node)
    return unused


def find_loops(nodes: Sequence[Node]) -> Iterator[Trips]:
    """In order, and apart from each other."""
    numbers: dict[Hashable, int] = {}
    # Last trips with unused values stay out: a loop would give those a gradient of zero, and 0 * inf is NaN.
    unused = _without_gradient(nodes)
    kinds = [numbers.setdefault((_kind_of(node), node in unused), len(numbers)) for node in nodes]
    positions = {node: i for i, node in enumerate(nodes)}
    places = collections.defaultdict(list)
    for i, kind in enumerate(kinds):
        places[kind].append(i)

    ends: dict[int, int] = {}  # Of the latest run with each period.

    def end_of(start: int, period: int) -> int:
        end = max(start + period, ends.get(period, 0))
        while end < len(kinds) and kinds[end] == kinds[end - period]:
            end += 1
        ends[period] = end
        return end

    start = 0
    while start < len(nodes):
        later = places[kinds[start]]
        following = bisect.bisect(later, start)
        for period in (place - start for place in later[following : following + _PERIODS_TRIED]):
            least = max(LEAST_TRIPS, -(-_LEAST_NODES // period))
            if period <= _LONGEST_BODY and (end := end_of(start, period)) >= start + least * period:
                trips = _match(nodes, positions, start, period, end)
                if len(trips.nodes) >= least and trips.carried:
                    yield trips
                    start += len(trips.nodes) * period - 1
                    break
        start += 1
