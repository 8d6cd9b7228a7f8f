"""Times work on a GPU with the driver's events."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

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
