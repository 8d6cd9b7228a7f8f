"""The settings of launches that run on the simulator."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import linecache
import os
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._arguments import HOST, as_array
from ._progress import show_progress
from ._simulated_gpu import is_simulating

if TYPE_CHECKING:
    from .compiler import CompiledKernel

_CHECKED_BY_DEFAULT = {"races": True, "unwritten": True, "finite": False, "configs": False}

_reachable: contextvars.ContextVar[tuple[Any, ...]] = contextvars.ContextVar("reachable", default=())
_checks: contextvars.ContextVar[Mapping[str, bool]] = contextvars.ContextVar("checks")
_exposed: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_has_unwritten = False
_announced = False


@contextlib.contextmanager
def simulation(
    *reachable: Any,
    check_races: bool | None = None,
    check_unwritten: bool | None = None,
    check_finite: bool | None = None,
    check_configs: bool | None = None,
) -> Iterator[None]:
    """Sets up the simulated launches that this thread makes inside a `with` block.

    `reachable` are arrays that kernels may touch although they are not arguments, such as those in
    a table of pointers. docs/debugging.md describes the checks. That for races is the slow one.
    """
    given = {
        "races": check_races,
        "unwritten": check_unwritten,
        "finite": check_finite,
        "configs": check_configs,
    }
    arrays = _reachable.set(_reachable.get() + reachable)
    checks = _checks.set(
        {**_checks.get({}), **{name: bool(on) for name, on in given.items() if on is not None}}
    )
    try:
        yield
    finally:
        _checks.reset(checks)
        _reachable.reset(arrays)


def is_checked(name: str) -> bool:
    variable = os.environ.get(f"DESPINA_CHECK_{name.upper()}", "").strip()
    return _checks.get({}).get(name, variable != "0" if variable else _CHECKED_BY_DEFAULT[name])


def bytes_at(begin: int, end: int) -> np.ndarray:
    """A view of some of the host's memory."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * (end - begin)).from_address(begin))


def leave_unwritten(tensor: Any) -> None:
    """Fills a new host tensor with what the simulator knows as memory that nothing has written."""
    global _has_unwritten
    if not is_checked("unwritten") or tensor.layout != sys.modules["torch"].strided:
        return
    _has_unwritten = True
    storage = tensor.untyped_storage()
    if size := storage.nbytes():
        memory, word = (
            bytes_at(storage.data_ptr(), storage.data_ptr() + size),
            np.uint32(_native.unwritten_word),
        )
        memory[: size - size % 4].view(np.uint32).fill(word)
        memory[size - size % 4 :] = list(word.tobytes()[: size % 4])


def note_exposed(storage: Any) -> None:
    """The program has taken the address of this PyTorch storage, perhaps for a table of pointers."""
    _exposed[id(storage)] = storage


def _as_bytes(storage: Any) -> _native.Array:
    array = _native.Array(storage.data_ptr(), "u8", HOST)
    array.set_extent([storage.nbytes()], None, 1, 1)
    return array


def reachable_arrays(kernel: CompiledKernel) -> list[tuple[str, _native.Array]]:
    arrays = [(f"reachable[{i}]", as_array(array)) for i, array in enumerate(_reachable.get())]
    if _exposed and "tile.pointer_cast" in kernel.asm["tile"]:
        arrays += [
            (f"the storage at {each.data_ptr():#x}", _as_bytes(each)) for each in list(_exposed.values())
        ]
    return arrays


class SimulatedLaunch:
    """What the native code reads before a simulated launch, and calls during it."""

    def __init__(self, kernel: CompiledKernel) -> None:
        global _announced
        if not _announced:
            _announced = True
            arch = kernel.metadata.arch
            reason = "" if is_simulating() else "no array is on a GPU, so "
            print(f"despina: {reason}kernels run on the {arch} simulator", file=sys.stderr)
        self._name, self._shows_progress = kernel.name, False
        self._storages = list(_exposed.values())  # Another thread may drop one.
        self.reachable = reachable_arrays(kernel)
        self.check_races, self.check_finite = is_checked("races"), is_checked("finite")
        self.check_unwritten = _has_unwritten and is_checked("unwritten")

    def write(self, text: str) -> None:
        self.clear_progress()
        print(text, end="")

    def source_line(self, file: str, number: int) -> bytes:
        return linecache.getline(file, number).strip().encode(errors="replace")

    def show_progress(self, share: float) -> None:
        self._shows_progress = True
        show_progress(f"simulating {self._name}: {share:.0%}")

    def clear_progress(self) -> None:
        if self._shows_progress:
            self._shows_progress = False
            show_progress("")
