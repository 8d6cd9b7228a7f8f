"""A GPU's peak rates on paper, which the performance models of tuned kernels ask for."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from typing import Any

from ._arguments import type_name
from ._native import Gpu, target_for

# CUdevice_attributes.
_MULTIPROCESSORS, _MEMORY_KILOHERTZ, _MEMORY_BUS_BITS = 16, 36, 37


def _gpu(device: Any) -> Gpu:
    ordinal = getattr(device, "index", device)  # Of a torch.device.
    return Gpu.get(Gpu.current() if ordinal is None else ordinal)


def _element_bits(dtype: Any) -> int:
    name = type_name(dtype)
    return 8 if name.startswith("fp8") else int(name.lstrip("bfipu"))


def _teraflops(gpu: Gpu, multiply_adds: float, kilohertz: float) -> float:
    return 2 * multiply_adds * gpu.attribute(_MULTIPROCESSORS) * kilohertz * 1e-9


def get_dram_gbps(device: Any = None) -> float:
    gpu = _gpu(device)
    return 2 * gpu.attribute(_MEMORY_KILOHERTZ) * gpu.attribute(_MEMORY_BUS_BITS) / 8e6


def get_max_tensorcore_tflops(dtype: Any, clock_rate: float, device: Any = None) -> float:
    """`clock_rate` is in kHz."""
    gpu = _gpu(device)
    rate = target_for(gpu.capability)["products"]
    return _teraflops(gpu, rate * 16 / _element_bits(dtype), clock_rate)


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: Any = None) -> float:
    """`clock_rate` is in kHz."""
    gpu = _gpu(device)
    lanes = target_for(gpu.capability)["multiply_adds"]
    return _teraflops(gpu, lanes * (2 if _element_bits(dtype) == 16 else 1), clock_rate)


def nvsmi(attrs: Sequence[str]) -> list[int]:
    """Asks `nvidia-smi` about the first GPU: `nvsmi(["clocks.max.sm"])`."""
    command = ["nvidia-smi", "--id=0", f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits"]
    return [int(field) for field in subprocess.check_output(command).split(b",")]
