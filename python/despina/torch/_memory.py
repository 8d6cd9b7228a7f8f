"""Where a compiled graph's tensors lie."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

_ALIGNMENT = 256


def allocator(
    device: torch.device,
) -> Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], torch.Tensor]:
    """A function of sizes, strides and a type."""
    if device.type == "cuda" and torch.cuda.device_count() == 1:
        return torch._C._dynamo.guards._empty_strided_cuda  # It skips the dispatcher, but takes no device.
    return functools.partial(_allocate, device)


def _allocate(
    device: torch.device, sizes: Sequence[int], strides: Sequence[int], dtype: torch.dtype
) -> torch.Tensor:
    return torch.empty_strided(sizes, strides, dtype=dtype, device=device)


def with_strides(tensor: Any, strides: tuple[int, ...]) -> Any:
    """`tensor`, or a copy of it if its elements lie otherwise."""
    if tensor is None or tensor.stride() == strides or not tensor.numel():
        return tensor
    if all(size == 1 or a == b for size, a, b in zip(tensor.shape, tensor.stride(), strides, strict=True)):
        return tensor
    # Where a stride is 0, all elements are alike, and one of them is copied.
    distinct = tensor[tuple(slice(None) if stride else slice(1) for stride in strides)]
    return tensor.new_empty_strided(distinct.shape, strides).copy_(distinct).expand(tensor.shape)


def as_traced(tensor: Any, sizes: tuple[int, ...], dtype: torch.dtype, operator: str) -> Any:
    """A result of PyTorch's, which kernels may read only if its trace told the truth."""
    if tensor is not None and (tensor.shape != sizes or tensor.dtype != dtype):
        found = f"{tuple(tensor.shape)} {tensor.dtype}"
        raise RuntimeError(f"{operator} gave a tensor of {found}, but PyTorch traced it as {sizes} {dtype}")
    return tensor


def pack(pieces: Sequence[tuple[int, int, int]]) -> tuple[list[int], int]:
    """Takes the bytes and the first and last use of each, by first use. Gives offsets, and the total."""
    offsets: list[int] = []
    live: list[tuple[int, int, int]] = []  # The start, the end and the last use.
    total = 0
    for size, first, last in pieces:
        live = sorted(piece for piece in live if piece[2] >= first)
        start = 0
        for taken, end, _ in live:
            if start + size <= taken:
                break
            start = -(-end // _ALIGNMENT) * _ALIGNMENT
        offsets.append(start)
        live.append((start, start + size, last))
        total = max(total, start + size)
    return offsets, total
