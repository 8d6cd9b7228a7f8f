"""Times a batch of triangular inverses, written with `a[i]` and with the masks that Triton needs.

Each program inverts 1 - a for one strictly lower triangular a, a row at a time, as chunked linear
attention does. Each entrant takes its best number of warps.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import types
from typing import Any

import torch

import despina
import despina.language as tl
from despina.testing import do_bench_cudagraph


def indexed(source: tl.tensor, out: tl.tensor, rows: tl.tensor, N: tl.constexpr, KNOWN: tl.constexpr) -> None:
    r = tl.arange(0, N)
    at = tl.program_id(0) * N * N + r[:, None] * N + r[None, :]
    a = tl.load(source + at)
    for i in range(1, N if KNOWN else rows):
        a[i] += a[i] @ a
    tl.store(out + at, a + (r[:, None] == r[None, :]))


def masked(source: tl.tensor, out: tl.tensor, rows: tl.tensor, N: tl.constexpr, KNOWN: tl.constexpr) -> None:
    r = tl.arange(0, N)
    at = tl.program_id(0) * N * N + r[:, None] * N + r[None, :]
    a = tl.load(source + at)
    for i in range(1, N if KNOWN else rows):
        row = tl.sum(tl.where(r[:, None] == i, a, 0), 0)
        row += tl.sum(row[:, None] * a, 0)
        a = tl.where(r[:, None] == i, row, a)
    tl.store(out + at, a + (r[:, None] == r[None, :]))


def under_triton(function: Any) -> Any:
    language = importlib.import_module("triton.language")
    copy = types.FunctionType(function.__code__, {"tl": language, "__name__": __name__})
    copy.__annotations__ = function.__annotations__
    return importlib.import_module("triton").jit(copy)


def best_time(kernel: Any, a: torch.Tensor, known: bool) -> float:
    """In microseconds. On the simulator it only checks the result."""
    count, size, _ = a.shape
    want = torch.linalg.inv(torch.eye(size) - a[:64].cpu().double()).float()
    times = []
    for warps in 1, 2, 4, 8:
        out = torch.empty_like(a)
        launch = functools.partial(kernel[(count,)], a, out, size, size, known, num_warps=warps)
        launch()
        torch.testing.assert_close(out[:64].cpu(), want)
        times.append(1000 * do_bench_cudagraph(launch, rep=5) if a.is_cuda else float("nan"))
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="check the kernels on the simulator")
    small = parser.parse_args().small
    entrants = {"`a[i]`": despina.jit(indexed), "`where` and `sum`": despina.jit(masked)}
    if not small:
        entrants["The same, under Triton"] = under_triton(masked)
    print(f"| Size | Trips known at | {' | '.join(entrants)} |\n|{' --- |' * (2 + len(entrants))}")
    for size in (16,) if small else (16, 32, 64):
        a = torch.randn(2 if small else 8192, size, size, device="cpu" if small else "cuda").tril(-1) / size
        for known in True, False:
            cells = " | ".join(f"{best_time(kernel, a, known):.1f} µs" for kernel in entrants.values())
            print(f"| {size}×{size} | {'Compile' if known else 'Run'} time | {cells} |", flush=True)


if __name__ == "__main__":
    main()
