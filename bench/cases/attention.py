"""Attention. Sizes are the number of heads over all batches, their length, and their features."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from despina import cdiv, next_power_of_2
from problem import Problem, family, normal

SMALL = (1, 70, 24)
SIZES = (32, 4096, 128), (64, 4096, 64), (32, 4096, 96), (64, 3000, 128)


def tile_for(k: ModuleType, features: int) -> int:
    return next_power_of_2(features) if k.compiler == "triton" else features


def forward(heads: int, length: int, features: int, causal: bool) -> Problem:
    scale = math.log2(math.e) / math.sqrt(features)
    log_total = torch.empty(heads, length)

    def launch(k: ModuleType, *arrays: Tensor, **config: Any) -> None:
        k.forward[cdiv(length, config["BM"]), heads](
            *arrays, log_total, length, scale, causal, features, tile_for(k, features), **config
        )

    return Problem(
        lambda: [normal(1, heads, length, features) for _ in range(3)],
        lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=causal),
        launch,
        [{"BM": 128, "BN": keys, "num_warps": 8, "num_stages": 3} for keys in (128, 64)],
        tolerance=2e-2,
    )


@family("attention", SMALL, *SIZES)
def attention(heads: int, length: int, features: int) -> Problem:
    return forward(heads, length, features, causal=False)


@family("attention", SMALL, *SIZES)
def attention_causal(heads: int, length: int, features: int) -> Problem:
    return forward(heads, length, features, causal=True)


@family("attention", SMALL, (32, 2048, 64), (32, 2048, 128))
def attention_backward(heads: int, length: int, features: int) -> Problem:
    """PyTorch needs a forward pass for its own saved values, whose time is taken off."""
    scale = math.log2(math.e) / math.sqrt(features)

    def inputs() -> Sequence[Tensor]:
        q, k, v, d_out = (normal(1, heads, length, features) for _ in range(4))
        log_total = (q.float() @ k.float().mT / math.sqrt(features)).logsumexp(-1) * math.log2(math.e)
        offset = (F.scaled_dot_product_attention(q, k, v).float() * d_out).sum(-1)
        return q, k, v, d_out, log_total, offset

    def library(q: Tensor, k: Tensor, v: Tensor, d_out: Tensor, *saved: Tensor) -> Sequence[Tensor]:
        with torch.enable_grad():
            leaves = [x.detach().requires_grad_() for x in (q, k, v)]
            return torch.autograd.grad(F.scaled_dot_product_attention(*leaves), leaves, d_out)

    def launch(k: ModuleType, *arrays: Tensor, **config: Any) -> None:
        *given, d_q, d_k, d_v = arrays
        grid, rest = (cdiv(length, config["BM"]), heads), (length, scale, features, tile_for(k, features))
        k.backward_queries[grid](*given, d_q, *rest, **config)
        k.backward_keys[grid](*given, d_k, d_v, *rest, **config)

    configs = [{"BM": rows, "BN": 64, "num_warps": rows // 16, "num_stages": 2} for rows in (128, 64)]
    return Problem(
        inputs,
        library,
        launch,
        configs,
        tolerance=2e-2,
        preparation=lambda *x: F.scaled_dot_product_attention(*x[:3]),
    )
