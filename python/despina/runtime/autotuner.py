"""`@autotune`, which picks the fastest of several configurations, and `@heuristics`."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .. import _native, knobs, testing
from .._arguments import HOST, as_array, default_device
from .._simulation import is_checked
from .._timing import Stopwatch
from ..compiler import CompiledKernel
from ..errors import AutotunerError, CompilationError, DriverError, OutOfResources
from ..tools.tensor_descriptor import TensorDescriptor
from ._config import Config
from ._race import Race
from ._rehearsal import CannotRestore, Rehearsal
from ._survey import survey
from ._tuning import ProcessLock, Timings, Trial, Tuning, timing
from .jit import JITFunction, KernelInterface

__all__ = ["Autotuner", "Config", "Heuristics", "autotune", "heuristics"]

_SETTINGS_THAT_CHANGE_SPEED = ("DESPINA_ARCH", "DESPINA_DISABLE", "DESPINA_F32_DOT", "TRITON_F32_DEFAULT")

_spell = functools.cache(str)


def _ignore(*_: object, **__: object) -> None:
    pass


def _arrays_in(value: Any) -> list[_native.Array]:
    if isinstance(value, (tuple, list)):
        return [array for element in value for array in _arrays_in(element)]
    return [] if value is None else [as_array(value.base if isinstance(value, TensorDescriptor) else value)]


class _Wrapper(KernelInterface):
    """A kernel that supplies some of another's arguments."""

    def __init__(self, fn: Any, arg_names: Sequence[str]) -> None:
        self.fn = fn
        self.arg_names = list(arg_names)
        while not isinstance(fn, JITFunction) and hasattr(fn.fn, "run"):
            fn = fn.fn
        self._kernel: Any = fn
        self._is_foreign = not isinstance(fn, JITFunction)  # A Gluon kernel, which Triton compiles.
        self.base_fn = fn.fn
        self.__name__ = fn.__name__

    def _by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return dict(zip(self.arg_names, args, strict=False), **kwargs)

    def _pass_on(self, args: Sequence[Any], grid: Any, warmup: bool, kwargs: dict[str, Any]) -> Any:
        if warmup or self.fn is not self._kernel or self._is_foreign:
            return self.fn.run(*args, grid=grid, warmup=warmup, **kwargs)
        return self._kernel[grid](*args, **kwargs)

    def _complete(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Keyword arguments with which the @jit function at the bottom could be launched."""
        return self.fn._complete(args, kwargs) if isinstance(self.fn, _Wrapper) else kwargs


class Heuristics(_Wrapper):
    def __init__(self, fn: Any, arg_names: Sequence[str], values: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__(fn, arg_names)
        self.values = values

    def _supply(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        known = self._by_name(args, kwargs)
        for name, rule in self.values.items():
            kwargs[name] = known[name] = rule(known)
        return kwargs

    def _complete(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        return super()._complete(args, self._supply(args, dict(kwargs)))

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        return self._pass_on(args, grid, warmup, self._supply(args, kwargs))


class Autotuner(_Wrapper):
    """`cache` maps each key to its choice, and `best_config` is the one that was last used."""

    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str],
        configs: Iterable[Config] | None,
        key: Iterable[str],
        reset_to_zero: Iterable[str] | None = None,
        restore_value: Iterable[str] | None = None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = True,
    ) -> None:
        super().__init__(fn, arg_names)
        self.configs = list(configs or ()) or [Config({})]
        self.keys = list(key)
        self.reset_to_zero = list(reset_to_zero or ())
        self.restore_value = list(restore_value or ())
        self.pre_hook = pre_hook or self._zero
        self.post_hook = post_hook or _ignore
        # Libraries that subclass Triton's autotuner use these.
        self.nargs: dict[str, Any] | None = None
        self.user_defined_pre_hook = pre_hook is not None
        self.user_defined_post_hook = post_hook is not None
        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)
        if use_cuda_graph:
            do_bench = functools.partial(testing.do_bench_cudagraph, rep=100 if rep is None else rep)
        elif warmup is not None or rep is not None:
            lengths = {"warmup": 25 if warmup is None else warmup, "rep": 100 if rep is None else rep}
            do_bench = functools.partial(testing.do_bench, **lengths)  # type: ignore[arg-type]
        self.do_bench = do_bench
        self.cache_results = cache_results
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.configs_timings: dict[Config, list[float]] = {}  # The median, 20th and 80th centile, in ms.
        self.bench_time = 0.0  # The seconds that the last tuning took.
        self._untimed: set[tuple[Any, ...]] = set()  # Keys whose choice is good only for the simulator.
        self._races: dict[tuple[Any, ...], Race[Config]] = {}  # That the caller's own launches run.
        self._choosing = ProcessLock()

    def _complete(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        return super()._complete(args, self._settings(self.configs[0], kwargs))

    def _key(self, named: dict[str, Any]) -> tuple[Any, ...]:
        """As Triton forms it, since some libraries fill `cache` themselves."""
        key = [named[name] for name in self.keys if name in named]
        key += [
            _spell(dtype) for value in named.values() if (dtype := getattr(value, "dtype", None)) is not None
        ]
        return tuple(key)

    def _settings(self, config: Config, kwargs: dict[str, Any]) -> dict[str, Any]:
        if not kwargs.keys().isdisjoint(config.kwargs):
            clashes = sorted(kwargs.keys() & config.kwargs.keys())
            raise ValueError(
                f"{', '.join(clashes)} of {self.__name__} is set by the autotuner; do not pass it too"
            )
        return kwargs | config.all_kwargs()

    def _tuning(self, args: Sequence[Any], grid: Any, kwargs: dict[str, Any], *configs: Config) -> Tuning:
        settings = {config: self._settings(config, kwargs) for config in configs or self._prune(args, kwargs)}
        return Tuning(self.__name__, self.fn, args, grid, settings, self._is_foreign)

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        if _native.is_watched() and not warmup and _native.offer_to_graph(self, grid, args, kwargs):
            return None
        named = self._by_name(args, kwargs)
        if len(self.configs) == 1:
            config = self.configs[0]
        elif (known := self.cache.get(key := self._key(named))) and key not in self._untimed:
            config = known
        elif warmup:
            config = self._tuning(args, grid, kwargs).first_that_compiles()
        else:
            with self._choosing():
                launch = self._tune(key, args, grid, kwargs)
            return launch()
        if warmup:
            return self._tuning(args, grid, kwargs, config).compiler(config)()
        return self._pass_on(args, grid, False, self._adopt(config, named, kwargs))

    def warmup(self, *args: Any, grid: Any = (1,), **kwargs: Any) -> list[CompiledKernel]:
        """Compiles every configuration, in parallel, and returns those that could be."""
        return list(self._tuning(args, grid, kwargs).compile_all().values())

    def _adopt(self, config: Config, named: dict[str, Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Readies a real launch, and returns its keyword arguments."""
        self.best_config = config
        settings = self._settings(config, kwargs)
        if config.pre_hook:
            config.pre_hook({**named, **settings})
        return settings

    def _tune(
        self, key: tuple[Any, ...], args: Sequence[Any], grid: Any, kwargs: dict[str, Any]
    ) -> Callable[[], Any]:
        """Returns what is left to do of the caller's launch."""

        def ready(config: Config) -> Callable[[], Any]:
            settings = self._adopt(config, self._by_name(args, kwargs), kwargs)
            return functools.partial(self._pass_on, args, grid, False, settings)

        gpu, streams, arrays = self._locate(args, kwargs)
        if key in self.cache and (gpu == HOST or key not in self._untimed):
            return ready(self.cache[key])
        tuning = self._tuning(args, grid, kwargs)
        self._survey(tuning, gpu, arrays)
        if gpu == HOST or len(tuning.settings) == 1:
            self._settle(key, tuning.first_that_compiles(), gpu)
        elif timings := self._remembered(key, tuning, gpu):
            self._settle_on_fastest(key, timings, gpu)
        elif _native.Gpu.get(gpu).is_capturing(streams[0]):
            message = f"{self.__name__} cannot be tuned while a graph is captured; launch it once before"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            return ready(tuning.first_that_compiles())
        else:
            if key not in self._races:
                began = time.perf_counter()
                compiled = tuning.compile_all()
                try:
                    self._conclude(key, tuning, gpu, self._rehearse(tuning, compiled, gpu, streams, arrays))
                except CannotRestore:
                    self._races[key] = Race(compiled)
                    self.pre_hook(tuning.named(next(iter(compiled))), reset_only=True)
                self.bench_time = time.perf_counter() - began
            if key in self._races:
                return self._launch_in_race(key, tuning, gpu, streams[0], ready)
        self.pre_hook(tuning.named(self.cache[key]), reset_only=True)
        return ready(self.cache[key])

    def _survey(self, tuning: Tuning, gpu: int, arrays: dict[int, _native.Array]) -> None:
        if gpu == HOST and not self._is_foreign and is_checked("configs"):
            survey(tuning, arrays.values(), self.pre_hook, self.post_hook)

    def _locate(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[int, list[int], dict[int, _native.Array]]:
        if self._is_foreign:
            gpu, stream = default_device()
            return gpu, [stream], {}
        return self._kernel._launcher.locate((1,), *args, **self._complete(args, kwargs))

    def _bench(
        self, *args: Any, config: Config, grid: Any, warmup: bool = False, **kwargs: Any
    ) -> list[float]:
        """Times one configuration, for a subclass that makes its own choice. Where nothing may be
        launched, all that compile are level."""
        tuning = self._tuning(args, grid, kwargs, config)
        gpu, streams, arrays = self._locate(args, kwargs)
        try:
            compiled = tuning.compile_all()
        except (CompilationError, OutOfResources):
            return [math.inf] * 3
        if not warmup:
            self._survey(tuning, gpu, arrays)
        if not warmup and gpu != HOST and not _native.Gpu.get(gpu).is_capturing(streams[0]):
            with contextlib.suppress(CannotRestore):
                return self._rehearse(tuning, compiled, gpu, streams, arrays)[config]
        return [1.0] * 3

    def _rehearse(
        self,
        tuning: Tuning,
        compiled: dict[Config, CompiledKernel],
        gpu: int,
        streams: list[int],
        arrays: dict[int, _native.Array],
    ) -> Timings:
        """Times the configurations in launches that are undone."""
        if self._is_foreign:
            raise CannotRestore
        facts = [kernel.metadata for kernel in compiled.values()]
        places = {i for fact in facts for i, is_written in enumerate(fact.written) if is_written}
        writes_elsewhere = any(fact.writes_elsewhere for fact in facts)
        # Only the caller knows what lies behind a bare address or a table of them.
        if not places <= arrays.keys() or (writes_elsewhere and not self.restore_value):
            raise CannotRestore
        written = [arrays[place] for place in places]
        named = tuning.named(next(iter(compiled)))
        exposed = _arrays_in([named.get(name) for name in self.restore_value + self.reset_to_zero])
        has_hooks = self.pre_hook != self._zero or self.post_hook is not _ignore
        if writes_elsewhere or has_hooks or any(c.pre_hook for c in compiled):
            exposed += arrays.values()
        for other in streams[1:]:
            _native.Gpu.get(gpu).synchronize(other)
        with timing(), Rehearsal(gpu, streams[0], list(arrays.values()), written, exposed) as rehearsal:
            trials = {c: Trial(tuning, c, rehearsal, self.pre_hook, self.post_hook) for c in compiled}
            if self.do_bench:
                return tuning.time_with(self.do_bench, trials)
            with Stopwatch(gpu, streams[0], hides_host=True) as stopwatch:
                return tuning.race(stopwatch, trials)

    def _launch_in_race(
        self,
        key: tuple[Any, ...],
        tuning: Tuning,
        gpu: int,
        stream: int,
        ready: Callable[[Config], Callable[[], Any]],
    ) -> Callable[[], Any]:
        """Where a trial could not be undone, each of the caller's launches times one configuration."""
        race = self._races[key]
        config = race.turn
        if config not in tuning.settings:  # Pruning has looked at arguments that are not in the key.
            return ready(tuning.first_that_compiles())
        launch, results = ready(config), []
        try:
            stopwatch = Stopwatch(gpu, stream)
        except DriverError:  # There is no memory with which to clear the cache.
            return launch
        with timing(), stopwatch:
            race.record(config, stopwatch.time(lambda: results.append(launch()), 1))
        if race.turn is None:
            self._conclude(key, tuning, gpu, self._races.pop(key).timings())
        return results.pop

    def _question(self, key: tuple[Any, ...], tuning: Tuning, gpu: int) -> str:
        """What the disk cache keeps timings under."""
        settings = sorted(item for item in os.environ.items() if item[0] in _SETTINGS_THAT_CHANGE_SPEED)
        device = _native.Gpu.get(gpu).name
        return repr(("autotune 2", self._kernel.cache_key, key, list(tuning.settings), device, settings))

    def _remembered(self, key: tuple[Any, ...], tuning: Tuning, gpu: int) -> Timings:
        if not self.cache_results or key in self._races:
            return {}
        answer = json.loads(_native.cache_read(self._question(key, tuning, gpu)) or "[]")
        return {config: times for config, times in zip(tuning.settings, answer, strict=False) if times}

    def _conclude(self, key: tuple[Any, ...], tuning: Tuning, gpu: int, timings: Timings) -> None:
        if self.cache_results:
            answer = [timings.get(config) for config in tuning.settings]
            _native.cache_write(self._question(key, tuning, gpu), json.dumps(answer))
        self._settle_on_fastest(key, timings, gpu)

    def _settle_on_fastest(self, key: tuple[Any, ...], timings: Timings, gpu: int) -> None:
        self.configs_timings = timings
        self._settle(key, min(timings, key=timings.__getitem__), gpu)

    def _settle(self, key: tuple[Any, ...], best: Config, gpu: int) -> None:
        if os.environ.get("DESPINA_PRINT_AUTOTUNING") == "1" or knobs.autotuning.print:
            print(f"despina: {self.__name__} with key {key} takes {best}")
        # Other threads read these with no lock.
        if gpu == HOST:
            self._untimed.add(key)
        self.cache[key] = best
        if gpu != HOST:
            self._untimed.discard(key)

    def _zero(self, named: dict[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            if hasattr(array := named[name], "zero_"):
                array.zero_()
            elif array is not None:
                array[...] = 0

    def prune_configs(self, kwargs: dict[str, Any]) -> list[Config]:
        """For a subclass, which has put the positional arguments in `nargs`."""
        return self._prune(list((self.nargs or {}).values()), kwargs)

    def _prune(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Config]:
        configs = self.configs
        positional = self._by_name(args, {})
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, positional, **kwargs) or ())
            if not configs:
                raise AutotunerError(f"early_config_prune left {self.__name__} with no configuration")
        if model := self.perf_model:
            kept = self.configs_top_k
            if isinstance(kept, float) and kept <= 1:
                kept = max(1, int(len(self.configs) * kept))
            if not isinstance(kept, int):
                raise TypeError(f"top_k must be an integer, or a fraction up to 1.0, not {kept!r}")
            if len(configs) > kept:
                configs = sorted(configs, key=lambda c: model(**positional, **self._settings(c, kwargs)))[
                    :kept
                ]
        return list(dict.fromkeys(configs))


def autotune(
    configs: Iterable[Config] | None,
    key: Iterable[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = True,
) -> Callable[[KernelInterface], Autotuner]:
    """Times `configs` whenever the arguments named in `key`, or the arrays' types, are new.

    The arrays that the kernel writes are put back afterwards. docs/autotuning.md describes the
    other options.
    """
    return lambda fn: Autotuner(
        fn,
        fn.arg_names,
        configs,
        key,
        reset_to_zero,
        restore_value,
        pre_hook,
        post_hook,
        prune_configs_by,
        warmup,
        rep,
        use_cuda_graph,
        do_bench,
        cache_results,
    )


def heuristics(values: Mapping[str, Callable[..., Any]]) -> Callable[[KernelInterface], Heuristics]:
    """Computes parameters at each launch. Each rule takes the arguments so far, by name."""
    return lambda fn: Heuristics(fn, fn.arg_names, values)
