"""Lesson 1: programs, tiles and masks.

A kernel is the code of one *program*. A launch runs a grid of them, and each works on whole tiles:
how a tile is spread over threads is the compiler's business.
"""

import functools

import torch

import despina
import despina.language as tl


@despina.jit
def add_kernel(x, y, total, size, TILE: tl.constexpr):
    # A tensor arrives as a pointer to its first element. Adding a tile of offsets gives a tile of pointers.
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    # The last tile may hang over the end. Delete a mask, and the simulator names the bad access.
    inside = i < size
    tl.store(total + i, tl.load(x + i, mask=inside) + tl.load(y + i, mask=inside), mask=inside)


def add(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    x, y = (t.contiguous() for t in torch.broadcast_tensors(x, y))
    total = torch.empty_like(x)
    # The kernel is compiled at its first launch, once for each value of its `tl.constexpr` arguments.
    add_kernel[(despina.cdiv(x.numel(), 1024),)](x, y, total, x.numel(), TILE=1024)
    return total


def main() -> None:
    # With tensors on the CPU, the very same code runs on the simulator.
    device, size = ("cuda", 50_000_017) if despina.gpus() else ("cpu", 5017)
    x, y = torch.randn(size, device=device), torch.randn(size, device=device)
    torch.testing.assert_close(add(x, y), x + y, atol=0, rtol=0)
    print(f"{size} sums equal PyTorch's")
    if device == "cuda":
        for name, function in (("Despina", add), ("PyTorch", torch.add)):
            ms = despina.testing.do_bench(functools.partial(function, x, y))
            print(f"{name}: {3 * x.nbytes / ms / 1e9:.2f} TB/s")


if __name__ == "__main__":
    main()
