"""How the autotuner chooses: it compiles in parallel, times in turns, and leaves no trace."""

from __future__ import annotations

import copy
import itertools
import json
import math
import os
import statistics
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from .. import _native, testing
from .._arguments import HOST, as_array
from .._timing import Snapshot, Stopwatch
from ..compiler import CompiledKernel
from ..errors import CompilationError, InternalError, OutOfResources
from ..tools.tensor_descriptor import TensorDescriptor

if TYPE_CHECKING:
    from .autotuner import Autotuner, Config

_SETTINGS_THAT_CHANGE_SPEED = ("DESPINA_ARCH", "DESPINA_DISABLE", "DESPINA_F32_DOT")

# Threads that timed at once would measure each other.
_timing = threading.RLock()


class Tuning:
    """The choice of a configuration for one call."""

    def __init__(self, tuner: Autotuner, args: Sequence[Any], grid: Any, kwargs: dict[str, Any]) -> None:
        self.tuner, self.args, self.grid, self.kwargs = tuner, args, grid, kwargs
        self.configs = tuner._prune(args, kwargs)
        self.failures: list[Exception] = []

    def _named(self, config: Config) -> dict[str, Any]:
        return self.tuner._by_name(self.args, self.tuner._settings(config, self.kwargs))

    def _report(self, status: str) -> None:
        if sys.stderr and sys.stderr.isatty():
            line = status and f"despina: tuning {self.tuner.__name__}: {status}"
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    def _compiler(self, config: Config) -> Callable[[], CompiledKernel | None]:
        """A job that any thread may run, and that gives None if the configuration cannot work."""
        if config.pre_hook:
            config.pre_hook(self._named(config))

        # The usual hook sets a descriptor's block shape, which the next one will change again.
        def frozen(value: Any) -> Any:
            if isinstance(value, TensorDescriptor):
                value = copy.copy(value)
                value.block_shape = list(value.block_shape)
            return value

        args = list(map(frozen, self.args))
        kwargs = {name: frozen(value) for name, value in self.tuner._settings(config, self.kwargs).items()}

        def job() -> CompiledKernel | None:
            try:
                return self.tuner.fn.run(*args, grid=self.grid, warmup=True, **kwargs)
            except (CompilationError, OutOfResources) as failure:
                if isinstance(failure, InternalError):
                    warnings.warn(
                        f"the autotuner leaves out {config}: {failure}", RuntimeWarning, stacklevel=1
                    )
                self.failures.append(failure)
                return None

        return job

    def first_that_compiles(self) -> Config:
        for config in self.configs:
            if self._compiler(config)():
                return config
        raise self.failures[0]

    def compile_all(self) -> dict[Config, CompiledKernel]:
        jobs = [self._compiler(config) for config in self.configs]
        compiled = {}
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            futures = [pool.submit(job) for job in jobs]
            for done, (config, future) in enumerate(zip(self.configs, futures, strict=True)):
                self._report(f"compiled {done} of {len(jobs)}")
                if kernel := future.result():
                    compiled[config] = kernel
        finally:
            pool.shutdown(cancel_futures=True)
            self._report("")
        if not compiled:
            raise self.failures[0]
        return compiled

    def choose(self, key: tuple[Any, ...]) -> Config:
        tuner = self.tuner
        complete = tuner._complete(self.args, self.kwargs)
        gpu, stream, extents = tuner._kernel._launcher.locate((1,), *self.args, **complete)
        if key in tuner.cache and (gpu == HOST or key not in tuner._untimed):
            return tuner.cache[key]
        if gpu == HOST or len(self.configs) == 1:
            best = self.first_that_compiles()
        else:
            device = _native.Gpu.get(gpu)
            settings = sorted(item for item in os.environ.items() if item[0] in _SETTINGS_THAT_CHANGE_SPEED)
            question = repr(("autotune 1", tuner._kernel.cache_key, key, self.configs, device.name, settings))
            if remembered := tuner.cache_results and _native.cache_read(question):
                timings = {self.configs[index]: times for index, times in json.loads(remembered)}
            elif device.is_capturing(stream):
                message = f"{tuner.__name__} cannot be tuned while a graph is captured; launch it once before"
                warnings.warn(message, RuntimeWarning, stacklevel=3)
                return self.first_that_compiles()
            else:
                timings = self._measure(gpu, stream, extents)
                answer = [(self.configs.index(config), times) for config, times in timings.items()]
                if tuner.cache_results:
                    _native.cache_write(question, json.dumps(answer))
            tuner.configs_timings = timings
            best = min(timings, key=timings.__getitem__)
        self._reset(self._named(best), reset_only=True)
        if "1" in (os.environ.get(f"{name}_PRINT_AUTOTUNING") for name in ("DESPINA", "TRITON")):
            print(f"despina: {tuner.__name__} with key {key} takes {best}")
        if gpu == HOST:
            tuner._untimed.add(key)
        tuner.cache[key] = best
        if gpu != HOST:
            tuner._untimed.discard(key)
        return best

    def _reset(self, named: dict[str, Any], **reset_only: bool) -> None:
        if self.tuner.pre_hook:
            self.tuner.pre_hook(named, **reset_only)
            return
        for name in self.tuner.reset_to_zero:
            if hasattr(array := named[name], "zero_"):
                array.zero_()
            elif array is not None:
                array[...] = 0

    def _measure(
        self, gpu: int, stream: int, extents: list[tuple[int, int] | None]
    ) -> dict[Config, list[float]]:
        tuner = self.tuner
        began = time.perf_counter()
        compiled = self.compile_all()
        named = self._named(self.configs[0])
        changed = {as_array(named[name]).extent for name in tuner.restore_value if named[name] is not None}
        for kernel in compiled.values():
            changed.update(itertools.compress(extents, kernel.metadata.written))
        ranges = sorted(extent for extent in changed if extent and extent[0] < extent[1])
        try:
            with _timing, Snapshot(gpu, stream, ranges) as snapshot:
                trials = {config: _Trial(self, config, snapshot) for config in compiled}
                if tuner.do_bench:
                    return self._time_with(tuner.do_bench, trials)
                with Stopwatch(gpu, stream, hides_host=True) as stopwatch:
                    return self._race(stopwatch, trials)
        finally:
            self._report("")
            tuner.bench_time = time.perf_counter() - began

    def _time_with(
        self, do_bench: Callable[..., Any], trials: dict[Config, _Trial]
    ) -> dict[Config, list[float]]:
        timings = {}
        for done, (config, trial) in enumerate(trials.items()):
            self._report(f"timed {done} of {len(trials)}")
            times = do_bench(trial, quantiles=(0.5, 0.2, 0.8))
            timings[config] = [float(t) for t in (times if isinstance(times, Iterable) else [times])]
        return timings

    def _race(self, stopwatch: Stopwatch, trials: dict[Config, _Trial]) -> dict[Config, list[float]]:
        """Times the configurations in turns, so that a warming GPU favours none, and after each
        round drops those that are clearly slower than the best."""
        samples: dict[Config, list[float]] = {config: [] for config in trials}
        running = dict(trials)
        for lap, margin in enumerate((2.0, 1.3, 1.1, 1.05, math.inf), 1):
            for done, (config, trial) in enumerate(running.items()):
                self._report(f"round {lap}, timed {done} of {len(running)}")
                # About 4 ms of each, after a first look at how long one launch takes.
                count = min(20, math.ceil(4 / (min(samples[config]) + 1e-3))) if samples[config] else 3
                samples[config] += stopwatch.time(trial.launch, count, trial.prepare, trial.finish)
            best = min(statistics.median(samples[config]) for config in running)
            running = {c: trial for c, trial in running.items() if min(samples[c]) <= margin * best}
            if len(running) == 1:
                break
        return {config: testing._quantiles(times, (0.5, 0.2, 0.8)) for config, times in samples.items()}


class _Trial:
    """One timed launch. Each starts from the caller's own data."""

    def __init__(self, tuning: Tuning, config: Config, snapshot: Snapshot) -> None:
        self.tuning, self.config, self.snapshot = tuning, config, snapshot
        self.named = tuning._named(config)
        self.settings = tuning.tuner._settings(config, tuning.kwargs)

    def prepare(self) -> None:
        self.snapshot.restore()
        if self.config.pre_hook:
            self.config.pre_hook(self.named)
        self.tuning._reset(self.named)

    def launch(self) -> None:
        try:
            self.tuning.tuner.fn.run(*self.tuning.args, grid=self.tuning.grid, warmup=False, **self.settings)
        except Exception as failure:
            self.finish(failure)
            raise

    def finish(self, failure: Exception | None = None) -> None:
        if post_hook := self.tuning.tuner.post_hook:
            post_hook(self.named, exception=failure)

    def __call__(self) -> None:
        self.prepare()
        self.launch()
        self.finish()
