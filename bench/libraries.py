"""Times steps from other people's libraries, unmodified, under Despina's alias and under Triton.

docs/benchmarks.md gives the method, and the libraries, which must be importable.
"""

import argparse
import gc
import importlib
import multiprocessing
import os
import re
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy
import torch
from numpy.linalg import norm

import despina
from library_steps import STEPS, Step

CONFIGS, RUNS, TOLERANCE = 4, 5, 0.02


def tune_briefly() -> None:
    tuner = importlib.import_module("triton.runtime.autotuner").Autotuner
    original = tuner.__init__

    def init(self: Any, fn: Any, names: list[str], configs: Any, key: Any, *args: Any, **kwargs: Any) -> None:
        # flash-linear-attention has a key that names no argument, which Triton 3.9 refuses.
        original(self, fn, names, configs, [name for name in key or () if name in names], *args, **kwargs)
        places = torch.linspace(0, len(self.configs) - 1, CONFIGS).round().int().unique()
        self.configs = [self.configs[place] for place in places]

    tuner.__init__ = init


def time_kernels(step: Step) -> dict[str, float]:
    """Microseconds in one step, by name. PyTorch's and cuBLAS's kernels are left out."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(RUNS):
            step()
        torch.cuda.synchronize()
    events = [event for event in profile.key_averages() if re.fullmatch(r"(?!nvjet|sm\d)\w+", event.key)]
    return {event.key: event.device_time_total / RUNS for event in events if event.device_time_total}


def work(compiled: Any, gpu: Any, job: tuple[str, str]) -> tuple[list[Any], dict[str, float]] | str:
    """Samples of the results and the kernels' times, or else why it failed."""
    compiler, name = job
    try:
        try:
            if compiler == "despina":
                despina.alias_triton()
            tune_briefly()
            torch.manual_seed(0)
            step = STEPS[name]()
            samples = [x.detach().flatten()[::1009].double().cpu().numpy() for x in step()]
        finally:
            compiled.wait()
        with gpu:
            # The choices that were made while other steps had the GPU do not count.
            tuner = importlib.import_module("triton.runtime.autotuner").Autotuner
            for each in gc.get_objects():
                if issubclass(type(each), tuner):
                    each.cache.clear()
            step()
            return samples, time_kernels(step)
    except Exception as error:
        return repr(error)[:200]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression for the steps")
    only = parser.parse_args().only
    names = [name for name in STEPS if re.search(only, name)] or sys.exit(f"no step matches {only!r}")
    context, width = multiprocessing.get_context("spawn"), max((os.cpu_count() or 2) // 2, 1)
    ratios, is_right = [], True
    print(f"{'µs':56}{'despina':>10}{'triton':>10}{'ratio':>7}")
    for first in range(0, len(names), width):
        jobs = [
            (compiler, name) for name in names[first : first + width] for compiler in ("despina", "triton")
        ]
        with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
            shared = manager.Barrier(len(jobs)), manager.Lock()
            results = list(pool.map(partial(work, *shared), jobs))
        for (_, name), ours, theirs in zip(jobs[::2], results[::2], results[1::2], strict=True):
            if isinstance(ours, str) or isinstance(theirs, str):
                is_right &= not isinstance(ours, str)
                print(f"{name}: {ours if isinstance(ours, str) else f'under Triton, {theirs}'}")
                continue
            error = numpy.max([norm(a - b) / norm(b) for a, b in zip(ours[0], theirs[0], strict=True)])
            is_right &= error < TOLERANCE
            rows = {f"    {kernel}": (us, theirs[1][kernel]) for kernel, us in ours[1].items()}
            total = sum(ours[1].values()), sum(theirs[1].values())
            ratios.append(total[0] / total[1])
            for title, (a, b) in ({f"{name}, within {error:.0e}": total} | rows).items():
                print(f"{title:56}{a:10.1f}{b:10.1f}{a / b:7.2f}", flush=True)
    print(f"{'geometric mean of the steps':76}{statistics.geometric_mean(ratios or [1]):7.2f}")
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
