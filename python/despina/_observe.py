"""A record of the launches that a piece of code makes."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from . import _native
from ._explain import Subject
from .compiler import CompiledKernel
from .runtime.jit import JITFunction


@dataclasses.dataclass(frozen=True)
class Launch:
    function: JITFunction
    kernel: CompiledKernel
    grid: tuple[int, int, int]
    arguments: dict[str, Any]
    counters: list[_native.LineCounters] | None  # By source line; only the simulator counts.

    def _subject(self) -> Subject:
        from ._counting import count

        return self.kernel._subject(count(self)["lines"])

    def explain(self) -> str:
        """As the kernel's `explain`, but the page has this launch's counts too."""
        return self._subject().explain()


_listeners: dict[object, Callable[[Launch], object]] = {}


def _record(
    function: JITFunction,
    kernel: CompiledKernel,
    grid: list[int],
    arguments: dict[str, Any],
    counters: list[_native.LineCounters] | None,
) -> None:
    launch = Launch(function, kernel, (grid[0], grid[1], grid[2]), arguments, counters)
    for listener in list(_listeners.values()):
        listener(launch)


@contextlib.contextmanager
def tell_of_launches(listener: Callable[[Launch], object]) -> Iterator[None]:
    token = object()
    _listeners[token] = listener
    _native.set_observer(_record)
    try:
        yield
    finally:
        del _listeners[token]
        if not _listeners:
            _native.set_observer(None)


@contextlib.contextmanager
def observe_launches() -> Iterator[list[Launch]]:
    """Gives a list that gains an entry for each launch, from any thread, until the block ends."""
    launches: list[Launch] = []
    with tell_of_launches(launches.append):
        yield launches
