"""The triangle multiplicative update of problems/triangle_multiplication.py, for inference.

    z = LayerNorm(pair)
    left, right = sigmoid(Linear(z)) * Linear(z)
    triangles[i, j] = sum over k of left[i, k] * right[j, k]
    update = sigmoid(Linear(z)) * Linear(LayerNorm(triangles))

The sum over k is one N x N matrix product for each channel. So the first kernel writes its edges a
channel at a time and the last reads them so, and no pass is spent on transposing.
"""

from typing import Any

import torch
from torch import nn

import despina
import despina.language as tl


@despina.jit
def layer_norm(x, norm, eps):
    gain, bias = norm
    width: tl.constexpr = x.shape[1]
    c = tl.arange(0, width)
    centred = x.to(tl.float32) - tl.sum(x.to(tl.float32), 1, keep_dims=True) / width
    scale = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / width + eps)
    return (centred * scale * tl.load(gain + c) + tl.load(bias + c)).to(x.dtype)


@despina.jit
def linear(x, layer, outputs, live=True):
    """The given output channels of an `nn.Linear`."""
    weight, bias = layer
    width: tl.constexpr = x.shape[1]
    columns = tl.load(weight + outputs * width + tl.arange(0, width)[:, None], mask=live)
    return tl.dot(x, columns) + tl.load(bias + outputs, mask=live)


@despina.jit
def gated_edges(
    pair,
    norm,
    edge,
    edge_gate,
    edges,
    cells,
    eps,
    C: tl.constexpr,
    H: tl.constexpr,
    P: tl.constexpr,
    W: tl.constexpr,
):
    """From pair [B, cells, C] to edges [B, 2 H, cells]."""
    b, p = tl.program_id(1), tl.program_id(0) * P + tl.arange(0, P)[:, None]
    z = layer_norm(tl.load(pair + (b * cells + p) * C + tl.arange(0, C), mask=p < cells), norm, eps)
    for first in range(0, 2 * H, W):
        h = first + tl.arange(0, W)
        live = h < 2 * H
        gated = tl.sigmoid(linear(z, edge_gate, h, live)) * linear(z, edge, h, live)
        tl.store(edges + (b * 2 * H + h) * cells + p, gated, mask=(p < cells) & live)


@despina.jit
def close_triangles(edges, triangles, N, H: tl.constexpr, I: tl.constexpr, J: tl.constexpr, K: tl.constexpr):
    """triangles[b, h] = left[b, h] @ right[b, h].T"""
    plane = tl.program_id(2)
    left = edges + (plane // H * H + plane) * N * N
    right = left + H * N * N
    i = tl.program_id(0) * I + tl.arange(0, I)[:, None]
    j = tl.program_id(1) * J + tl.arange(0, J)[None, :]
    total = tl.zeros((I, J), tl.float32)
    for first in range(0, N, K):
        k = first + tl.arange(0, K)
        ik = tl.load(left + i * N + k[None, :], mask=(i < N) & (k[None, :] < N))
        jk = tl.load(right + j * N + k[:, None], mask=(j < N) & (k[:, None] < N))
        total = tl.dot(ik, jk, total)
    tl.store(triangles + (plane * N + i) * N + j, total, mask=(i < N) & (j < N))


@despina.jit
def gated_update(
    pair, triangles, norm, out_norm, out, out_gate, update, cells, eps,
    C: tl.constexpr, H: tl.constexpr, P: tl.constexpr,
):  # fmt: skip
    """From triangles [B, H, cells] to update [B, cells, C]."""
    b, p = tl.program_id(1), tl.program_id(0) * P + tl.arange(0, P)[:, None]
    row, c = (b * cells + p) * C, tl.arange(0, C)
    z = layer_norm(tl.load(pair + row + c, mask=p < cells), norm, eps)
    t = layer_norm(tl.load(triangles + (b * H + tl.arange(0, H)) * cells + p, mask=p < cells), out_norm, eps)
    gated = tl.sigmoid(linear(z, out_gate, c)) * linear(t, out, c)
    tl.store(update + row + c, gated, mask=p < cells)


class TriangleUpdate(torch.autograd.Function):
    """Has no `backward`, so that asking for gradients is an error and never silently gives none."""

    @staticmethod
    def forward(ctx: Any, pair: torch.Tensor, eps: float, *weights: torch.Tensor) -> torch.Tensor:
        norm, edge, edge_gate, out_norm, out, out_gate = zip(weights[::2], weights[1::2], strict=True)
        (B, N, _, C), H = pair.shape, out_norm[0].numel()
        edges, triangles = pair.new_empty(B, 2 * H, N, N), pair.new_empty(B, H, N, N)
        update = torch.empty_like(pair)
        cells, cdiv = N * N, despina.cdiv
        gated_edges[cdiv(cells, 128), B](
            pair, norm, edge, edge_gate, edges, cells, eps, C, H, P=128, W=32, num_stages=2
        )
        close_triangles[cdiv(N, 128), cdiv(N, 256), B * H](
            edges, triangles, N, H, I=128, J=256, K=64, num_warps=8
        )
        gated_update[cdiv(cells, 64), B](
            pair, triangles, norm, out_norm, out, out_gate, update, cells, eps, C, H, P=64
        )
        return update


class ModelNew(nn.Module):
    """Maps a pair representation [B, N, N, pair_dim] to an update of the same shape."""

    def __init__(self, pair_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(pair_dim)
        self.edge = nn.Linear(pair_dim, 2 * hidden_dim)
        self.edge_gate = nn.Linear(pair_dim, 2 * hidden_dim)
        self.out_norm = nn.LayerNorm(hidden_dim)
        self.out = nn.Linear(hidden_dim, pair_dim)
        self.out_gate = nn.Linear(pair_dim, pair_dim)

    def forward(self, pair: torch.Tensor) -> torch.Tensor:
        shape, width = list(pair.shape), self.edge.in_features
        if len(shape) != 4 or shape[1] != shape[2] or shape[3] != width:
            raise ValueError(f"the input must be [B, N, N, {width}], but its shape is {shape}")
        weights = [w.contiguous() for layer in self.children() for w in (layer.weight, layer.bias)]
        return TriangleUpdate.apply(pair.contiguous(), self.norm.eps, *weights)


def main() -> None:
    from problems.triangle_multiplication import Model

    device, N, C = ("cuda", 256, 128) if despina.gpus() else ("cpu", 16, 32)
    reference, model = Model(C, C).to(device), ModelNew(C, C).to(device, torch.bfloat16)
    reference.load_state_dict(model.state_dict())
    pair = torch.randn(1, N, N, C, device=device, dtype=torch.bfloat16)
    with torch.no_grad():
        got, want = model(pair).float(), reference(pair.float())
    print(f"bfloat16 against PyTorch's float32: largest error {(got - want).abs().max():.1e}")
    # Rounding the three intermediates to bfloat16 moves the worst of 8 million outputs by about 0.01.
    torch.testing.assert_close(got, want, atol=1.5e-2, rtol=1e-2)


if __name__ == "__main__":
    main()
