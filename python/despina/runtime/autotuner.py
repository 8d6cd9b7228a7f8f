"""`@autotune`, which picks the fastest of several configurations, and `@heuristics`."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .. import testing
from ..compiler import CompiledKernel
from ..errors import AutotunerError
from ._tuning import Tuning
from .jit import JITFunction, KernelInterface

__all__ = ["Autotuner", "Config", "Heuristics", "autotune", "heuristics"]

_spell = functools.cache(str)


class Config:
    """Values for some of a kernel's parameters, with launch options.

    `pre_hook` is called with the arguments by name before each launch that uses this configuration.
    """

    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int | None = 4,
        num_stages: int | None = 3,
        num_ctas: int | None = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[dict[str, Any]], object] | None = None,
        ir_override: None = None,
    ) -> None:
        if ir_override is not None:
            raise ValueError("ir_override names a file of Triton's IR, which Despina cannot read")
        self.kwargs = kwargs
        self.num_warps = num_warps
        self.num_stages = num_stages
        self.num_ctas = num_ctas
        self.maxnreg = maxnreg
        self.ir_override = None
        self.pre_hook = pre_hook

    def all_kwargs(self) -> dict[str, Any]:
        merged = {**self.kwargs}
        if self.num_warps is not None:
            merged["num_warps"] = self.num_warps
        if self.num_ctas is not None:
            merged["num_ctas"] = self.num_ctas
        if self.num_stages is not None:
            merged["num_stages"] = self.num_stages
        if self.maxnreg is not None:
            merged["maxnreg"] = self.maxnreg
        return merged

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())

    def __repr__(self) -> str:
        return f"Config({self})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and (self.all_kwargs(), self.pre_hook) == (
            other.all_kwargs(),
            other.pre_hook,
        )

    def __hash__(self) -> int:
        return hash(frozenset(item for item in self.all_kwargs().items() if isinstance(item[1], int)))


class _Wrapper(KernelInterface):
    """A kernel that supplies some of another's arguments."""

    def __init__(self, fn: Any, arg_names: Sequence[str]) -> None:
        self.fn = fn
        self.arg_names = list(arg_names)
        while not isinstance(fn, JITFunction):
            fn = fn.fn
        self._kernel: JITFunction = fn
        self.base_fn = fn.fn
        self.__name__ = fn.__name__

    def _by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return dict(zip(self.arg_names, args, strict=False), **kwargs)

    def _pass_on(self, args: Sequence[Any], grid: Any, warmup: bool, kwargs: dict[str, Any]) -> Any:
        if warmup or self.fn is not self._kernel:
            return self.fn.run(*args, grid=grid, warmup=warmup, **kwargs)
        return self._kernel._launch(grid, *args, **kwargs)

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
        self.pre_hook = pre_hook
        self.post_hook = post_hook
        self.user_defined_pre_hook = pre_hook is not None
        self.user_defined_post_hook = post_hook is not None
        # Libraries that subclass Triton's autotuner read these.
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
        self._choosing = threading.RLock()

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

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        named = self._by_name(args, kwargs)
        if len(self.configs) == 1:
            config = self.configs[0]
        elif (known := self.cache.get(key := self._key(named))) and key not in self._untimed:
            config = known
        elif warmup:
            config = Tuning(self, args, grid, kwargs).first_that_compiles()
        else:
            with self._choosing:
                config = Tuning(self, args, grid, kwargs).choose(key)
        self.best_config = config
        settings = self._settings(config, kwargs)
        if config.pre_hook:
            config.pre_hook({**named, **settings})
        return self._pass_on(args, grid, warmup, settings)

    def warmup(self, *args: Any, grid: Any = (1,), **kwargs: Any) -> list[CompiledKernel]:
        """Compiles every configuration, in parallel, and returns those that could be."""
        return list(Tuning(self, args, grid, kwargs).compile_all().values())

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
