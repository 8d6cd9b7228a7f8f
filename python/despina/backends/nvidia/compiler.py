"""What a library asks before it writes a new instruction in inline assembly."""

from __future__ import annotations

from typing import NamedTuple

from ... import _native
from ..._arguments import HOST, default_device

__all__ = ["get_ptxas", "ptx_get_version"]

_OLDEST, _NEWEST = 12000, 12090  # The drivers whose PTX a kernel may ask for: codegen/PtxVersion.cpp.


class Assembler(NamedTuple):
    version: str  # Of CUDA, such as "12.8".


def get_ptxas(arch: int) -> Assembler:
    """The driver assembles every kernel. With no GPU, this is the oldest that Despina supports."""
    gpu = default_device()[0]
    number = _OLDEST if gpu == HOST else min(_native.Gpu.get(gpu).driver_version, _NEWEST)
    return Assembler(f"{number // 1000}.{number % 1000 // 10}")


def ptx_get_version(cuda_version: str) -> int:
    """The newest PTX that a release of CUDA reads: 87 stands for 8.7."""
    major, minor = map(int, cuda_version.split("."))
    return 10 * (major - 4) + minor - (major == 12 and minor >= 6)  # 12.6 brought no new PTX.
