"""The work of tuning one call: compiling its configurations in parallel, and timing them."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .. import _interrupts
from .._timing import Stopwatch
from ..compiler import CompiledKernel
from ..errors import CompilationError, InternalError, OutOfResources
from ._config import Config
from ._race import QUANTILES, Race
from ._rehearsal import Rehearsal, with_block_shapes
from .jit import KernelInterface

Timings = dict[Config, list[float]]


class ProcessLock:
    """A reentrant lock that a forked child finds free, whichever thread held it."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __call__(self) -> threading.RLock:
        return self._locks.setdefault(os.getpid(), threading.RLock())


# Threads that timed at once would measure each other.
timing = ProcessLock()


@dataclasses.dataclass
class Tuning:
    """One call of `kernel`, with the keyword arguments that each configuration gives it."""

    name: str
    kernel: KernelInterface
    args: Sequence[Any]
    grid: Any
    settings: dict[Config, dict[str, Any]]
    is_foreign: bool  # Whether another compiler has it, whose errors are not known here.
    _failures: list[Exception] = dataclasses.field(default_factory=list)

    def named(self, config: Config) -> dict[str, Any]:
        return dict(zip(self.kernel.arg_names, self.args, strict=False), **self.settings[config])

    def _report(self, status: str) -> None:
        if sys.stderr and sys.stderr.isatty():
            line = status and f"despina: tuning {self.name}: {status}"
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    def compiler(self, config: Config) -> Callable[[], CompiledKernel]:
        """A job that any thread may run."""
        named = with_block_shapes(self.named(config), config.pre_hook)
        args = [named[name] for name in self.kernel.arg_names[: len(self.args)]]
        args += self.args[len(args) :]
        kwargs = {name: named[name] for name in self.settings[config]}
        return functools.partial(self.kernel.run, *args, grid=self.grid, warmup=True, **kwargs)

    def _attempt(self, config: Config, job: Callable[[], CompiledKernel]) -> CompiledKernel | None:
        try:
            return job()
        except Exception as failure:
            if not self.is_foreign and not isinstance(failure, (CompilationError, OutOfResources)):
                raise
            if isinstance(failure, InternalError):
                warnings.warn(f"the autotuner leaves out {config}: {failure}", RuntimeWarning, stacklevel=1)
            self._failures.append(failure)
            return None

    def first_that_compiles(self) -> Config:
        for config in self.settings:
            if self._attempt(config, self.compiler(config)) is not None:
                return config
        raise self._failures[0]

    def compile_all(self) -> dict[Config, CompiledKernel]:
        compiled = {}
        abandoned = threading.Event()
        pool = ThreadPoolExecutor(
            len(os.sched_getaffinity(0)), initializer=_interrupts.abandoned.set, initargs=(abandoned,)
        )
        try:
            futures = {c: pool.submit(self._attempt, c, self.compiler(c)) for c in self.settings}
            for done, (config, future) in enumerate(futures.items()):
                self._report(f"compiled {done} of {len(futures)}")
                if kernel := future.result():
                    compiled[config] = kernel
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
            self._report("")
        if not compiled:
            raise self._failures[0]
        return compiled

    def time_with(self, do_bench: Callable[..., Any], trials: dict[Config, Trial]) -> Timings:
        timings = {}
        try:
            for done, (config, trial) in enumerate(trials.items()):
                self._report(f"timed {done} of {len(trials)}")
                times = do_bench(trial, quantiles=QUANTILES)
                timings[config] = [float(t) for t in (times if isinstance(times, Iterable) else [times])]
        finally:
            self._report("")
        return timings

    def race(self, stopwatch: Stopwatch, trials: dict[Config, Trial]) -> Timings:
        race = Race(trials)
        try:
            while config := race.turn:
                self._report(race.status)
                trial, count = trials[config], race.launches_wanted(config)
                race.record(config, stopwatch.time(trial.launch, count, trial.prepare, trial.finish))
        finally:
            self._report("")
        return race.timings()


@dataclasses.dataclass
class Trial:
    """A launch that is made only to be timed."""

    tuning: Tuning
    config: Config
    rehearsal: Rehearsal
    before: Callable[[dict[str, Any]], object]
    after: Callable[..., object]

    def __post_init__(self) -> None:
        tuning = self.tuning
        self._named = tuning.named(self.config)
        self._launch = functools.partial(
            tuning.kernel.run, *tuning.args, grid=tuning.grid, warmup=False, **tuning.settings[self.config]
        )

    def prepare(self) -> None:
        self.rehearsal.restore()
        if self.config.pre_hook:
            self.config.pre_hook(self._named)
        self.before(self._named)
        self.rehearsal.refresh_copies()

    def launch(self) -> None:
        try:
            self.rehearsal.run(self._launch)
        except Exception as failure:
            self.finish(failure)
            raise

    def finish(self, failure: Exception | None = None) -> None:
        self.after(self._named, exception=failure)

    def __call__(self) -> None:
        self.prepare()
        self.launch()
        self.finish()
