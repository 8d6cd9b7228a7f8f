"""The launches between two calls to PyTorch, which after their first time are one native call."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
import statistics
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .. import _native
from .._progress import show_progress
from ..errors import CompilationError, OutOfResources
from ._memory import allocator, pack

_MOST_RECORDINGS = 256
# In words of a thread's local memory. A sine needs some of its own, and the rest were measured on an H100.
_HARMLESS_SPILLS, _SPILLS_THAT_DOUBLE = 60, 70


def dtype_of(temporary: _native.Temporary) -> torch.dtype:
    return torch.bool if temporary.type == "tl.int1" else getattr(torch, temporary.type.removeprefix("tl."))


def options_of(step: _native.Step) -> dict[str, Any]:
    """Those that are not the defaults."""
    options = {
        "num_warps": step.warps != 4 and step.warps,
        "debug": step.asserts,
        "launch_pdl": step.starts_early,
    }
    return {name: value for name, value in options.items() if value}


@functools.lru_cache(maxsize=4096)
def _expression(text: str) -> types.CodeType:
    return compile(text, "<size>", "eval")


def microseconds_of(launch: Callable[[], object], count: int = 4) -> float:
    """In a stream of its like, so that neither the host nor a cold cache counts."""
    launch()
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            for _ in range(count):
                launch()
        finally:
            graph.capture_end()
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
        for mark in marks:
            graph.replay()
            mark.record()
    stream.synchronize()
    return statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(marks)) * 1e3 / count


@dataclasses.dataclass(frozen=True)
class Way:
    """One way to make a launch."""

    step: _native.Step
    kernel: Any

    def run(self, values: Mapping[str, Any], warmup: bool = False) -> Any:
        arguments = (values[name] for name in self.step.buffers + self.step.symbols)
        grid = eval(_expression(self.step.grid), {}, values)
        return self.kernel.run(*arguments, grid=(grid,), warmup=warmup, **options_of(self.step))

    def likely_microseconds(self, values: Mapping[str, Any]) -> float:
        """The prediction, mended by what only the assembler knows: whether the registers sufficed."""
        spills = self.run(values, warmup=True).metadata.spill_bytes // 4
        return self.step.microseconds * (1 + max(0, spills - _HARMLESS_SPILLS) / _SPILLS_THAT_DOUBLE)


class Launches:
    """It is called with the values of the symbols, and a tensor for each of `buffers`.

    The temporaries in `private` share one allocation. `rivals` gives other ways to make the launch at
    some position, and these are all timed if it `tunes`.
    """

    def __init__(
        self,
        ways: Sequence[Way],
        rivals: Callable[[int], list[Way]],
        private: Mapping[str, _native.Temporary],
        device: torch.device,
        tunes: bool,
    ) -> None:
        self.ways, self._rivals, self._private, self._device = list(ways), rivals, private, device
        self._uses: dict[str, list[int]] = {}
        for number, way in enumerate(ways):
            for buffer in way.step.buffers:
                self._uses.setdefault(buffer, []).append(number)
        self.buffers = [buffer for buffer in self._uses if buffer not in private]
        self._tunes = tunes and device.type == "cuda"
        self._is_settled = False
        self._allocate = allocator(device)
        self._recordings: dict[tuple[int, ...], tuple[_native.Replay, tuple[int]]] = {}

    def __call__(self, symbols: tuple[int, ...], *tensors: torch.Tensor) -> None:
        if recording := self._recordings.get(symbols):
            replay, size = recording
            if replay.run((*tensors, self._allocate(size, (1,), torch.uint8)) if size[0] else tensors):
                return
        self._record(symbols, tensors)

    def _record(self, symbols: tuple[int, ...], tensors: tuple[torch.Tensor, ...]) -> None:
        values: dict[str, Any] = {f"s{i}": value for i, value in enumerate(symbols)}
        own = [self._private[buffer] for buffer in self._uses if buffer in self._private]
        sizes = [eval(_expression(piece.size), {}, values) * dtype_of(piece).itemsize for piece in own]
        uses = [self._uses[piece.buffer] for piece in own]
        offsets, total = pack([(size, at[0], at[-1]) for size, at in zip(sizes, uses, strict=True)])
        arena = self._allocate((total,), (1,), torch.uint8)
        values.update(zip(self.buffers, tensors, strict=True))
        for piece, offset, size in zip(own, offsets, sizes, strict=True):
            values[piece.buffer] = arena[offset : offset + size].view(dtype_of(piece))

        if not self._is_settled:
            if self._tunes and not torch.cuda.is_current_stream_capturing():
                self._tune(values)
            else:
                self.ways = [self._avoid_spills(number, values) for number in range(len(self.ways))]
            self._is_settled = True
        positions = {buffer: i for i, buffer in enumerate(self.buffers)}
        places = [[positions.get(buffer, len(tensors)) for buffer in way.step.buffers] for way in self.ways]
        arrays = (*tensors, arena) if total else tensors
        replay = _native.Replay(lambda: [way.run(values) for way in self.ways], arrays, places)
        if len(self._recordings) == _MOST_RECORDINGS:
            self._recordings.clear()
        self._recordings[symbols] = replay, (total,)

    def _avoid_spills(self, number: int, values: Mapping[str, Any]) -> Way:
        best = self.ways[number]
        least = best.likely_microseconds(values)
        if least > best.step.microseconds:
            for rival in self._rivals(number):
                with contextlib.suppress(CompilationError, OutOfResources):
                    if (
                        rival.step.microseconds < least
                        and (time := rival.likely_microseconds(values)) < least
                    ):
                        best, least = rival, time
        return best

    def _tune(self, given: Mapping[str, Any]) -> None:
        """Keeps the fastest way to make each launch. All work is done on copies of the tensors."""
        values = {
            name: x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
            if name in self.buffers
            else x
            for name, x in given.items()
        }
        gpu = torch.cuda.get_device_name(self._device)
        for number, usual in enumerate(self.ways):
            ways = [usual, *self._rivals(number)]
            key = repr(
                ["fastest way", gpu, [(way.kernel.src, way.step.grid, way.step.warps) for way in ways]]
            )
            if (choice := _native.cache_read(key)) is None:
                times = [math.inf] * len(ways)
                for i, way in enumerate(ways):
                    show_progress(
                        f"tuning launch {number + 1} of {len(self.ways)}, way {i + 1} of {len(ways)}"
                    )
                    with (
                        contextlib.suppress(CompilationError, OutOfResources),
                        torch.cuda.device(self._device),
                    ):
                        times[i] = microseconds_of(functools.partial(way.run, values))
                _native.cache_write(key, choice := str(times.index(min(times))))
            self.ways[number] = ways[int(choice)]
            self.ways[number].run(values)
        show_progress("")
