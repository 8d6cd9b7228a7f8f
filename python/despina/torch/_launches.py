"""The launches between two calls to PyTorch, which after their first time are one native call."""

from __future__ import annotations

import functools
import itertools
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


class Launches:
    """It is called with the values of the symbols, and a tensor for each of `buffers`.

    The temporaries in `private` share one allocation.
    """

    def __init__(
        self,
        steps: Sequence[_native.Step],
        kernels: Mapping[str, Any],
        private: Mapping[str, _native.Temporary],
        device: torch.device,
    ) -> None:
        self.steps, self._kernels, self._private, self._device = list(steps), kernels, private, device
        self._uses: dict[str, list[int]] = {}
        for number, step in enumerate(steps):
            for buffer in step.buffers:
                self._uses.setdefault(buffer, []).append(number)
        self.buffers = [buffer for buffer in self._uses if buffer not in private]
        self._is_tuned = not any(step.rivals for step in steps)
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

        if not self._is_tuned and not torch.cuda.is_current_stream_capturing():
            self._tune(values)
        positions = {buffer: i for i, buffer in enumerate(self.buffers)}
        places = [[positions.get(buffer, len(tensors)) for buffer in step.buffers] for step in self.steps]
        replay = _native.Replay(
            lambda: [self._launch(step, values) for step in self.steps],
            (*tensors, arena) if total else tensors,
            places,
        )
        if len(self._recordings) == _MOST_RECORDINGS:
            self._recordings.clear()
        self._recordings[symbols] = replay, (total,)

    def _launch(self, step: _native.Step, values: Mapping[str, Any]) -> object:
        grid = eval(_expression(step.grid), {}, values)
        return self._kernels[step.kernel][(grid,)](
            *(values[name] for name in step.buffers + step.symbols), **options_of(step)
        )

    def _tune(self, given: Mapping[str, Any]) -> None:
        """Keeps the fastest way to make each launch. All work is done on copies of the tensors."""
        values = {
            name: x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
            if name in self.buffers
            else x
            for name, x in given.items()
        }
        gpu = torch.cuda.get_device_name(self._device)
        for number, step in enumerate(self.steps):
            entrants = [step, *step.rivals]
            key = repr(
                ["fastest rival", gpu, [(self._kernels[e.kernel].src, e.grid, e.warps) for e in entrants]]
            )
            if (choice := _native.cache_read(key)) is None:
                times: list[float] = []
                for entrant in entrants:
                    show_progress(
                        f"tuning launch {number + 1} of {len(self.steps)}, way {len(times) + 1} of {len(entrants)}"
                    )
                    try:
                        with torch.cuda.device(self._device):
                            times.append(microseconds_of(functools.partial(self._launch, entrant, values)))
                    except (CompilationError, OutOfResources):
                        times.append(float("inf"))
                _native.cache_write(key, choice := str(times.index(min(times))))
            self.steps[number] = entrants[int(choice)]
            self._launch(self.steps[number], values)
        self._is_tuned = True
        show_progress("")
