"""Operators that the host does otherwise than a GPU, each with what stands in for the GPU's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import _pytree as pytree


def _in_float32(func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
    args, kwargs = pytree.tree_map_only(Tensor, Tensor.float, (args, kwargs))
    return func(*args, **kwargs)


def _norm(func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
    """The host sums the gradients in 16 bits, where a GPU takes 32."""
    values = args[0] if args else kwargs["input"]
    return (
        _in_float32(func, args, kwargs).to(values.dtype)
        if values.element_size() == 2
        else func(*args, **kwargs)
    )


def _product(func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
    """Only a GPU has `out_dtype`."""
    if args and isinstance(args[-1], torch.dtype):
        args, kwargs["out_dtype"] = args[:-1], args[-1]
    if (dtype := kwargs.pop("out_dtype", None)) is None:
        return func(*args, **kwargs)
    out = kwargs.pop("out", None)
    result = _in_float32(func, args, kwargs).to(dtype)
    return result if out is None else out.resize_as_(result).copy_(result)


def _attention(func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
    """The program may have allowed only back ends that need a GPU."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
        return func(*args, **kwargs)


SUBSTITUTES: dict[Any, Callable[[Any, Any, dict[str, Any]], Any]] = {
    **dict.fromkeys(
        (functional.layer_norm, functional.group_norm, torch.layer_norm, torch.group_norm), _norm
    ),
    **dict.fromkeys((torch.mm, torch.bmm, torch.addmm, torch.baddbmm), _product),
    functional.scaled_dot_product_attention: _attention,
}
