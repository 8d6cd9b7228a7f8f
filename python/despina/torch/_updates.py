"""Turns `h += x` into `h = h + x` where nothing can tell, so that a loop which says so can be rolled up."""

from __future__ import annotations

import bisect
import collections
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ._periods import fake_of, layout_of, storages_of

_FUNCTIONAL: dict[Any, Callable[[Any, Any], Any]] = {
    **dict.fromkeys((operator.iadd, "add_"), operator.add),
    **dict.fromkeys((operator.isub, "sub_"), operator.sub),
    **dict.fromkeys((operator.imul, "mul_"), operator.mul),
    **dict.fromkeys((operator.itruediv, "div_"), operator.truediv),
}


def _is_update(node: Node, versions: set[Node]) -> bool:
    """Whether it changes that tensor, and would give the same result as a new one."""
    if node.target not in _FUNCTIONAL or len(node.args) != 2 or node.kwargs or node.args[0] not in versions:
        return False
    operands = map_arg(node.args, fake_of)
    if not all(isinstance(x, (torch.Tensor, int, float)) for x in operands) or fake_of(node).requires_grad:
        return False
    with operands[0].fake_mode, torch.no_grad():
        return layout_of(_FUNCTIONAL[node.target](*operands)) == layout_of(operands[0])


def make_updates_functional(nodes: Sequence[Node]) -> None:
    if not any(node.target in _FUNCTIONAL for node in nodes if node.op != "placeholder"):
        return
    positions, sharing = {node: i for i, node in enumerate(nodes)}, collections.defaultdict(list)
    for node in nodes:
        for storage in storages_of(fake_of(node)):
            sharing[storage].append(node)
    # The tensor must be the graph's own, and have no views.
    for versions in sharing.values():
        first, *later = versions
        is_own, known = (
            first.op in ("call_function", "call_method") and isinstance(fake_of(first), torch.Tensor),
            set(versions),
        )
        if not (later and is_own and all(_is_update(node, known) for node in later)):
            continue
        for used, user in [(node, user) for node in versions for user in node.users]:
            latest = bisect.bisect_left(versions, positions[user], key=positions.__getitem__) - 1
            user.replace_input_with(used, versions[latest])
        for node in later:
            node.op, node.target = "call_function", _FUNCTIONAL[node.target]
            with fake_of(node).fake_mode:
                node.meta["example_value"] = torch.empty_like(fake_of(node))
