"""Questions about the current device, asked as in Triton: `driver.active.get_current_target()`.

On a machine with no GPU, the answers describe the simulator.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .. import _native, testing
from .._arguments import HOST, current_stream, default_device
from .._simulated_gpu import is_simulating
from ..backends import Backend, backends
from ..backends.compiler import GPUTarget

__all__ = ["active", "driver"]

# Triton's name for each property, and its CUdevice_attribute.
_ATTRIBUTES = {
    "max_shared_mem": 97,
    "max_num_regs": 12,
    "multiprocessor_count": 16,
    "warpSize": 10,
    "sm_clock_rate": 13,
    "mem_clock_rate": 36,
    "mem_bus_width": 37,
}


def _has_gpu() -> bool:
    return default_device()[0] != HOST


class _Driver:
    @property
    def utils(self) -> _Driver:
        return self

    @staticmethod
    def is_active() -> bool:
        return True

    def get_current_device(self) -> int:
        return max(default_device()[0], 0)

    def get_current_stream(self, device: int | None = None) -> int:
        return default_device()[1] if device is None else current_stream(device)

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        if not _has_gpu():
            return divmod(_native.describe_simulator()[0], 10)
        return divmod(_native.Gpu.get(self.get_current_device() if device is None else device).capability, 10)

    def get_current_target(self) -> GPUTarget:
        """What kernels are compiled for, which is older than a GPU that has no target of its own."""
        major, minor = self.get_device_capability()
        return GPUTarget("cuda", _native.target_for(10 * major + minor)["capability"], 32)

    def get_device_properties(self, device: int | None = None) -> dict[str, int]:
        """The simulator has no clocks and no memory bus, and leaves those out."""
        if not _has_gpu():
            _, count, shared = _native.describe_simulator()
            return {
                "max_shared_mem": shared,
                "max_num_regs": 65536,
                "multiprocessor_count": count,
                "warpSize": 32,
            }
        gpu = _native.Gpu.get(self.get_current_device() if device is None else device)
        return {name: gpu.attribute(which) for name, which in _ATTRIBUTES.items()}

    def get_active_torch_device(self) -> Any:
        import torch

        return (
            torch.device("cuda", self.get_current_device())
            if _has_gpu() or is_simulating()
            else torch.device("cpu")
        )

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def get_benchmarker(self) -> Callable[..., Any]:
        return testing.do_bench


active = _Driver()
utils = active
backends["nvidia"] = Backend(None, _Driver)
driver = sys.modules[__name__]  # For `from triton.runtime.driver import driver`.
