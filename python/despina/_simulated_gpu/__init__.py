"""Lets PyTorch code that says `device="cuda"` run on host tensors, and so on the simulator.

`tensors` puts such tensors on the host and has them say otherwise; `cuda` answers for the device.
This file imports neither them nor Despina, since each child process runs it as it starts.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import os
import sys
import types
from typing import Any

VARIABLE = "DESPINA_SIMULATE"


def is_simulating() -> bool:
    return os.environ.get(VARIABLE) == "1"


def _patch_torch() -> None:
    for name in ("cuda", "tensors"):
        importlib.import_module(f"despina._simulated_gpu.{name}").install()


class _AfterTorch:
    """Patches PyTorch as its import ends, which a program that has no use for it never pays for."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name) if name == "torch" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: types.ModuleType) -> None:
                execute(module)
                _patch_torch()

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def simulate_gpu() -> None:
    """From now on the only GPU is the simulated one, here and in processes that inherit the alias."""
    # Dynamo would trace the pretence, and Inductor would believe it.
    os.environ.update({VARIABLE: "1", "CUDA_VISIBLE_DEVICES": "", "TORCHDYNAMO_DISABLE": "1"})
    if any(type(finder).__module__ == __name__ for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _AfterTorch())
    if "torch" in sys.modules:
        _patch_torch()
