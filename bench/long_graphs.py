"""Times the compilation of a graph, and of one ten times as long. PyTorch's tracing is left out.

Every step has constants of its own, so that no two kernels are the same. It needs no GPU.
"""

import gc
import os
import tempfile
import time
from collections.abc import Callable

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
    """Of the first call, less those of the second, which only runs the kernels."""

    def function(x: Tensor, w: Tensor) -> list[Tensor]:
        for number in range(count):
            x = step(x, w, 1 / (count + number))
        return [x]

    inputs = [torch.randn(32, 32), torch.randn(32, 32)]
    graph = make_fx(function, tracing_mode="fake")(*inputs)
    gc.collect()
    gc.freeze()  # A sweep of what tracing made would take longer than a short compilation.
    start = time.process_time()
    run = Program(graph, (), Options(strict=True), None).load()
    run(list(inputs))
    compiled = time.process_time()
    run(list(inputs))
    return 2 * compiled - start - time.process_time()


def main() -> None:
    print("| Step | 20 steps | 200 steps | Time grows |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as os.environ["DESPINA_CACHE_DIR"]:
        for name, step in STEPS.items():
            seconds(step, 1)
            short, long = seconds(step, 20), seconds(step, 200)
            print(f"| {name} | {short:.2f} s | {long:.1f} s | {long / short:.0f}× |", flush=True)


if __name__ == "__main__":
    main()
