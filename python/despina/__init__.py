"""A JIT compiler for GPU kernels written in Triton's language."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import _native, _torch, backends, compiler, knobs, language, runtime, testing, tools
from ._alias import alias_triton
from ._device_array import DeviceArray, gpus, to_device
from ._observe import observe_launches
from ._simulated_gpu import simulate_gpu
from ._simulation import simulation
from ._watch import watch
from .compiler import CompiledKernel
from .errors import (
    AutotunerError,
    CompilationError,
    DespinaError,
    DriverError,
    InternalError,
    KernelFault,
    OutOfResources,
)
from .language._aggregates import aggregate
from .language._builtin import must_use_result
from .runtime.autotuner import Config, autotune, heuristics
from .runtime.jit import (
    JITFunction,
    KernelInterface,
    MockTensor,
    TensorWrapper,
    constexpr_function,
    jit,
    reinterpret,
)
from .tools.tensor_descriptor import TensorDescriptor

__version__ = _native.version

__all__ = [
    "AutotunerError",
    "CompilationError",
    "CompiledKernel",
    "Config",
    "DespinaError",
    "DeviceArray",
    "DriverError",
    "InternalError",
    "JITFunction",
    "KernelFault",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorDescriptor",
    "TensorWrapper",
    "aggregate",
    "alias_triton",
    "autotune",
    "backends",
    "cdiv",
    "compiler",
    "constexpr_function",
    "gpus",
    "heuristics",
    "jit",
    "knobs",
    "language",
    "must_use_result",
    "next_power_of_2",
    "observe_launches",
    "reinterpret",
    "runtime",
    "set_allocator",
    "simulate_gpu",
    "simulation",
    "testing",
    "to_device",
    "tools",
    "watch",
]


def cdiv(x: Any, y: Any) -> Any:
    """`x / y`, rounded up."""
    return (x + y - 1) // y


def next_power_of_2(n: int) -> int:
    """The least power of two that is at least `n`, or 0 for 0."""
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0


def set_allocator(allocator: Callable[[int, int, int | None], Any]) -> None:
    """Accepted for Triton's sake and never called: descriptors need no device memory here."""


_torch.attach_when_imported()
