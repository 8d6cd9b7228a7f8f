"""Measures the rates and latencies that ir/Target.cpp holds for a GPU.

Each probe is a small kernel with a loop, timed at two lengths so that its start and its end cancel.
A latency is one warp's chain of dependent steps; a rate fills every multiprocessor.
"""

import sys
from collections.abc import Callable

import torch

import despina
import despina.language as tl
from race import Graph


@despina.jit
def clock():
    return tl.inline_asm_elementwise("mov.u64 $0, %clock64;", "=l", [], tl.int64, False, 1)


@despina.jit
def spin(out, n):
    start = clock()
    while clock() - start < n:
        pass


@despina.jit
def repeat(out, n, STEP: tl.constexpr, WIDTH: tl.constexpr):
    at = tl.arange(0, WIDTH)
    x = tl.load(out + at)
    for _ in range(n):
        for _ in tl.static_range(8):
            if STEP == "arithmetic":
                x = tl.fma(x, x, x)
            elif STEP == "special":
                x = tl.inline_asm_elementwise("ex2.approx.ftz.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
            elif STEP == "shuffle":
                x = tl.flip(x, 0) + x
            else:
                tl.debug_barrier()
                x += 1
    tl.store(out + at, x)


@despina.jit
def multiply(a, out, n, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, WAITS: tl.constexpr):
    m, k, j = tl.arange(0, M)[:, None], tl.arange(0, K), tl.arange(0, N)[None, :]
    left, right = tl.load(a + m * K + k[None, :]), tl.load(a + k[:, None] * N + j)
    total = tl.zeros((M, N), tl.float32)
    for _ in range(n):
        total = tl.dot(left, right, total * 0.5 if WAITS else total)
    tl.store(out + m * N + j, total)


@despina.jit
def chase(links, out, n):
    at = tl.load(out)
    for _ in range(n):
        at = tl.load(links + at, cache_modifier=".cg")
    tl.store(out, at)


@despina.jit
def stream(x, out, n, size, BLOCK: tl.constexpr):
    total = tl.zeros((BLOCK,), tl.float32)
    for trip in range(n):
        first = (trip * tl.num_programs(0) + tl.program_id(0)) % (size // BLOCK) * BLOCK
        total += tl.load(x + first + tl.arange(0, BLOCK), cache_modifier=".cg")
    tl.store(out + tl.arange(0, BLOCK), total, total == 1)


@despina.jit
def nothing(out):
    tl.store(out, 0.0, tl.program_id(0) < 0)


def nanoseconds(launch: Callable[[int], object], n: int) -> float:
    """For each unit of a length."""
    short, long = (Graph(launch, [[count]] * 3).microseconds() for count in (n, 2 * n))
    return (long - short) * 1e3 / n


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("the probes need a GPU")
    torch.set_default_device("cuda")
    units = torch.cuda.get_device_properties().multi_processor_count
    out, halves = torch.zeros(1 << 16), torch.zeros(1 << 16, dtype=torch.float16)
    hertz = 1 / nanoseconds(lambda n: spin[(1,)](out, n), 100_000)
    print(f"{torch.cuda.get_device_name()}: {units} multiprocessors at {hertz:.2f} GHz")

    def clocks(launch: Callable[[int], object], n: int = 256) -> float:
        return nanoseconds(launch, n) * hertz

    def steps(step: str, width: int, warps: int, programs: int = 1) -> float:
        return clocks(lambda n: repeat[(programs,)](out, n, step, width, num_warps=warps)) / 8

    def products(shape: tuple[int, ...], waits: bool, warps: int, programs: int = 1) -> float:
        return clocks(lambda n: multiply[(programs,)](halves, out, n, *shape, waits, num_warps=warps))

    def chased(megabytes: int, n: int) -> float:
        order = torch.randperm(megabytes << 13, dtype=torch.int32) * 32
        links = torch.zeros(megabytes << 18, dtype=torch.int32).index_put_((order,), order.roll(1))
        place = torch.zeros(1, dtype=torch.int32)
        return clocks(lambda count: chase[(1,)](links, place, count), n)

    def streamed(megabytes: int, programs: int) -> float:
        x = torch.zeros(megabytes << 18)
        each = nanoseconds(lambda n: stream[(programs,)](x, out, n, len(x), 4096, num_warps=8), 32)
        return programs * 4096 * 4 / each

    figures = {
        "Latency in clocks: arithmetic": steps("arithmetic", 32, 1),
        "  special function": steps("special", 32, 1),
        "  shuffle and sum": steps("shuffle", 32, 1),
        "  barrier of 4 warps, and sum": steps("barrier", 128, 4),
        "  a warp's product, 16 x 8 x 16": products((16, 8, 16), True, 1),
        "  a warpgroup's product, 64 x 16 x 16": products((64, 16, 16), True, 4),
        "  L2": chased(1, 8192),
        "  memory": chased(1024, 2048),
        "For a multiprocessor and a clock: multiply-adds": 8192 / steps("arithmetic", 8192, 16, units),
        "  special functions": 8192 / steps("special", 8192, 16, units),
        "  shuffled words": 8192 / steps("shuffle", 32, 1, 32 * units) / 8,
        "  warps' multiply-adds": 8 * 32 * 32 * 64 / products((32, 32, 64), False, 1, 8 * units),
        "  warpgroups' multiply-adds": 128 * 256 * 64 / products((128, 256, 64), False, 8, units),
        "GB/s: L2": streamed(16, 8 * units),
        "  L2 to one block": streamed(1, 1),
        "  from memory": streamed(2048, 8 * units),
        "Nanoseconds: a launch in a graph": 1e3 * Graph(nothing[(1,)], [[out]] * 64).microseconds(),
        "  each further block": nanoseconds(lambda n: nothing[(n,)](out), 100_000),
    }
    for name, figure in figures.items():
        print(f"{name:50} {figure:8.1f}")


if __name__ == "__main__":
    main()
