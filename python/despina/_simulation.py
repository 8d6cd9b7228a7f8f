"""The settings of launches that run on the simulator."""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
from collections.abc import Iterator
from typing import Any

from ._arguments import as_array
from ._native import Array

_reachable: contextvars.ContextVar[tuple[tuple[str, Any], ...]] = contextvars.ContextVar(
    "reachable", default=()
)
_check_races: contextvars.ContextVar[bool | None] = contextvars.ContextVar("check_races", default=None)
_announced = False


@contextlib.contextmanager
def simulation(*reachable: Any, check_races: bool | None = None) -> Iterator[None]:
    """Sets up the simulated launches that this thread makes inside a `with` block.

    `reachable` are arrays that kernels may touch although they are not arguments, such as those in
    a table of pointers. `check_races=False` turns off the race checker, which is the slow part.
    """
    known = _reachable.get()
    added = tuple((f"reachable[{i}]", array) for i, array in enumerate(reachable, len(known)))
    arrays = _reachable.set(known + added)
    races = _check_races.set(_check_races.get() if check_races is None else check_races)
    try:
        yield
    finally:
        _check_races.reset(races)
        _reachable.reset(arrays)


def begin_launch(arch: str) -> tuple[list[tuple[str, Array]], bool]:
    """The reachable arrays, and whether to check for races."""
    global _announced
    if not _announced:
        _announced = True
        print(f"despina: no array is on a GPU, so kernels run on the {arch} simulator", file=sys.stderr)
    check_races = _check_races.get()
    if check_races is None:
        check_races = os.environ.get("DESPINA_CHECK_RACES", "").strip() != "0"
    return [(name, as_array(array)) for name, array in _reachable.get()], check_races


def write(text: str) -> None:
    """Shows what a kernel printed."""
    print(text, end="")
