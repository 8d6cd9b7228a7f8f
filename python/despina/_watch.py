"""`despina.watch`: the values that a kernel's variables take, as NumPy arrays.

A watched launch runs a twin of its kernel, in which `_record` follows each assignment. That appends
the value to a log on the launch's own device, which is read when the launch has ended. The log is
64-bit words: how many have been claimed, and then for each value its site, its program and its bytes.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from . import language as tl
from ._arguments import HOST, TYPE_NAMES
from ._simulation import simulation
from .compiler import CompiledKernel
from .runtime.jit import JITFunction, jit

_HEADER_WORDS = tl.constexpr(4)
_NUMPY_TYPES = {ours: numpy for numpy, ours in TYPE_NAMES.items() if numpy in np.sctypeDict}


class Origin(NamedTuple):
    """Where a watched value was assigned."""

    file: str
    line: int
    program: tuple[int, int, int]


class Seen(dict[str, list[np.ndarray]]):
    """Each name's values. `origins` has the same keys, and says where each value is from."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__({name: [] for name in names})
        self.origins: dict[str, list[Origin]] = {name: [] for name in names}


class _Site(NamedTuple):
    name: str
    file: str
    line: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def words(self) -> int:
        return _HEADER_WORDS.value - (-math.prod(self.shape) * self.dtype.itemsize // 8)


_sites: list[_Site] = []


def _enroll(name: str, file: str, line: int, dtype: Any, shape: tuple[int, ...]) -> tuple[int, int]:
    site = _Site(name, file, line, np.dtype(_NUMPY_TYPES[dtype.__despina_type__]), shape)
    if site not in _sites:
        _sites.append(site)
    return _sites.index(site), site.words


@jit
def _record(state: Any, name: str, file: str, line: int, given: Any) -> None:
    log, capacity, program = state
    value = given
    if value.dtype.is_ptr():
        value = value.to(tl.uint64)
    elif value.dtype.is_bf16() or value.dtype.is_fp8():  # NumPy has none of these.
        value = value.to(tl.float32)
    site, words = _enroll(name, file, line, value.dtype, value.shape)
    is_wanted = True
    for axis in tl.static_range(len(program)):
        is_wanted &= tl.program_id(axis) == program[axis]
    if is_wanted:
        start = tl.atomic_add(log, words, sem="relaxed")
        if start + words <= capacity:
            entry = log + 1 + start
            tl.store(entry, site + 1)
            for axis in tl.static_range(3):
                tl.store(entry + 1 + axis, tl.program_id(axis))
            at = 0
            for extent in value.shape:
                at = tl.expand_dims(at, -1) * extent + tl.arange(0, extent)
            tl.store((entry + _HEADER_WORDS).to(tl.pointer_type(value.dtype)) + at, value)


@dataclasses.dataclass
class _Watch:
    seen: Seen
    program: tuple[int, ...]
    room: int  # In words.
    is_full: bool = False

    def launch(self, kernel: JITFunction, grid: Any, *args: Any, **kwargs: Any) -> CompiledKernel:
        gpu, streams, _ = kernel._launcher.locate(grid, *args, **kwargs)
        # A watched tile may hold unwritten padding, which the log would then seem to depend on.
        with self._log(gpu, streams[0]) as log, simulation(check_unwritten=False):
            watcher = _record, tuple(self.seen), (log, self.room, self.program)
            return kernel._watched_launcher.launch_unwatched(grid, *args, **kwargs, despina_watcher=watcher)

    @contextlib.contextmanager
    def _log(self, device: int, stream: int) -> Iterator[Any]:
        words = np.zeros(1 + self.room, np.int64)
        if device == HOST:
            try:
                yield words
            finally:  # What led up to a fault is of the most use.
                self._read(words)
            return
        gpu = _native.Gpu.get(device)
        log = _native.Array(gpu.allocate(words.nbytes), "i64", device)
        try:
            log.set_extent(words.shape, None, 1, 8)
            gpu.clear(log.address, words.nbytes, stream)
            yield log
            for _ in range(2):  # The count, and then that many words.
                gpu.copy(words.ctypes.data, log.address, 8 + 8 * min(int(words[0]), self.room), stream)
                gpu.synchronize(stream)
            self._read(words)
        finally:
            gpu.release(log.address)

    def _read(self, words: np.ndarray) -> None:
        self.is_full |= bool(words[0] > self.room)
        entries, rest = [], words[1:]
        while len(rest) and rest[0]:
            site, program = _sites[rest[0] - 1], tuple(rest[1 : _HEADER_WORDS.value].tolist())
            value = rest[_HEADER_WORDS.value : site.words].view(site.dtype)[: math.prod(site.shape)]
            entries.append((program, site, value.reshape(site.shape).copy()))
            rest = rest[site.words :]
        self.room = 0 if self.is_full else len(rest)
        for program, site, value in sorted(entries, key=lambda entry: entry[0][::-1]):
            self.seen[site.name].append(value)
            self.seen.origins[site.name].append(Origin(site.file, site.line, program))


_only_watch = threading.Lock()


@contextlib.contextmanager
def watch(*names: str, program: int | Sequence[int] | None = None, megabytes: float = 64) -> Iterator[Seen]:
    """Gives each name a list of the values that kernels launched in the `with` block assign to it.

    They are in order of launch, then of program, then of assignment. `program` is one program's
    ids, where an axis that is left out is 0. At most `megabytes` are kept.
    """
    if not names or not all(isinstance(name, str) and name.isidentifier() for name in names):
        raise TypeError(f'watch takes the names of variables, as in watch("acc"), but was given {names}')
    ids = () if program is None else tuple(np.atleast_1d(program).tolist())
    if program is not None:
        if not 1 <= len(ids) <= 3 or not all(type(each) is int and 0 <= each < 2**31 for each in ids):
            raise ValueError(f"program is {program!r}, but must be one, two or three program ids")
        ids = (*ids, 0, 0)[:3]
    if not 0 < megabytes <= 8192:
        raise ValueError(f"megabytes is {megabytes!r}, but must be above 0 and at most 8192")
    if not _only_watch.acquire(blocking=False):
        raise RuntimeError("another watch is in progress; give all the names to one")
    current = _Watch(Seen(names), ids, int(megabytes * 2**17))
    _native.set_watcher(current.launch)
    try:
        yield current.seen
    finally:
        _native.set_watcher(None)
        _only_watch.release()
    if current.is_full:
        advice = "name one `program`, or raise `megabytes`"
        warnings.warn(f"watch kept only {megabytes} MB of the values; {advice}", stacklevel=3)
    elif missed := [name for name in names if not current.seen[name]]:
        who = f"program {ids}" if ids else "any program"
        warnings.warn(f"watch saw no tile or number assigned to {', '.join(missed)} by {who}", stacklevel=3)
