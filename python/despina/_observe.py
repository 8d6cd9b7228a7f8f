"""A record of the launches that a piece of code makes."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from . import _native
from .compiler import CompiledKernel
from .runtime.jit import JITFunction


@dataclasses.dataclass(frozen=True)
class Launch:
    function: JITFunction
    kernel: CompiledKernel
    grid: tuple[int, int, int]
    arguments: dict[str, Any]
    counters: list[_native.LineCounters] | None  # By source line; only the simulator counts.


_records: dict[object, list[Launch]] = {}


def _record(
    function: JITFunction,
    kernel: CompiledKernel,
    grid: list[int],
    arguments: dict[str, Any],
    counters: list[_native.LineCounters] | None,
) -> None:
    launch = Launch(function, kernel, (grid[0], grid[1], grid[2]), arguments, counters)
    for record in list(_records.values()):
        record.append(launch)


@contextlib.contextmanager
def observe_launches() -> Iterator[list[Launch]]:
    """Gives a list that gains an entry for each launch, from any thread, until the block ends."""
    token = object()
    _records[token] = []
    _native.set_observer(_record)
    try:
        yield _records[token]
    finally:
        del _records[token]
        if not _records:
            _native.set_observer(None)
