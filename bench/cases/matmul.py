"""Matrix products. Sizes are M, N and K."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from despina import cdiv
from problem import Config, Problem, every, family, normal

SMALL = (40, 48, 80)
SQUARE = (4096, 4096, 4096)


def tiles(*shapes: tuple[int, int, int, int, int]) -> list[Config]:
    return [dict(zip(("BM", "BN", "BK", "num_warps", "num_stages"), shape, strict=True)) for shape in shapes]


WIDE = tiles((128, 256, 64, 8, 4), (128, 128, 64, 4, 4))
BYTES = tiles((128, 256, 128, 8, 4), (128, 128, 128, 4, 4))


def product(
    inputs: Callable[[], Sequence[Tensor]],
    library: Callable[..., Any] = torch.matmul,
    configs: list[Config] = WIDE,
    **more: Any,
) -> Problem:
    def launch(k: ModuleType, a: Tensor, b: Tensor, *rest: Tensor, **config: Any) -> None:
        (M, K), N = a.shape[-2:], b.shape[-1]
        bias, c = rest if len(rest) == 2 else (None, *rest)
        grid = cdiv(M, config["BM"]) * cdiv(N, config["BN"]), c.numel() // (M * N)
        k.matmul[grid](a, b, bias, c, M, N, K, *a.stride()[-2:], *b.stride()[-2:], **config)

    return Problem(inputs, library, launch, configs, **more)


def widened(a: Tensor, b: Tensor) -> Tensor:
    return a.float() @ b.float()


@family("matmul", SMALL, (2048, 2048, 2048), SQUARE, (5000, 3000, 1000))
def matmul(M: int, N: int, K: int) -> Problem:
    return product(lambda: [normal(M, K), normal(K, N)])


@family("matmul", SMALL, SQUARE)
def matmul_a_transposed(M: int, N: int, K: int) -> Problem:
    return product(lambda: [normal(K, M).T, normal(K, N)])


@family("matmul", SMALL, SQUARE)
def matmul_b_transposed(M: int, N: int, K: int) -> Problem:
    return product(lambda: [normal(M, K), normal(N, K).T])


@family("matmul", SMALL, (8192, 4096, 1024))
def matmul_bias_gelu(M: int, N: int, K: int) -> Problem:
    return product(
        lambda: [normal(M, K), normal(N, K).T, normal(N)],
        lambda a, b, bias: F.gelu(torch.addmm(bias, a, b), approximate="tanh"),
    )


@family("matmul", SMALL, SQUARE)
def matmul_fp8(M: int, N: int, K: int) -> Problem:
    fp8, one = torch.float8_e4m3fn, torch.ones(())
    return product(
        lambda: [normal(M, K, dtype=fp8), normal(N, K, dtype=fp8).T],
        lambda a, b: torch._scaled_mm(a, b, one, one, out_dtype=torch.bfloat16, use_fast_accum=True),
        BYTES,
        answer=widened,
        tolerance=2e-2,
    )


@family("matmul", SMALL, SQUARE)
def matmul_int8(M: int, N: int, K: int) -> Problem:
    def integers(*shape: int) -> Tensor:
        return torch.randint(-8, 8, shape, dtype=torch.int8)

    return product(
        lambda: [integers(M, K), integers(N, K).T], torch._int_mm, BYTES, answer=widened, tolerance=0
    )


@family("matmul", (2, *SMALL), (64, 512, 512, 512), (256, 256, 256, 64))
def matmul_batched(batch: int, M: int, N: int, K: int) -> Problem:
    return product(lambda: [normal(batch, M, K), normal(batch, K, N)])


@family("matmul", (16, 48, 80), (16, 8192, 8192), (16, 14336, 4096))
def matmul_skinny(M: int, N: int, K: int) -> Problem:
    return product(
        lambda: [normal(M, K), normal(N, K).T], configs=tiles((16, 64, 256, 4, 4), (16, 32, 256, 2, 4))
    )


@family("matmul", (16, 64, 256), (16, 8192, 8192), (64, 14336, 4096))
def matmul_int4(M: int, N: int, K: int) -> Problem:
    def library(a: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
        levels = (packed[:, None] >> torch.arange(0, 32, 4, dtype=torch.int32)[:, None] & 15) - 8
        return a @ (levels.view(-1, 128, N).to(a.dtype) * scales[:, None]).view(K, N)

    return Problem(
        lambda: [normal(M, K), torch.randint(2**31, (K // 8, N)).int(), normal(K // 128, N)],
        library,
        lambda k, *arrays, **config: k.matmul_int4[(N // config["BN"],)](*arrays, N, K, M, **config),
        every(BN=(32, 64), BK=(64, 128)),
    )
