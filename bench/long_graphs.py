"""Times the compilation of a graph, and of one ten times as long. PyTorch's tracing is left out.

Every step has constants of its own, so that no two kernels are the same. It needs no GPU.
"""

import gc
import os
import random
import tempfile
import time
from collections.abc import Callable
from statistics import mean
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from despina.torch._program import Options, Program

Step = Callable[[Tensor, Tensor, float], Tensor]

STEPS: dict[str, Step] = {
    "pointwise": lambda x, w, c: (x * c + w).tanh(),
    "norms": lambda x, w, c: F.layer_norm(x * c, x.shape[1:]) + x.mean(0),
    "layers": lambda x, w, c: x + F.gelu(x @ w * c) @ w.T,
    "attention": lambda x, w, c: (x @ (x @ w).T * c).softmax(1) @ x,
}


def seconds(step: Step, count: int) -> float:
    """Of the first call, in which the kernels are compiled to PTX and not run."""

    def function(x: Tensor, w: Tensor) -> list[Tensor]:
        for _ in range(count):
            x = step(x, w, random.random())
        return [x]

    inputs = [torch.randn(32, 32), torch.randn(32, 32)]
    graph = make_fx(function, tracing_mode="fake")(*inputs)
    gc.collect()
    gc.freeze()  # A sweep of what tracing made would take longer than a short compilation.
    with mock.patch("despina._native.Replay"):
        start = time.process_time()
        Program(graph, (), Options(strict=True), None).load()(inputs)
        return time.process_time() - start


def main() -> None:
    print("| Step | 20 steps | 200 steps | Time grows |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as os.environ["DESPINA_CACHE_DIR"]:
        for name, step in STEPS.items():
            # Ten short ones take turns with each long one, so that both meet the machine's slow spells.
            rounds = [(mean(seconds(step, 20) for _ in range(10)), seconds(step, 200)) for _ in range(3)]
            short, long = map(mean, zip(*rounds, strict=True))
            print(f"| {name} | {short:.2f} s | {long:.2f} s | {long / short:.0f}× |", flush=True)


if __name__ == "__main__":
    main()
