"""The contact-map head in PyTorch: how likely each two residues of a protein are to touch."""

import torch
from torch import nn

B = 4
N = 64
PAIR_DIM = 64
HIDDEN_DIM = 32


class Model(nn.Module):
    def __init__(self, pair_dim: int, hidden_dim: int = 32) -> None:
        super().__init__()
        self.layer_norm = nn.LayerNorm(pair_dim)
        self.mlp = nn.Sequential(
            nn.Linear(pair_dim, hidden_dim),
            nn.ReLU(),
            nn.Linear(hidden_dim, hidden_dim),
            nn.ReLU(),
            nn.Linear(hidden_dim, 1),
        )

    def forward(self, pair: torch.Tensor) -> torch.Tensor:
        z = self.layer_norm(pair)
        symmetric = 0.5 * (z + z.transpose(1, 2))
        return torch.sigmoid(self.mlp(symmetric)[..., 0])


def get_inputs() -> list[torch.Tensor]:
    jitter = popcorn_pri.jitter_int  # noqa: F821 (`despina check` supplies it)
    return [torch.randn(jitter(B), jitter(N), jitter(N), PAIR_DIM)]


def get_init_inputs() -> list[int]:
    return [PAIR_DIM, HIDDEN_DIM]
