"""The table of rules.

A rule takes the builder and its operator's arguments, with a `Value` for each tensor. It returns a
value, or a sequence of them. Each is then given the type and the shape that PyTorch's result has, so
a rule may leave dimensions of size 1 in it, or leave it to be broadcast.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch

from .._builder import Value

aten, prims = torch.ops.aten, torch.ops.prims

# By an operator's overload, or by all of them.
RULES: dict[Any, Callable[..., Any]] = {}

_Rule = TypeVar("_Rule", bound=Callable[..., Any])


def rule(*operators: Any) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(operators, function))
        return function

    return register


def dims_of(x: Value, dims: int | Iterable[int] | None) -> list[int]:
    """Counted from the front. None, or none at all, means every dimension."""
    chosen = [dims] if isinstance(dims, int) else list(dims or range(x.rank))
    return [dim % x.rank for dim in chosen] if x.rank else []


def replaced(items: Iterable[Any], position: int, *new: Any) -> list[Any]:
    copy = list(items)
    copy[position : position + 1] = new
    return copy
