"""Lesson 2: reductions, and tiles of any size.

    softmax(x)[j] = exp(x[j] - max x) / sum of exp(x - max x)

One program holds one row, so memory is read once and written once. The tile is exactly as wide as
the row: there is no rounding up to a power of two, and so no mask.
"""

import functools

import torch

import despina
import despina.language as tl


@despina.jit
def softmax_kernel(x, y, WIDTH: tl.constexpr):
    j = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + j).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(y + j, weights / tl.sum(weights))  # A store converts to its array's type.


def softmax(x: torch.Tensor) -> torch.Tensor:
    x = x.contiguous()
    y = torch.empty_like(x)
    width = x.shape[-1]
    # `num_warps` says how many groups of 32 threads share a program's tiles.
    softmax_kernel[(x.numel() // width,)](x, y, width, num_warps=4 if width <= 4096 else 16)
    return y


def main() -> None:
    device, rows = ("cuda", 32768) if despina.gpus() else ("cpu", 7)
    x = 30 * torch.randn(rows, 3000, device=device)  # Large enough to overflow a naive exp.
    torch.testing.assert_close(softmax(x), x.softmax(-1))
    print(f"the softmax of {rows} rows of 3000 matches PyTorch's")
    if device == "cuda":
        for name, function in (("Despina", softmax), ("PyTorch", torch.nn.Softmax(-1))):
            ms = despina.testing.do_bench(functools.partial(function, x))
            print(f"{name}: {2 * x.nbytes / ms / 1e9:.2f} TB/s")


if __name__ == "__main__":
    main()
