"""Python that reaches a module's weights and arguments, whatever their names hold."""

from __future__ import annotations

import ast
import keyword
from collections.abc import Iterator
from typing import Any

import torch


def is_plain(thing: Any) -> bool:
    """Whether its `repr` is Python for it."""
    try:
        return bool(ast.literal_eval(repr(thing)) == thing)
    except (ValueError, SyntaxError):
        return False


def parts_of(spelling: str, thing: Any) -> Iterator[tuple[str, Any]]:
    """What an argument holds, each with Python that reaches it."""
    if type(thing) not in (list, tuple, dict) or is_plain(thing):
        yield spelling, thing
        return
    for key, part in thing.items() if isinstance(thing, dict) else enumerate(thing):
        yield from parts_of(f"{spelling}[{key!r}]", part if is_plain(key) else key)


def weights_of(spelling: str, module: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    """Its tensors, each with Python that reaches it."""
    is_list = isinstance(module, (torch.nn.Sequential, torch.nn.ModuleList))
    places = {name: place for place, name in enumerate(module._modules)}
    for name, part in (vars(module) | module._parameters | module._buffers | module._modules).items():
        if name.isidentifier() and not keyword.iskeyword(name):
            reached = f"{spelling}.{name}"
        elif is_list and name in places:
            reached = f"{spelling}[{places[name]}]"
        else:
            reached = f"getattr({spelling}, {name!r})"
        if isinstance(part, torch.Tensor):
            yield reached, part
        elif part is not None and name in places:
            yield from weights_of(reached, part)
