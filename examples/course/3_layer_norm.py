"""Lesson 3: two-dimensional tiles, helper functions, loops, and a backward pass.

    u = (x - mean x) / sqrt(var x + eps)        y = gain * u + bias

With g = gain * dy, the input's gradient is (g - mean g - u * mean(g u)) / sqrt(var x + eps).
The gradients of gain and bias are sums over all rows, of dy * u and of dy.
"""

from typing import Any

import torch

import despina
import despina.language as tl

ROWS = 4  # In a tile.


@despina.jit
def mean(tile):
    """A `jit` function that a kernel calls is inlined, and takes tiles of any shape."""
    return tl.sum(tile, axis=1, keep_dims=True) / tile.shape[1]


@despina.jit
def standardize(tile, eps):
    centred = tile - mean(tile)
    scale = tl.rsqrt(mean(centred * centred) + eps)
    return centred * scale, scale


@despina.jit
def forward_kernel(x, gain, bias, y, rows, eps, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    # A column and a row broadcast to a matrix, as in NumPy.
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    j = tl.arange(0, WIDTH)
    u, _ = standardize(tl.load(x + i * WIDTH + j, mask=i < rows).to(tl.float32), eps)
    tl.store(y + i * WIDTH + j, tl.load(gain + j) * u + tl.load(bias + j), mask=i < rows)


@despina.jit
def backward_kernel(x, gain, dy, dx, dgain, dbias, rows, eps, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    j = tl.arange(0, WIDTH)
    gain_sum, bias_sum = tl.zeros((ROWS, WIDTH), tl.float32), tl.zeros((ROWS, WIDTH), tl.float32)
    # A few programs each take many tiles, so that few sums are left to combine.
    for first in range(tl.program_id(0) * ROWS, rows, tl.num_programs(0) * ROWS):
        i = first + tl.arange(0, ROWS)[:, None]
        u, scale = standardize(tl.load(x + i * WIDTH + j, mask=i < rows).to(tl.float32), eps)
        d = tl.load(dy + i * WIDTH + j, mask=i < rows).to(tl.float32)  # Zero where it is masked.
        g = tl.load(gain + j) * d
        tl.store(dx + i * WIDTH + j, (g - mean(g) - u * mean(g * u)) * scale, mask=i < rows)
        gain_sum += d * u
        bias_sum += d
    # Programs run in no order. Atomics let them add to the same elements.
    tl.atomic_add(dgain + j, tl.sum(gain_sum, axis=0), sem="relaxed")
    tl.atomic_add(dbias + j, tl.sum(bias_sum, axis=0), sem="relaxed")


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        x, gain, bias = x.contiguous(), gain.contiguous(), bias.contiguous()
        y, rows = torch.empty_like(x), x.numel() // x.shape[-1]
        forward_kernel[(despina.cdiv(rows, ROWS),)](x, gain, bias, y, rows, 1e-5, ROWS, x.shape[-1])
        ctx.save_for_backward(x, gain)
        return y

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor, ...]:
        x, gain = ctx.saved_tensors
        dx, rows = torch.empty_like(x), x.numel() // x.shape[-1]
        dgain, dbias = (torch.zeros_like(gain, dtype=torch.float32) for _ in range(2))
        grid = (min(despina.cdiv(rows, 4 * ROWS), 512),)
        backward_kernel[grid](x, gain, dy.contiguous(), dx, dgain, dbias, rows, 1e-5, ROWS, x.shape[-1])
        return dx, dgain, dbias


def main() -> None:
    device, rows = ("cuda", 10_001) if despina.gpus() else ("cpu", 37)
    shapes = (rows, 768), (768,), (768,)
    x, gain, bias = inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    got, want = LayerNorm.apply(x, gain, bias), torch.nn.functional.layer_norm(x, (768,), gain, bias)
    torch.testing.assert_close(got, want)
    dy = torch.randn_like(want)
    got_grads, want_grads = (torch.autograd.grad(y, inputs, dy) for y in (got, want))
    torch.testing.assert_close(got_grads, want_grads, atol=1e-5 * rows**0.5, rtol=1e-5)
    print(f"LayerNorm of {rows} rows of 768, and its three gradients, match PyTorch's")


if __name__ == "__main__":
    main()
