"""Times a forward and a backward pass of the contact-map head in examples/, beside PyTorch's.

Each time is the median of CUDA events around the whole step, with a cold L2 and no graph.
"""

import functools
import statistics
import sys
from pathlib import Path

import torch

import despina

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

from contact_map_head import ModelNew
from problems.contact_map_head import Model

B, N, PAIR_DIM, HIDDEN_DIM = 4, 256, 64, 32


def step(model: torch.nn.Module, x: torch.Tensor, dy: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return torch.autograd.grad(model(x), [x, *model.parameters()], dy)


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a GPU")
    torch.set_float32_matmul_precision("highest")
    eager, ours = Model(PAIR_DIM, HIDDEN_DIM).cuda(), ModelNew(PAIR_DIM, HIDDEN_DIM).cuda()
    ours.load_state_dict(eager.state_dict())
    x = torch.randn(B, N, N, PAIR_DIM, device="cuda", requires_grad=True)
    dy = torch.randn(B, N, N, device="cuda")
    models = {"despina": ours, "torch.compile": torch.compile(eager, dynamic=False), "eager": eager}
    steps = {name: functools.partial(step, model, x, dy) for name, model in models.items()}
    gradients = {name: call() for name, call in steps.items()}
    rounds = [
        {name: despina.testing.do_bench(call, return_mode="median") for name, call in steps.items()}
        for _ in range(3)
    ]

    print(f"{torch.cuda.get_device_name()}, B {B}, N {N}, float32")
    for name in steps:
        us = 1e3 * statistics.median(times[name] for times in rounds)
        pairs = zip(gradients[name], gradients["eager"], strict=True)
        error = max((got - want).norm() / want.norm() for got, want in pairs)
        print(f"{name:14} {us:8.1f} us   gradients differ from eager's by {error:.1e}")


if __name__ == "__main__":
    main()
