"""Triton's settings, under its names. Each is a view of an environment variable, or a hook.

docs/pytorch.md says which have an effect. The others can be set and read back.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from . import _native

__all__ = ["HookChain", "amd", "autotuning", "cache", "compilation", "language", "nvidia", "runtime"]


class _Variable:
    def __init__(self, name: str, default: Any = None) -> None:
        self.name, self._default = name, default

    def __get__(self, *_: object) -> Any:
        text = os.environ.get(self.name, "").strip()
        if text and isinstance(self._default, bool):
            return text.lower() in ("1", "true", "on", "yes", "y")
        return text or self._default

    def __set__(self, _: object, value: Any) -> None:
        if value is None:
            os.environ.pop(self.name, None)
        else:
            os.environ[self.name] = str(int(value) if isinstance(value, bool) else value)

    def __delete__(self, group: object) -> None:
        self.__set__(group, None)


class HookChain:
    """Functions that are called one after another."""

    def __init__(self, reversed: bool = False) -> None:
        self.calls: list[Callable[..., object]] = []
        self.reversed = reversed

    def add(self, hook: Callable[..., object]) -> None:
        if hook not in self.calls:
            self.calls.append(hook)
        runtime._connect()

    def remove(self, hook: Callable[..., object]) -> None:
        self.calls = [each for each in self.calls if each != hook]
        runtime._connect()

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for hook in self.calls[:: -1 if self.reversed else 1]:
            hook(*args, **kwargs)


class _Group:
    def __getattr__(self, name: str) -> None:
        """A knob for a part of Triton that Despina lacks is unset."""
        if name.startswith("_"):
            raise AttributeError(name)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Undoes, at the end of the block, what was set in this group."""
        names = [knob.name for knob in vars(type(self)).values() if isinstance(knob, _Variable)]
        variables, plain = {name: os.environ.get(name) for name in names}, dict(vars(self))
        try:
            yield
        finally:
            for name, text in variables.items():
                _Variable(name).__set__(self, text)
            self.__dict__ = plain
            runtime._connect()


class _Language(_Group):
    fp32_default = _Variable("TRITON_F32_DEFAULT")
    default_fp_fusion = _Variable("TRITON_DEFAULT_FP_FUSION", True)
    force_disable_fp_fusion = _Variable("TRITON_FORCE_DISABLE_FP_FUSION", False)


class _Compilation(_Group):
    always_compile = _Variable("TRITON_ALWAYS_COMPILE", False)


class _Autotuning(_Group):
    print = _Variable("TRITON_PRINT_AUTOTUNING", False)


class _Cache(_Group):
    dir = _Variable("TRITON_CACHE_DIR", os.path.expanduser("~/.triton/cache"))


class _LaunchFacts(dict[str, Any]):
    """What a launch hook is given. In Triton, `get()` works it out."""

    def get(self, *key: Any) -> Any:
        return super().get(*key) if key else self


class _Runtime(_Group):
    debug = _Variable("TRITON_DEBUG", False)

    def __init__(self) -> None:
        self.launch_enter_hook: Any = HookChain()
        self.launch_exit_hook: Any = HookChain(reversed=True)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        self._connect()

    def _connect(self) -> None:
        """A launch pays for hooks only while there are some."""
        hooks = (self.launch_enter_hook, self.launch_exit_hook)
        _native.set_launch_hook(self._announce if any(getattr(h, "calls", h) for h in hooks) else None)

    def _announce(
        self, is_done: bool, function: Any, kernel: Any, grid: Any, stream: int, named: Any
    ) -> None:
        facts = _LaunchFacts(name=kernel.name, function=kernel.function, stream=stream)
        if function.launch_metadata:
            facts.update(function.launch_metadata(tuple(grid), kernel.metadata, named))
        if hook := self.launch_exit_hook if is_done else self.launch_enter_hook:
            hook(facts)


amd, nvidia = _Group(), _Group()
autotuning = _Autotuning()
cache = _Cache()
compilation = _Compilation()
language = _Language()
runtime = _Runtime()
