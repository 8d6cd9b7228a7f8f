"""What only a GPU can tell: its peak rates, and a model's time, memory and launches."""

from __future__ import annotations

import statistics
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .._timing import Stopwatch

_ROUNDS = 5
_CALLS_IN_ROUND = 20
_MILLISECONDS_IN_ROUND = 100
_TRACED_CALLS = 5

Call = Callable[[], object]


def _stopwatch() -> Stopwatch:
    return Stopwatch(torch.cuda.current_device(), torch.cuda.current_stream().cuda_stream)


def describe_gpu() -> dict[str, Any]:
    """Its peak rates are the best that a large copy and large matrix products reach now."""
    gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
    with _stopwatch() as stopwatch:

        def rate(amount: int, call: Call) -> float:
            return amount / min(stopwatch.time(call, 4)[1:]) * 1e3

        def product_rate(size: int, dtype: Any, precision: str = "highest") -> float:
            torch.set_float32_matmul_precision(precision)
            a = torch.randn(size, size, device="cuda", dtype=dtype)
            return rate(2 * size**3, lambda: a @ a.T)

        source = torch.randn(min(2**28, gpu.total_memory // 64), device="cuda")
        chosen = torch.get_float32_matmul_precision()
        peaks = {
            "bytes_per_second": rate(2 * source.nbytes, source.clone),
            "flops_per_second": {
                "fp32": product_rate(4096, torch.float32),
                "tf32": product_rate(4096, torch.float32, "high"),
                "16-bit": product_rate(8192, torch.bfloat16),
            },
        }
        torch.set_float32_matmul_precision(chosen)
    return {
        "name": gpu.name,
        "simulated": False,
        "multiprocessors": gpu.multi_processor_count,
        "threads_per_multiprocessor": gpu.max_threads_per_multi_processor,
        "peaks": peaks,
    }


class Timer:
    """Measures one call, in the process that can make it."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def time(self, count: int) -> list[float]:
        with _stopwatch() as stopwatch:
            return stopwatch.time(self._call, count)

    def inspect(self) -> tuple[int, list[tuple[str, float]] | None]:
        return _peak_memory(self._call), _trace(self._call)


def time_in_turns(timers: Mapping[str, Callable[[int], list[float]]]) -> dict[str, dict[str, Any]]:
    """Events around each call, with a cold L2. Turns and rests share the card's heat out evenly."""
    times: dict[str, list[float]] = {name: [] for name in timers}
    estimates = {name: min(timer(3)) for name, timer in timers.items()}
    for _ in range(_ROUNDS):
        for name, timer in timers.items():
            count = max(1, min(_CALLS_IN_ROUND, int(_MILLISECONDS_IN_ROUND / estimates[name])))
            time.sleep(0.02)
            # The first call after a rest finds the host cold, too.
            times[name] += [ms * 1e3 for ms in timer(count + 1)[1:]]
    return {
        name: {
            "calls": len(us),
            "mean_us": statistics.mean(us),
            "median_us": statistics.median(us),
            "deviation_us": statistics.stdev(us),
        }
        for name, us in times.items()
    }


def _peak_memory(call: Call) -> int:
    """The most bytes that the call holds at once, besides its inputs and weights."""
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before


def _trace(call: Call) -> list[tuple[str, float]] | None:
    """The name and median microseconds of each kernel that the call launches, with a cold L2.

    None if the driver gives no trace, as when another profiler is attached.
    """
    marker = torch.zeros(1, dtype=torch.int16, device="cuda")
    with _stopwatch() as stopwatch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            stopwatch.time(call, _TRACED_CALLS, after=marker.bitwise_not_)
            torch.cuda.synchronize()
    events = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    events.sort(key=lambda event: event.time_range.start)
    if not events:
        return None
    calls: list[list[Any]] = [[]]
    for event in events:
        if event.name == events[-1].name:
            calls.append([])
        elif not event.name.startswith(("Memset", "Memcpy")):
            calls[-1].append(event)
    names = [event.name for event in calls[-2]]
    alike = [kernels for kernels in calls[:-1] if [event.name for event in kernels] == names]
    return [
        (name, statistics.median(kernels[i].time_range.elapsed_us() for kernels in alike))
        for i, name in enumerate(names)
    ]
