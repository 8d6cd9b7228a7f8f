"""Problems whose time is that of reading the inputs and writing the result."""

import math
from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor

from despina import cdiv, next_power_of_2
from problem import Problem, every, family, normal

BLOCKS = every(BLOCK=(1024, 2048))


@family("streaming", (3000,), (1 << 20,), (1 << 25,), (30_000_001,))
def saxpy(size: int) -> Problem:
    return Problem(
        lambda: [normal(size, dtype=torch.float32) for _ in range(2)],
        lambda x, y: torch.add(y, x, alpha=0.5),
        lambda k, *arrays, BLOCK: k.saxpy[(cdiv(size, BLOCK),)](*arrays, 0.5, size, BLOCK),
        BLOCKS,
        tolerance=1e-6,
    )


@family("streaming", (3, 1000), (256, 11008), (4096, 14336))
def swiglu(tokens: int, width: int) -> Problem:
    size = tokens * width
    return Problem(
        lambda: [normal(tokens, width) for _ in range(2)],
        lambda gate, up: F.silu(gate) * up,
        lambda k, *arrays, BLOCK: k.swiglu[(cdiv(size, BLOCK),)](*arrays, size, BLOCK),
        BLOCKS,
    )


@family("streaming", (3000,), (1 << 25,))
def dropout(size: int) -> Problem:
    """Nothing is dropped, so that there is an answer to check, but every number is still drawn."""
    return Problem(
        lambda: [normal(size)],
        lambda x: F.dropout(x, 1e-12),
        lambda k, *arrays, BLOCK: k.dropout[(cdiv(size, BLOCK),)](*arrays, 17, 0.0, size, BLOCK),
        BLOCKS,
        answer=lambda x: x,
    )


@family("streaming", (70, 50), (8192, 8192), (5000, 3000))
def transpose(height: int, width: int) -> Problem:
    def launch(k: ModuleType, x: Tensor, out: Tensor, BLOCK: int) -> None:
        k.transpose[cdiv(height, BLOCK), cdiv(width, BLOCK)](x, out, height, width, BLOCK)

    return Problem(
        lambda: [normal(height, width)],
        lambda x: x.T.contiguous(),
        launch,
        every(BLOCK=(64, 128)),
        tolerance=0,
    )


@family("streaming", (2, 3, 4, 32), (4, 4096, 32, 128), (16, 2048, 16, 64))
def rotary(batch: int, length: int, heads: int, features: int) -> Problem:
    half = features // 2

    def library(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        a, b = x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)

    return Problem(
        lambda: [normal(batch, length, heads, features), normal(length, 1, half), normal(length, 1, half)],
        library,
        lambda k, *arrays, **config: k.rotary[(batch * length,)](*arrays, length, heads, half, **config),
        every(num_warps=(2, 4)),
    )


@family("streaming", (50, 24, 9), (200_000, 128, 400_000), (50_000, 768, 65536))
def gather(height: int, width: int, count: int) -> Problem:
    def launch(k: ModuleType, *arrays: Tensor, ROWS: int) -> None:
        k.gather_rows[(cdiv(count, ROWS),)](*arrays, count, width, ROWS, next_power_of_2(width))

    return Problem(
        lambda: [normal(height, width), torch.randint(height, (count,))],
        lambda table, picks: table.index_select(0, picks),
        launch,
        every(ROWS=(4, 16)),
        tolerance=0,
    )


@family("streaming", (2, 5, 3, 40), (16, 2048, 16, 64), (8, 1500, 20, 128))
def split_heads(batch: int, *shape: int) -> Problem:
    size = batch * math.prod(shape)
    return Problem(
        lambda: [normal(batch, *shape)],
        lambda x: x.transpose(1, 2).contiguous(),
        lambda k, *arrays, BLOCK: k.split_heads[(cdiv(size, BLOCK),)](*arrays, size, *shape, BLOCK),
        BLOCKS,
        tolerance=0,
    )


@family("streaming", (3072,), (1 << 25,))
def dequantize(size: int) -> Problem:
    group = 64

    def library(packed: Tensor, scales: Tensor) -> Tensor:
        levels = torch.stack([packed & 15, packed >> 4], 1).view(-1, group)
        return ((levels - 8.0) * scales[:, None]).to(scales.dtype).view(-1)

    return Problem(
        lambda: [torch.randint(256, (size // 2,), dtype=torch.uint8), normal(size // group)],
        library,
        lambda k, *arrays, BLOCK: k.dequantize[(cdiv(size, BLOCK),)](*arrays, size, group, BLOCK),
        BLOCKS,
    )
