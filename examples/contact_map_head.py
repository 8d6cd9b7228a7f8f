"""The contact-map head of problems/contact_map_head.py as a trainable drop-in module.

For residues i and j, with x the pair representation:

    s  = (standardize(x[i, j]) + standardize(x[j, i])) / 2
    h1 = relu(W1 (gain * s + bias) + b1)
    h2 = relu(W2 h1 + b2)
    y[i, j] = y[j, i] = sigmoid(w3 . h2 + b3)

The forward pass is one launch that computes each unordered pair once. The backward pass keeps
nothing from it: recomputing a pair's activations costs less than reading them back.
"""

import functools
from typing import Any

import torch
from torch import nn

import despina
import despina.language as tl

MAX_DIM = 256


@despina.jit
def nth_pair(p, N):
    """Numbers the pairs i <= j of each protein b.

    Rows r and N - 1 - r of a triangle hold N + 1 entries together, so it folds into a rectangle.
    """
    triangle = N * (N + 1) // 2
    b, within = p // triangle, p % triangle
    r, k = within // (N + 1), within % (N + 1)
    folded = k >= N - r
    return b, tl.where(folded, N - 1 - r, r), tl.where(folded, k - 1, r + k)


@despina.jit
def standardize(x, strides, b, i, j, live, eps, C: tl.constexpr):
    """Gives x[b, i, j] zero mean and unit variance. Also returns the factor that did it."""
    first = b * strides[0] + i * strides[1] + j * strides[2]
    rows = tl.load(x + first[:, None] + tl.arange(0, C) * strides[3], mask=live[:, None]).to(tl.float32)
    centred = rows - tl.sum(rows, 1, keep_dims=True) / C
    scale = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / C + eps)
    return centred * scale, scale


@despina.jit
def standardize_backward(grad, unit, scale, C: tl.constexpr):
    mean = tl.sum(grad, 1, keep_dims=True) / C
    along = tl.sum(grad * unit, 1, keep_dims=True) / C
    return (grad - mean - unit * along) * scale


@despina.jit
def elements_of(parameters, C: tl.constexpr, H: tl.constexpr):
    """Pointers to every element of the eight parameters."""
    gain, bias, w1, b1, w2, b2, w3, b3 = parameters
    c, h = tl.arange(0, C), tl.arange(0, H)
    return gain + c, bias + c, w1 + h[:, None] * C + c, b1 + h, w2 + h[:, None] * H + h, b2 + h, w3 + h, b3


@despina.jit
def product(a, b, dtype: tl.constexpr):
    """In float32, three tf32 products keep all but the last bit or two."""
    return tl.dot(a.to(dtype), b.to(dtype), input_precision="tf32x3")


@despina.jit
def perceptron(s, weights):
    gain, bias, w1, b1, w2, b2, w3, b3 = weights
    h1 = tl.maximum(product(s * gain + bias, w1.T, w1.dtype) + b1, 0.0, tl.PropagateNan.ALL)
    h2 = tl.maximum(product(h1, w2.T, w2.dtype) + b2, 0.0, tl.PropagateNan.ALL)
    return h1, h2, tl.sigmoid(tl.sum(h2 * w3, 1) + b3)


@despina.jit
def contact_forward(
    x, strides, parameters, y, eps, N, pairs, C: tl.constexpr, H: tl.constexpr, P: tl.constexpr
):
    weights = [tl.load(pointers) for pointers in elements_of(parameters, C, H)]
    for first in range(tl.program_id(0) * P, pairs, tl.num_programs(0) * P):
        p = first + tl.arange(0, P)
        live = p < pairs
        b, i, j = nth_pair(p, N)
        u, _ = standardize(x, strides, b, i, j, live, eps, C)
        v, _ = standardize(x, strides, b, j, i, live, eps, C)
        _, _, contact = perceptron((u + v) / 2, weights)
        tl.store(y + (b * N + i) * N + j, contact, mask=live)
        tl.store(y + (b * N + j) * N + i, contact, mask=live & (i != j))


@despina.jit
def contact_backward(
    x, strides, parameters, dy, dx, shares, eps, N, pairs, C: tl.constexpr, H: tl.constexpr, P: tl.constexpr
):
    """Writes dx, and in its own row of `shares` this program's share of the weights' gradients."""
    weights = [tl.load(pointers) for pointers in elements_of(parameters, C, H)]
    gain, bias, w1, _, w2, _, w3, _ = weights
    c = tl.arange(0, C)
    d1_s, dw2 = tl.zeros((H, C), tl.float32), tl.zeros((H, H), tl.float32)
    db1, db2, dw3 = tl.zeros((H,), tl.float32), tl.zeros((H,), tl.float32), tl.zeros((H,), tl.float32)
    db3 = 0.0

    for first in range(tl.program_id(0) * P, pairs, tl.num_programs(0) * P):
        p = first + tl.arange(0, P)
        live = p < pairs
        b, i, j = nth_pair(p, N)
        ij, ji = (b * N + i) * N + j, (b * N + j) * N + i
        mirrored = live & (i != j)
        u, u_scale = standardize(x, strides, b, i, j, live, eps, C)
        v, v_scale = standardize(x, strides, b, j, i, live, eps, C)
        s = (u + v) / 2
        h1, h2, contact = perceptron(s, weights)

        # d1, d2 and d3 are the gradients of the three layers, before their activations.
        d_contact = tl.load(dy + ij, mask=live).to(tl.float32) + tl.load(dy + ji, mask=mirrored)
        d3 = (d_contact * contact * (1 - contact))[:, None]
        d2 = tl.where(h2 > 0, d3 * w3, 0.0)
        d1 = tl.where(h1 > 0, product(d2, w2, w2.dtype), 0.0)
        # On the diagonal, u and v are one row, which gets both halves.
        du = product(d1, w1, w1.dtype) * gain * tl.where(mirrored, 0.5, 1.0)[:, None]
        tl.store(dx + ij[:, None] * C + c, standardize_backward(du, u, u_scale, C), mask=live[:, None])
        tl.store(dx + ji[:, None] * C + c, standardize_backward(du, v, v_scale, C), mask=mirrored[:, None])

        d1_s += product(d1.T, s, w1.dtype)
        dw2 += product(d2.T, h1, w2.dtype)
        db1 += tl.sum(d1, 0)
        db2 += tl.sum(d2, 0)
        dw3 += tl.sum(d3 * h2, 0)
        db3 += tl.sum(d3)

    # Gain, bias and W1 are one affine map of s, so two sums give the gradients of all three.
    dgain, dbias = tl.sum(w1 * d1_s, 0), tl.sum(w1 * db1[:, None], 0)
    dw1 = d1_s * gain + db1[:, None] * bias
    row = tl.program_id(0) * (2 * C + H * (C + H + 3) + 1)
    for pointers, share in zip(
        elements_of(shares, C, H), (dgain, dbias, dw1, db1, dw2, db2, dw3, db3), strict=True
    ):
        tl.store(pointers + row, share)


@despina.jit
def sum_rows(shares, total, rows, columns, R: tl.constexpr, W: tl.constexpr):
    """Adds in a fixed order, which atomics would not: gradients are the same on every run."""
    column = tl.program_id(0) * W + tl.arange(0, W)
    sums = tl.zeros((R, W), tl.float32)
    for first in range(0, rows, R):
        row = first + tl.arange(0, R)[:, None]
        sums += tl.load(shares + row * columns + column, mask=(row < rows) & (column < columns))
    tl.store(total + column, tl.sum(sums, 0), mask=column < columns)


@functools.cache
def multiprocessors(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 2


def plan(x: torch.Tensor, H: int, P: int) -> tuple[int, dict[str, int]]:
    """How many programs to launch, and their sizes. Each loops over tiles, and so loads the weights once."""
    B, N, _, C = x.shape
    # Wide layers leave room for fewer pairs, and need more warps to share their weights.
    P, warps = (P, 4) if max(C, H) <= 64 else (16, 8)
    pairs = B * N * (N + 1) // 2
    programs = min(despina.cdiv(pairs, P), 2 * multiprocessors(x.device))
    return programs, {"N": N, "pairs": pairs, "C": C, "H": H, "P": P, "num_warps": warps, "num_stages": 2}


class ContactMap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, eps: float, *weights: torch.Tensor) -> torch.Tensor:
        y = x.new_empty(x.shape[:3])
        programs, sizes = plan(x, weights[3].numel(), P=64)
        contact_forward[(programs,)](x, x.stride(), weights, y, eps, **sizes)
        ctx.save_for_backward(x, *weights)
        ctx.eps = eps
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        saved = ctx.saved_tensors
        x, weights = saved[0], saved[1:]
        programs, sizes = plan(x, weights[3].numel(), P=16)
        counts = [w.numel() for w in weights]
        dx, total = x.new_empty(x.shape), weights[0].new_empty(sum(counts))
        shares = x.new_empty(programs, len(total), dtype=torch.float32)
        contact_backward[(programs,)](
            x, x.stride(), weights, dy.contiguous(), dx, shares.split(counts, 1), ctx.eps, **sizes
        )
        sum_rows[(despina.cdiv(len(total), 32),)](shares, total, programs, len(total), 64, 32)
        return dx, None, *(grad.view_as(w) for grad, w in zip(total.split(counts), weights, strict=True))


class ModelNew(nn.Module):
    """Maps a pair representation [B, N, N, pair_dim] to contact probabilities [B, N, N]."""

    def __init__(self, pair_dim: int, hidden_dim: int = 32) -> None:
        super().__init__()
        if not (0 < pair_dim <= MAX_DIM and 0 < hidden_dim <= MAX_DIM):
            raise ValueError(
                f"pair_dim and hidden_dim must be from 1 to {MAX_DIM}, but are {pair_dim} and {hidden_dim}"
            )
        self.layer_norm = nn.LayerNorm(pair_dim)
        self.mlp = nn.Sequential(
            nn.Linear(pair_dim, hidden_dim),
            nn.ReLU(),
            nn.Linear(hidden_dim, hidden_dim),
            nn.ReLU(),
            nn.Linear(hidden_dim, 1),
        )

    def forward(self, pair: torch.Tensor) -> torch.Tensor:
        norm, (first, _, second, _, third) = self.layer_norm, self.mlp
        shape = list(pair.shape)
        if len(shape) != 4 or shape[1] != shape[2]:
            raise ValueError(f"the input must be square, [B, N, N, pair_dim], but its shape is {shape}")
        if shape[3] != first.in_features:
            raise ValueError(
                f"the input's width must be pair_dim = {first.in_features}, but its shape is {shape}"
            )
        if pair.dtype not in (torch.float32, torch.bfloat16, torch.float16):
            raise TypeError(f"the input must be float32, bfloat16 or float16, but is {pair.dtype}")
        weights = [
            w.contiguous() for layer in (norm, first, second, third) for w in (layer.weight, layer.bias)
        ]
        return ContactMap.apply(pair, norm.eps, *weights)


def main() -> None:
    from problems.contact_map_head import Model

    device, N = ("cuda", 64) if despina.gpus() else ("cpu", 13)
    reference, model = Model(64, 32).to(device).double(), ModelNew(64, 32).to(device)
    reference.load_state_dict(model.state_dict())
    x = torch.randn(2, N, N, 64, device=device, requires_grad=True)
    got, want = model(x), reference(x.double())
    print(f"{'output':<18} largest error {(got - want).abs().max():.1e}")
    torch.testing.assert_close(got, want.float(), atol=3e-7, rtol=0)

    names = ["input", *model.state_dict()]
    got_grads = torch.autograd.grad(got.square().sum(), [x, *model.parameters()])
    want_grads = torch.autograd.grad(want.square().sum(), [x, *reference.parameters()])
    for name, ours, theirs in zip(names, got_grads, want_grads, strict=True):
        error = (ours - theirs).norm() / theirs.norm()
        print(f"{name:<18} gradient's relative error {error:.1e}")
        assert error < 1e-2  # It is near 1e-7, unless rounding takes a unit across the ReLU's kink.


if __name__ == "__main__":
    main()
