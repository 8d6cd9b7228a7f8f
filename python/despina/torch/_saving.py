"""Which results of the forward pass are kept for the backward pass, and which are computed again.

PyTorch's minimum cut decides, but it never repeats a product or a softmax, and it may repeat what
must not change by one bit. The marks made here overrule it.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from ._sizes import likely

aten = torch.ops.aten
_COMPARISONS = {getattr(aten, name).Tensor for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_PRODUCTS = {aten.mm.default, aten.bmm.default}
_CHEAP = {aten._softmax.default, aten._safe_softmax.default, aten._unsafe_view.default, aten._to_copy.default}
_CHEAP |= {aten.clone.default, aten.masked_fill.Scalar, aten.masked_fill.Tensor}
# Tensor cores do about this many multiply-adds while one element goes to memory and comes back.
_DEPTH_OF_A_ROUND_TRIP = 256


def _is_forward(node: Node) -> bool:
    return node.op == "call_function" and node.meta.get("partitioner_tag") == "is_forward"


def _elements(node: Node) -> int:
    """Those that it has in memory."""
    fake = node.meta.get("val")
    if not isinstance(fake, torch.Tensor) or fake.layout != torch.strided:
        return 0
    return math.prod(
        likely(size) or 1 for size, stride in zip(fake.shape, fake.stride(), strict=True) if likely(stride)
    )


def _is_cheap(node: Node) -> bool:
    op = node.target
    return op in _CHEAP or (
        isinstance(op, torch._ops.OpOverload) and (op.is_view or torch.Tag.pointwise in op.tags)
    )


def _repeat_what_swells(joint: GraphModule) -> None:
    """A result far larger than its operands is made again, with what follows from it at that size."""
    repeated: set[Node] = set()
    for node in filter(_is_forward, joint.graph.nodes):
        operands, size = node.all_input_nodes, _elements(node)
        swells = size >= 2 * sum(map(_elements, operands)) > 0
        if node.target in _PRODUCTS:
            left = operands[0].meta["val"]
            repeats = swells and likely(left.shape[-1]) * left.dtype.itemsize <= _DEPTH_OF_A_ROUND_TRIP
        else:
            repeats = _is_cheap(node) and size > 0 and not repeated.isdisjoint(operands)
        if repeats and "recompute" not in node.meta:
            repeated.add(node)
            node.meta.update(recompute=CheckpointPolicy.PREFER_RECOMPUTE, ac_graph_id=0)


def _save_what_is_compared(joint: GraphModule) -> None:
    for node in joint.graph.nodes:
        if node.target in _COMPARISONS and not _is_forward(node):
            for operand in node.all_input_nodes:
                while getattr(operand.target, "is_view", False):
                    operand = operand.all_input_nodes[0]
                if _is_forward(operand):
                    operand.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    _save_what_is_compared(joint)
    _repeat_what_swells(joint)
    return min_cut_rematerialization_partition(joint, *args, **kwargs)
