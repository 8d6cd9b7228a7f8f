"""AlphaFold 2's triangle attention around the starting node (its Algorithm 13), in PyTorch."""

import torch
from torch import nn

B = 1
N = 256
PAIR_DIM = 128
HEADS = 4
HEAD_DIM = 32


class Model(nn.Module):
    def __init__(self, pair_dim: int, heads: int, head_dim: int) -> None:
        super().__init__()
        self.heads, self.head_dim = heads, head_dim
        self.norm = nn.LayerNorm(pair_dim)
        self.qkv = nn.Linear(pair_dim, 3 * heads * head_dim, bias=False)
        self.pair_bias = nn.Linear(pair_dim, heads, bias=False)
        self.gate = nn.Linear(pair_dim, heads * head_dim)
        self.out = nn.Linear(heads * head_dim, pair_dim)

    def forward(self, pair: torch.Tensor) -> torch.Tensor:
        z = self.norm(pair)
        q, k, v = self.qkv(z).unflatten(-1, (3, self.heads, self.head_dim)).unbind(-3)
        bias = self.pair_bias(z).permute(0, 3, 1, 2)[:, None]
        scores = torch.einsum("bijhd,bikhd->bihjk", q, k) * self.head_dim**-0.5 + bias
        mixed = torch.einsum("bihjk,bikhd->bijhd", scores.softmax(-1), v)
        return self.out(torch.sigmoid(self.gate(z)) * mixed.flatten(-2))


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(B, N, N, PAIR_DIM)]


def get_init_inputs() -> list[int]:
    return [PAIR_DIM, HEADS, HEAD_DIM]
