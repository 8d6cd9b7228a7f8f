"""The starting-node triangle attention of problems/triangle_attention.py, for inference.

    z = LayerNorm(pair)
    q, k, v, bias = Linear(z)
    mixed[i, j] = sum over k of softmax_k(q[i, j] . k[i, k] / sqrt(D) + bias[j, k]) v[i, k]
    update = Linear(sigmoid(Linear(z)) * mixed)

There are N^3 scores for each head. As in course/5_attention.py, they never reach memory.
"""

import math
from typing import Any

import torch
from torch import nn

import despina
import despina.language as tl

LOG2_E = tl.constexpr(math.log2(math.e))


@despina.jit
def layer_norm(x, norm, eps):
    gain, bias = norm
    width: tl.constexpr = x.shape[1]
    c = tl.arange(0, width)
    centred = x.to(tl.float32) - tl.sum(x.to(tl.float32), 1, keep_dims=True) / width
    scale = tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / width + eps)
    return (centred * scale * tl.load(gain + c) + tl.load(bias + c)).to(x.dtype)


@despina.jit
def project(x, weight, outputs):
    """The given output channels of x @ weight.T."""
    width: tl.constexpr = x.shape[1]
    return tl.dot(x, tl.load(weight + outputs[:, None] * width + tl.arange(0, width)).T)


@despina.jit
def attention_inputs(
    pair, norm, w_qkv, w_bias, qkv, bias, cells, eps,
    C: tl.constexpr, HEADS: tl.constexpr, D: tl.constexpr, P: tl.constexpr,
):  # fmt: skip
    """From pair [B, cells, C] to qkv [B, cells, 3, HEADS, D] and bias [B, HEADS, cells]."""
    b, p = tl.program_id(1), tl.program_id(0) * P + tl.arange(0, P)[:, None]
    z = layer_norm(tl.load(pair + (b * cells + p) * C + tl.arange(0, C), mask=p < cells), norm, eps)
    h = tl.arange(0, HEADS)
    tl.store(bias + (b * HEADS + h) * cells + p, project(z, w_bias, h) * LOG2_E, mask=p < cells)
    E: tl.constexpr = HEADS * D
    for part in range(3):
        e = part * E + tl.arange(0, E)
        tl.store(qkv + (b * cells + p) * 3 * E + e, project(z, w_qkv, e), mask=p < cells)


@despina.jit
def attend(
    qkv,
    bias,
    mixed,
    N,
    HEADS: tl.constexpr,
    D: tl.constexpr,
    J: tl.constexpr,
    K: tl.constexpr,
    RAGGED: tl.constexpr,
):
    """One head, for J edges that leave residue i. Scores are in units of log 2."""
    E: tl.constexpr = HEADS * D
    j, h, row = tl.program_id(0) * J + tl.arange(0, J)[:, None], tl.program_id(1), tl.program_id(2)
    d = tl.arange(0, D)
    qkv += row * N * 3 * E + h * D
    bias += (row // N * HEADS + h) * N * N
    query = tl.load(qkv + j * 3 * E + d, mask=j < N)

    peak = tl.full((J, 1), -math.inf, tl.float32)
    mass, total = tl.zeros((J, 1), tl.float32), tl.zeros((J, D), tl.float32)
    for first in range(0, N, K):
        k = first + tl.arange(0, K)
        key = tl.load(qkv + E + k[:, None] * 3 * E + d, mask=k[:, None] < N)
        value = tl.load(qkv + 2 * E + k[:, None] * 3 * E + d, mask=k[:, None] < N)
        score = tl.dot(query, key.T) * (LOG2_E / D**0.5) + tl.load(bias + j * N + k, mask=(j < N) & (k < N))
        if RAGGED:
            score = tl.where(k < N, score, -math.inf)
        new_peak = tl.maximum(peak, tl.max(score, 1, keep_dims=True))
        weight, decay = tl.exp2(score - new_peak), tl.exp2(peak - new_peak)
        mass = mass * decay + tl.sum(weight, 1, keep_dims=True)
        total = tl.dot(weight.to(value.dtype), value, total * decay)
        peak = new_peak
    tl.store(mixed + (row * N + j) * E + h * D + d, total / mass, mask=j < N)


@despina.jit
def gated_output(
    pair, mixed, norm, gate, out, update, cells, eps, C: tl.constexpr, E: tl.constexpr, P: tl.constexpr
):
    p = tl.program_id(0) * P + tl.arange(0, P)[:, None]
    c, e = tl.arange(0, C), tl.arange(0, E)
    z = layer_norm(tl.load(pair + p * C + c, mask=p < cells), norm, eps)
    openness = tl.sigmoid(project(z, gate[0], e) + tl.load(gate[1] + e))
    gated = openness * tl.load(mixed + p * E + e, mask=p < cells)
    tl.store(update + p * C + c, project(gated.to(z.dtype), out[0], c) + tl.load(out[1] + c), mask=p < cells)


class TriangleAttention(torch.autograd.Function):
    """Has no `backward`, so that asking for gradients is an error and never silently gives none."""

    @staticmethod
    def forward(ctx: Any, pair: torch.Tensor, eps: float, *weights: torch.Tensor) -> torch.Tensor:
        norm, (w_qkv, w_bias), gate, out = zip(weights[::2], weights[1::2], strict=True)
        (B, N, _, C), heads, E = pair.shape, len(w_bias), len(gate[1])
        D = E // heads
        qkv, bias = pair.new_empty(B, N, N, 3, E), pair.new_empty(B, heads, N, N)
        mixed, update = pair.new_empty(B, N, N, E), torch.empty_like(pair)
        cells, cdiv = N * N, despina.cdiv
        attention_inputs[cdiv(cells, 64), B](
            pair, norm, w_qkv, w_bias, qkv, bias, cells, eps, C, heads, D, P=64, num_stages=2
        )
        attend[cdiv(N, 64), heads, B * N](
            qkv, bias, mixed, N, heads, D, J=64, K=128, RAGGED=N % 128 != 0, num_stages=2
        )
        gated_output[(cdiv(B * cells, 64),)](pair, mixed, norm, gate, out, update, B * cells, eps, C, E, P=64)
        return update


class ModelNew(nn.Module):
    """Maps a pair representation [B, N, N, pair_dim] to an update of the same shape."""

    def __init__(self, pair_dim: int, heads: int, head_dim: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(pair_dim)
        self.qkv = nn.Linear(pair_dim, 3 * heads * head_dim, bias=False)
        self.pair_bias = nn.Linear(pair_dim, heads, bias=False)
        self.gate = nn.Linear(pair_dim, heads * head_dim)
        self.out = nn.Linear(heads * head_dim, pair_dim)

    def forward(self, pair: torch.Tensor) -> torch.Tensor:
        shape, width = list(pair.shape), self.qkv.in_features
        if len(shape) != 4 or shape[1] != shape[2] or shape[3] != width:
            raise ValueError(f"the input must be [B, N, N, {width}], but its shape is {shape}")
        weights = [w.contiguous() for w in self.parameters()]
        return TriangleAttention.apply(pair.contiguous(), self.norm.eps, *weights)


def main() -> None:
    from problems.triangle_attention import Model

    device, N = ("cuda", 256) if despina.gpus() else ("cpu", 12)
    reference, model = Model(128, 4, 32).to(device), ModelNew(128, 4, 32).to(device, torch.bfloat16)
    reference.load_state_dict(model.state_dict())
    pair = torch.randn(1, N, N, 128, device=device, dtype=torch.bfloat16)
    with torch.no_grad():
        got, want = model(pair).float(), reference(pair.float())
    print(f"bfloat16 against PyTorch's float32: largest error {(got - want).abs().max():.1e}")
    torch.testing.assert_close(got, want, atol=2e-3, rtol=1e-2)


if __name__ == "__main__":
    main()
