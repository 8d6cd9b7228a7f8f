"""Enough device memory for a program that has only NumPy."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from ._arguments import LEGACY_STREAM, type_name
from ._native import Array, Gpu
from .errors import DriverError


def gpus() -> list[str]:
    """The names of the GPUs, in CUDA's order. Empty if there is no driver; `despina doctor` says why."""
    try:
        return [Gpu.name_of(ordinal) for ordinal in range(Gpu.count())]
    except DriverError:
        return []


class DeviceArray(Array):
    """A contiguous array on a GPU, made by `to_device`. Kernels take it, and so does any library
    that reads `__cuda_array_interface__`. Its work is queued on the default stream."""

    def __init__(self, host: np.ndarray, gpu: int) -> None:
        self.shape, self.dtype, self.size, self.nbytes = host.shape, host.dtype, host.size, host.nbytes
        self._gpu = Gpu.get(gpu)
        self._address = self._gpu.allocate(max(host.nbytes, 1))
        weakref.finalize(self, self._gpu.release, self._address).atexit = False
        super().__init__(self._address, type_name(host.dtype), gpu)
        self.set_extent(host.shape, None, 1, host.itemsize)
        self.set_stream(LEGACY_STREAM)
        self._copy(self._address, host.ctypes.data)
        self.__cuda_array_interface__: dict[str, Any] = {
            "version": 3,
            "shape": host.shape,
            "typestr": host.dtype.str,
            "data": (self._address, False),
            "stream": LEGACY_STREAM,
        }

    def _copy(self, to: int, source: int) -> None:
        self._gpu.copy(to, source, self.nbytes, 0)
        self._gpu.synchronize(0)

    def numpy(self) -> np.ndarray:
        """A copy on the host, once the launches so far have finished."""
        host = np.empty(self.shape, self.dtype)
        self._copy(host.ctypes.data, self._address)
        return host

    def zero_(self) -> None:
        self._gpu.clear(self._address, self.nbytes, 0)

    def __reduce__(self) -> str:
        raise TypeError("a DeviceArray cannot be copied or pickled; use to_device(array.numpy())")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"


def to_device(array: Any, gpu: int = 0) -> DeviceArray:
    """Copies a NumPy array to a GPU. The memory is freed when the result is collected."""
    return DeviceArray(np.asarray(array, order="C"), gpu)
