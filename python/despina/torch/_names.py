"""The names and lines by which a module's author would know the nodes of its graph."""

from __future__ import annotations

import os
import re

import torch
from torch.fx import Node

from ._builder import quoted

_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep


def author_name(node: Node) -> str:
    """The submodule or the variable that the node comes from."""
    path, kind = next(reversed(node.meta.get("nn_module_stack", {}).values()), ("", None))
    if getattr(kind, "__module__", "").startswith("torch.nn."):
        return tidy_name(path)
    sources = node.meta.get("source_fn_stack")
    return re.sub(r"_\d+$", "", sources[-1][0] if sources else node.name)


def tidy_name(path: str) -> str:
    """`L['self'].mlp._modules['0']` is `mlp_0`."""
    words = re.findall(r"[A-Za-z0-9]+", path)
    plain = [
        word
        for word in words
        if word not in ("L", "l", "self", "modules", "parameters", "buffers", "getattr")
    ]
    return "_".join(plain[-4:]) or "t"


def location_of(node: Node) -> str:
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [f"({quoted(file)}:{line}:0)" for file, line in frames if not file.startswith(_TORCH_FOLDER)]
    return quoted(author_name(node)) + "".join(own[-1:])
