"""Benchmarking, with the interface of `triton.testing`. Times are in milliseconds."""

from __future__ import annotations

import csv
import dataclasses
import functools
import math
import os
import statistics
import timeit
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ._arguments import HOST, default_device
from ._rates import get_dram_gbps, get_max_simd_tflops, get_max_tensorcore_tflops, nvsmi
from ._simulated_gpu import is_simulating
from ._timing import Stopwatch

__all__ = [
    "Benchmark",
    "Mark",
    "assert_close",
    "do_bench",
    "do_bench_cudagraph",
    "get_dram_gbps",
    "get_max_simd_tflops",
    "get_max_tensorcore_tflops",
    "nvsmi",
    "perf_report",
]

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}


def _quantiles(times: list[float], quantiles: Sequence[float]) -> list[float]:
    return np.quantile(times, quantiles).tolist()


def _summarizer(quantiles: Sequence[float] | None, return_mode: str) -> Callable[[list[float]], Any]:
    if return_mode not in _SUMMARIES:
        raise ValueError(f"return_mode is {return_mode!r}, but must be one of {', '.join(_SUMMARIES)}")
    if quantiles is None:
        return _SUMMARIES[return_mode]
    if len(quantiles) == 1:
        return lambda times: _quantiles(times, quantiles)[0]
    return lambda times: _quantiles(times, quantiles)


def _drop_gradients(tensors: Iterable[Any] | None) -> None:
    for tensor in tensors or ():
        tensor.grad = None


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The GPU time of `fn`, with a cold L2 cache, over about `rep` ms after `warmup` ms untimed.

    Returns `quantiles` if given, else the "min", "max", "mean", "median" or "all" of the times.
    """
    summarize = _summarizer(quantiles, return_mode)
    prepare = functools.partial(_drop_gradients, grad_to_none)
    fn()
    if is_simulating():
        return summarize([math.nan])
    gpu, stream = default_device()
    if gpu == HOST:
        warnings.warn("there is no GPU, so do_bench gives the host's time for one call", stacklevel=2)
        return summarize([1e3 * timeit.timeit(fn, prepare, number=1)])
    with Stopwatch(gpu, stream) as stopwatch:
        each = 1e3 * timeit.timeit(lambda: stopwatch.time(fn, 5, prepare), number=1) / 5
        stopwatch.time(fn, int(warmup / each), prepare)
        return summarize(stopwatch.time(fn, max(1, int(rep / each)), prepare))


def do_bench_cudagraph(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench`, but replays about `rep` ms of calls from a CUDA graph, so that the host's time
    does not count and the cache is warm. It needs PyTorch."""
    import torch

    if is_simulating():
        return do_bench(fn, quantiles=quantiles, return_mode=return_mode)

    def milliseconds(call: Callable[[], object]) -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        call()
        stop.record()
        stop.synchronize()
        return start.elapsed_time(stop)

    summarize = _summarizer(quantiles, return_mode)
    fn()
    count = max(1, min(10_000, int(rep / max(min(milliseconds(fn) for _ in range(5)), 1e-3))))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(count):
            _drop_gradients(grad_to_none)
            fn()
    return summarize([milliseconds(graph.replay) / count for _ in range(10)])


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Raises AssertionError unless `|x - y| <= atol + rtol * |y|`; by default 0.01 and 0."""
    atol, rtol = (t(x.dtype) if callable(t) else t for t in (1e-2 if atol is None else atol, rtol or 0))
    x, y = (v.detach().cpu().double().numpy() if hasattr(v, "detach") else v for v in (x, y))
    np.testing.assert_allclose(x, y, atol=atol, rtol=rtol, err_msg=err_msg)


@dataclasses.dataclass
class Benchmark:
    """A table for `perf_report`: a row for each of `x_vals`, and a column for each of `line_vals`."""

    x_names: list[str]
    x_vals: list[Any]
    line_arg: str
    line_vals: list[Any]
    line_names: list[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: list[tuple[str, str]] | None = None


class Mark:
    """A function that `perf_report` has decorated."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Measures each table. `save_path` gets a CSV file and a plot of each. Plots need
        Matplotlib, and `return_df` needs pandas."""
        if is_simulating():
            warnings.warn("the simulated GPU has no speed, so this benchmark is skipped", stacklevel=2)
            return None
        frames = []
        for bench in [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks:
            points, results = self._measure(bench, kwargs)
            unit = f" ({bench.ylabel})" if bench.ylabel else ""
            header = [*bench.x_names, *(name + unit for name in bench.line_names)]
            rows = [[*point, *(y[0] for y in row)] for point, row in zip(points, results, strict=True)]
            if diff_col and len(bench.line_names) == 2:
                header, rows = [*header, "Diff"], [[*row, row[-1] - row[-2]] for row in rows]
            cells = [header] + [
                [f"{v:.{save_precision}f}" if isinstance(v, float) else str(v) for v in r] for r in rows
            ]
            if print_data:
                widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
                print(
                    f"{bench.plot_name}:",
                    *("  ".join(map(str.rjust, row, widths)) for row in cells),
                    sep="\n",
                )
            if save_path:
                os.makedirs(save_path, exist_ok=True)
                with open(os.path.join(save_path, f"{bench.plot_name}.csv"), "w", newline="") as file:
                    csv.writer(file).writerows(cells)
            if bench.plot_name and (show_plots or save_path):
                _plot(bench, [point[0] for point in points], results, show_plots, save_path)
            if return_df:
                import pandas

                frames.append(pandas.DataFrame(rows, columns=header))
        if not return_df:
            return None
        return frames[0] if isinstance(self.benchmarks, Benchmark) else frames

    def _measure(self, bench: Benchmark, kwargs: dict[str, Any]) -> tuple[list[Any], list[list[Any]]]:
        """The x values of each row, and for each row and line a (value, low, high)."""
        points = [x if isinstance(x, (list, tuple)) else [x] * len(bench.x_names) for x in bench.x_vals]
        results = []
        for point in points:
            given = {**dict(zip(bench.x_names, point, strict=True)), **bench.args, **kwargs}
            row = [self.fn(**given, **{bench.line_arg: line}) for line in bench.line_vals]
            results.append([y if isinstance(y, (list, tuple)) else (y, y, y) for y in row])
        return points, results


def _plot(bench: Benchmark, xs: list[Any], results: list[list[Any]], show: bool, folder: str) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots()
    for i, name in enumerate(bench.line_names):
        colour, style = bench.styles[i] if bench.styles else (None, None)
        value, low, high = np.array([row[i] for row in results], float).T
        (line,) = axes.plot(xs, value, label=name, color=colour, linestyle=style)
        axes.fill_between(xs, low, high, alpha=0.15, color=line.get_color())
    axes.set(xlabel=bench.xlabel or bench.x_names[0], ylabel=bench.ylabel)
    axes.set(xscale="log" if bench.x_log else "linear", yscale="log" if bench.y_log else "linear")
    axes.legend()
    if folder:
        figure.savefig(os.path.join(folder, f"{bench.plot_name}.png"))
    if show:
        pyplot.show()
    pyplot.close(figure)


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    """Decorates a function that returns a figure, or (figure, low, high), for one cell of a table."""
    return lambda fn: Mark(fn, benchmarks)
