"""Lesson 4: tensor cores, autotuning, and asking the compiler what it did.

    c[m, n] = sum over k of a[m, k] * b[k, n]

A program owns one tile of c, and walks along k. These are plain pointers and masks: on Hopper the
compiler turns them into bulk copies that run ahead of the products, as `explain` shows.
"""

import functools

import torch

import despina
import despina.language as tl

TILINGS = [
    despina.Config({"TM": 64, "TN": 64, "TK": 64}, num_warps=4, num_stages=4),
    despina.Config({"TM": 128, "TN": 128, "TK": 64}, num_warps=8, num_stages=4),
    despina.Config({"TM": 128, "TN": 256, "TK": 64}, num_warps=8, num_stages=4),
]


# The first launch with each new M, N and K times every tiling, and keeps the fastest.
@despina.autotune(TILINGS, key=["M", "N", "K"])
@despina.jit
def matmul_kernel(a, b, c, M, N, K, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr):
    # Programs that run together should share rows of a and columns of b, which then stay in L2.
    # So they go down bands of 8 tiles, not along whole rows of c.
    across = tl.cdiv(N, TN)
    row, column = tl.swizzle2d(
        tl.program_id(0) // across, tl.program_id(0) % across, tl.cdiv(M, TM), across, 8
    )
    m = row * TM + tl.arange(0, TM)[:, None]
    n = column * TN + tl.arange(0, TN)[None, :]

    total = tl.zeros((TM, TN), tl.float32)
    for first in range(0, K, TK):
        k = first + tl.arange(0, TK)
        left = tl.load(a + m * K + k[None, :], mask=(m < M) & (k[None, :] < K))
        right = tl.load(b + k[:, None] * N + n, mask=(k[:, None] < K) & (n < N))
        total = tl.dot(left, right, total)
    tl.store(c + m * N + n, total, mask=(m < M) & (n < N))


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply {list(a.shape)} by {list(b.shape)}")
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N)

    def grid(tiling: dict[str, int]) -> tuple[int]:
        return (despina.cdiv(M, tiling["TM"]) * despina.cdiv(N, tiling["TN"]),)

    matmul_kernel[grid](a.contiguous(), b.contiguous(), c, M, N, K)
    return c


def main() -> None:
    device, M, N, K = ("cuda", 4100, 4104, 4000) if despina.gpus() else ("cpu", 100, 72, 200)
    a, b = torch.randn(M, K, device=device).half(), torch.randn(K, N, device=device).half()
    c = matmul(a, b)
    torch.testing.assert_close(c.float(), a.float() @ b.float(), atol=1e-2, rtol=1e-3)
    print(f"a {M} x {N} x {K} product matches PyTorch's, with {matmul_kernel.best_config}")
    print(matmul_kernel.fn.explain(a, b, c, M, N, K, **matmul_kernel.best_config.all_kwargs()))
    if device == "cuda":
        for name, function in (("Despina", matmul), ("PyTorch", torch.matmul)):
            ms = despina.testing.do_bench(functools.partial(function, a, b))
            print(f"{name}: {2 * M * N * K / ms / 1e9:.0f} TFLOP/s")


if __name__ == "__main__":
    main()
