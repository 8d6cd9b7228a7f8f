"""Lets PyTorch code that says `device="cuda"` run on host tensors, and so on the simulator.

`tensors` puts such tensors on the host and has them say otherwise; `cuda` answers for the device.
"""

from __future__ import annotations

import functools
import importlib
import os

from .._after_import import after_import

VARIABLE = "DESPINA_SIMULATE"


def is_simulating() -> bool:
    return os.environ.get(VARIABLE) == "1"


@functools.cache
def _patch_torch() -> None:
    for name in ("cuda", "tensors", "callbacks"):
        importlib.import_module(f"despina._simulated_gpu.{name}").install()


def simulate_gpu() -> None:
    """From now on the only GPU is the simulated one, here and in processes that inherit the alias."""
    os.environ.update({VARIABLE: "1", "CUDA_VISIBLE_DEVICES": "", "TORCHDYNAMO_DISABLE": "1"})
    after_import("torch", _patch_torch)
