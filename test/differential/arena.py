"""The memory of one launch: every allocation in one block, after pages that nothing touches.

A large array starts among those pages and ends in the block, so it costs no more than a small one.
"""

import mmap
import types

import numpy as np

import despina
import despina.language as tl
from despina import _native

GAP = 256  # The bytes before and after each allocation, which must not change.
MAP_NORESERVE = 0x4000


def lay_out(expected):
    """The block's bytes, and where each allocation starts. Large arrays are first, to span no small one."""
    large = {argument.allocation.name for argument in expected.arguments.values() if argument.start < 0}
    places, pieces = {}, [np.full(GAP, 0x7B, np.uint8)]
    for allocation in sorted(expected.allocations.values(), key=lambda each: each.name not in large):
        places[allocation.name] = sum(map(len, pieces))
        pieces.append(allocation.dtype.encode(allocation.initial).view(np.uint8))
        pieces.append(np.full(GAP + -len(pieces[-1]) % GAP, 0x7B, np.uint8))
    return np.concatenate(pieces), places


class Arena:
    def __init__(self, block, expected, on_gpu):
        skipped = (-each.start * each.allocation.dtype.itemsize for each in expected.arguments.values())
        self.lead = -(-max([0, *skipped]) // GAP) * GAP
        self.size = len(block)
        self.gpu = on_gpu and _native.Gpu.get(0)
        if self.gpu:
            self.address = self.gpu.allocate(self.lead + self.size)
            self._copy(self.address + self.lead, block.ctypes.data)
        else:
            flags = mmap.MAP_PRIVATE | MAP_NORESERVE
            self.host = np.frombuffer(mmap.mmap(-1, self.lead + self.size, flags), np.uint8)
            self.host[self.lead :] = block

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.gpu:
            self.gpu.release(self.address)

    def _copy(self, to, source):
        self.gpu.copy(to, source, self.size, 0)
        self.gpu.synchronize(0)

    def view(self, place, argument):
        """`place` is where the argument's allocation starts in the block."""
        dtype, length = argument.allocation.dtype, argument.end - argument.start
        place += self.lead + argument.start * dtype.itemsize
        if self.gpu:
            interface = {
                "version": 3,
                "shape": (length,),
                "typestr": np.dtype(dtype.storage).str,
                "data": (self.address + place, False),
            }
            view = types.SimpleNamespace(__cuda_array_interface__=interface)
        else:
            view = self.host[place:][: length * dtype.itemsize].view(dtype.storage)
        return despina.reinterpret(view, getattr(tl, dtype.name))

    def read(self):
        if not self.gpu:
            return self.host[self.lead :]
        block = np.empty(self.size, np.uint8)
        self._copy(block.ctypes.data, self.address + self.lead)
        return block
