"""Gathered rows, chunks and recurrences."""

from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from despina import cdiv
from problem import Problem, family, normal

ROWS = 128


@family("serving", (2, 1, 48, 80), (8, 8, 2048, 2048))
def experts(count: int, blocks_each: int, N: int, K: int) -> Problem:
    blocks = count * blocks_each

    def inputs() -> list[Tensor]:
        order = torch.randperm(blocks * ROWS, dtype=torch.int32)
        owners = torch.arange(blocks, dtype=torch.int32) // blocks_each
        return [normal(blocks * ROWS, K), normal(count, N, K), order, owners]

    def library(x: Tensor, weights: Tensor, order: Tensor, owners: Tensor) -> Tensor:
        products = (x[order].view(count, -1, K) @ weights.mT).flatten(0, 1)
        return torch.empty_like(products).index_copy_(0, order.long(), products)

    def launch(k: ModuleType, *arrays: Tensor, **config: Any) -> None:
        k.experts[cdiv(N, config["BN"]), blocks](*arrays, N, K, ROWS, **config)

    return Problem(inputs, library, launch, [{"BN": 256, "BK": 64, "num_warps": 8, "num_stages": 4}])


@family("serving", (3, 32), (4096, 128))
def chunks(count: int, features: int) -> Problem:
    def launch(k: ModuleType, *arrays: Tensor, **config: Any) -> None:
        k.chunks[(count,)](*arrays, features, **config)

    return Problem(
        lambda: [normal(count, 64, features) for _ in range(3)],
        lambda q, k, v: (q @ k.mT).tril() @ v,
        launch,
        [{"num_warps": 4}],
    )


@family("serving", (3, 32), (4096, 128))
def gated_scores(blocks: int, features: int) -> Problem:
    def launch(k: ModuleType, *arrays: Tensor, **config: Any) -> None:
        k.gated_scores[(blocks,)](*arrays, blocks * 16, features, **config)

    shape = blocks, 16, features
    return Problem(
        lambda: [normal(*shape), normal(*shape), normal(*shape, dtype=torch.float32)],
        lambda q, k, gates: (q * gates.exp2()) @ (k * (-gates).exp2()).mT,
        launch,
        [{"num_warps": 4}],
    )


@family("serving", (2, 64, 256), (16, 8192, 256))
def head_energies(heads: int, rows: int, width: int) -> Problem:
    def launch(k: ModuleType, x: Tensor, w: Tensor, out: Tensor, **config: Any) -> None:
        k.head_energies[width // 128, rows // 64](x, w, out.zero_(), heads, rows, width, **config)

    return Problem(
        lambda: [normal(heads, rows, 64), normal(heads, 64, width)],
        lambda x, w: (x @ w).float().square().sum(2),
        launch,
        [{"num_warps": 4}],
    )


@family("serving", (2, 30, 40), (4, 1024, 2048))
def decay_backward(batch: int, length: int, width: int) -> Problem:
    steps = torch.arange(length)
    weights = (0.5 ** (steps - steps[:, None]).clamp(0, 100).float()).triu()

    def launch(k: ModuleType, *arrays: Tensor, **config: Any) -> None:
        k.decay_backward[cdiv(width, config["BLOCK"]), batch](*arrays, length, width, **config)

    return Problem(
        lambda: [normal(batch, length, width)],
        lambda x: weights.to(x.dtype) @ x * F.pad(x, (0, 0, 1, -1)),
        launch,
        [{"BLOCK": 32, "num_warps": 1}],
        tolerance=2e-2,
    )
