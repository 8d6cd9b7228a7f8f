"""Kernels, the autotuner and the device queries, under the names that Triton gives them."""

from . import driver, errors
from .autotuner import Autotuner, Config, Heuristics, autotune, heuristics
from .errors import OutOfResources
from .jit import JITFunction, KernelInterface, MockTensor, TensorWrapper, reinterpret

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "autotune",
    "driver",
    "errors",
    "heuristics",
    "reinterpret",
]
