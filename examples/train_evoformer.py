"""Trains a small Evoformer-style network, in plain PyTorch, to find the contacts of made-up proteins.

A protein here is a random chain in space. The network sees noisy distances for a third of its pairs,
and must say which pairs touch. The triangle updates can work that out from their neighbours.

    python train_evoformer.py --steps 300 --length 128

Without a GPU it takes two tiny steps on the simulator.
"""

import argparse
import statistics
import sys
import time

import torch
import torch.nn.functional as F
from problems import contact_map_head, triangle_attention, triangle_multiplication
from torch import nn

BINS = 16


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.multiply = triangle_multiplication.Model(width, width // 2)
        self.attend = triangle_attention.Model(width, width // 16, 16)
        self.transition = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, pair: torch.Tensor) -> torch.Tensor:
        pair = pair + self.multiply(pair)
        pair = pair + self.attend(pair)
        return pair + self.transition(pair)


class Network(nn.Module):
    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.embed = nn.Linear(BINS, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(blocks)))
        self.head = contact_map_head.Model(width)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.head(self.blocks(self.embed(features)))


def make_proteins(count: int, length: int, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The features of each pair, and whether it touches."""
    positions = F.normalize(torch.randn(count, length, 3, device=device), dim=-1).cumsum(1)
    distances = torch.cdist(positions, positions)
    noisy = distances + 0.3 * torch.randn_like(distances)
    features = torch.exp(-(noisy[..., None] - torch.arange(BINS, device=device)).square())
    is_seen = torch.rand_like(distances) < 1 / 3
    return features * is_seen[..., None], (distances < 4).float()


def train(backend: str, seed: int, options: argparse.Namespace) -> tuple[float, float, float]:
    """The mean loss of the last fifth of the steps, the milliseconds of a step, and the peak MB."""
    device, is_gpu = options.device, options.device == "cuda"
    torch.manual_seed(seed)
    network = Network(options.width, options.blocks).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 2e-3, fused=is_gpu)
    predict = network if backend == "eager" else torch.compile(network, backend=backend)
    losses, seconds = [], []
    for step in range(options.steps):
        features, contacts = make_proteins(options.batch, options.length, device)
        if is_gpu:
            torch.cuda.synchronize()
            if step == 1:  # Compiling is over.
                torch.cuda.reset_peak_memory_stats()
        began = time.perf_counter()
        with torch.autocast(device, torch.bfloat16, enabled=is_gpu):
            chances = predict(features)
        loss = F.binary_cross_entropy(chances.float(), contacts)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - began)
    peak = torch.cuda.max_memory_allocated() / 2**20 if is_gpu else float("nan")
    return statistics.mean(losses[-max(1, len(losses) // 5) :]), 1e3 * statistics.median(seconds), peak


def main(arguments: list[str]) -> None:
    is_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    sizes = {"steps": (300, 2), "length": (128, 8), "batch": (4, 1), "width": (64, 16), "blocks": (2, 1)}
    for name, (full, tiny) in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=full if is_gpu else tiny)
    parser.add_argument("--no-inductor", action="store_true", default=not is_gpu)
    options = parser.parse_args(arguments, argparse.Namespace(device="cuda" if is_gpu else "cpu"))

    losses = {}
    print(f"{'':10} {'seed':>4} {'loss':>8} {'ms a step':>10} {'peak MB':>8}")
    for backend, seed in [("eager", 0), ("eager", 1), ("despina", 0), ("inductor", 0)][
        : 4 - options.no_inductor
    ]:
        losses[backend, seed], milliseconds, peak = train(backend, seed, options)
        print(f"{backend:10} {seed:4} {losses[backend, seed]:8.4f} {milliseconds:10.2f} {peak:8.0f}")
    gap, spread = (abs(losses[other] - losses["eager", 0]) for other in (("despina", 0), ("eager", 1)))
    print(f"Despina's loss is {gap:.4f} from eager's, and another seed's is {spread:.4f} from it.")
    assert gap < max(spread, 0.05 * losses["eager", 0])


if __name__ == "__main__":
    main(sys.argv[1:])
