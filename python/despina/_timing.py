"""Times work on a GPU with the driver's events, and keeps copies of its memory meanwhile."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ._arguments import torch_on_gpu
from ._native import Event, Gpu
from .errors import DriverError

_L2_CACHE_SIZE = 38  # A CUdevice_attribute.
_CLEARING_SECONDS = 50e-6  # The least that it takes: 256 MB at 5 TB/s.


@contextlib.contextmanager
def device_memory(ordinal: int, stream: int, size: int) -> Iterator[int]:
    """Gives an address. PyTorch may hold all free memory in reserve, so it is asked if it is in use."""
    gpu = Gpu.get(ordinal)
    if torch := torch_on_gpu():
        try:
            address = torch.cuda.caching_allocator_alloc(size, ordinal, stream)
        except torch.cuda.OutOfMemoryError as error:
            raise DriverError(str(error)) from None
        release = torch.cuda.caching_allocator_delete
    else:
        address, release = gpu.allocate(size), gpu.release
    try:
        yield address
    finally:
        release(address)


class Stopwatch(contextlib.ExitStack):
    """Times calls with a cold L2 cache, inside a `with` block.

    The host queues a call while the GPU clears the cache. If it takes longer, the GPU's wait counts
    as the call's time, unless `hides_host` asks for the clearing to be drawn out to match.
    """

    def __init__(self, ordinal: int, stream: int, hides_host: bool = False) -> None:
        super().__init__()
        self._gpu, self._stream = Gpu.get(ordinal), stream
        self._size = max(256 << 20, 2 * self._gpu.attribute(_L2_CACHE_SIZE))
        self._hides_host = hides_host
        self._address = self.enter_context(device_memory(ordinal, stream, self._size))

    def time(
        self,
        call: Callable[[], object],
        count: int,
        before: Callable[[], object] = lambda: None,
        after: Callable[[], object] = lambda: None,
    ) -> list[float]:
        """The milliseconds that each of `count` calls takes on the GPU."""
        marks, host_seconds = [], 0.0
        for _ in range(count):
            before()
            for _ in range(1 + min(int(host_seconds / _CLEARING_SECONDS), 16)):
                self._gpu.clear(self._address, self._size, self._stream)
            began = time.perf_counter()
            start = Event(self._gpu, self._stream)
            call()
            marks.append((start, Event(self._gpu, self._stream)))
            host_seconds = self._hides_host * (time.perf_counter() - began)
            after()
        return [stop.milliseconds_since(start) for start, stop in marks]


class Snapshot(contextlib.ExitStack):
    """A copy of some ranges of device memory, which are put back when its `with` block ends."""

    def __init__(self, ordinal: int, stream: int, ranges: Sequence[tuple[int, int]]) -> None:
        super().__init__()
        self._gpu, self._stream = Gpu.get(ordinal), stream
        self._on_device: list[tuple[int, int, int]] = []
        self._on_host: list[np.ndarray] = []
        with contextlib.ExitStack() as undo:
            for begin, end in ranges:
                size = end - begin
                try:
                    copy = undo.enter_context(device_memory(ordinal, stream, size))
                    self._on_device.append((begin, copy, size))
                except DriverError:
                    self._on_host.append(np.empty(size, np.uint8))
                    copy = self._on_host[-1].ctypes.data
                self._gpu.copy(copy, begin, size, stream)
                undo.callback(self._gpu.synchronize, stream)
                undo.callback(self._gpu.copy, begin, copy, size, stream)
            self.enter_context(undo.pop_all())

    def restore(self) -> None:
        """Puts back now the ranges that are quick to: those whose copies fitted on the GPU."""
        for begin, copy, size in self._on_device:
            self._gpu.copy(begin, copy, size, self._stream)
