"""AlphaFold 2's triangle multiplicative update by outgoing edges (its Algorithm 11), in PyTorch."""

import torch
from torch import nn

B = 1
N = 256
PAIR_DIM = 128
HIDDEN_DIM = 128


class Model(nn.Module):
    def __init__(self, pair_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(pair_dim)
        self.edge = nn.Linear(pair_dim, 2 * hidden_dim)
        self.edge_gate = nn.Linear(pair_dim, 2 * hidden_dim)
        self.out_norm = nn.LayerNorm(hidden_dim)
        self.out = nn.Linear(hidden_dim, pair_dim)
        self.out_gate = nn.Linear(pair_dim, pair_dim)

    def forward(self, pair: torch.Tensor) -> torch.Tensor:
        z = self.norm(pair)
        left, right = (torch.sigmoid(self.edge_gate(z)) * self.edge(z)).chunk(2, dim=-1)
        triangles = torch.einsum("bikh,bjkh->bijh", left, right)
        return torch.sigmoid(self.out_gate(z)) * self.out(self.out_norm(triangles))


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(B, N, N, PAIR_DIM)]


def get_init_inputs() -> list[int]:
    return [PAIR_DIM, HIDDEN_DIM]
