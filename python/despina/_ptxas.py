"""NVIDIA's assembler, for those who ask for a cubin. Launches do not need it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .errors import DespinaError


def find_ptxas() -> str | None:
    """On the PATH, in a toolkit, or in NVIDIA's nvidia-cuda-nvcc package."""
    folders = [*os.get_exec_path(), os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")]
    folders += [str(folder) for root in sys.path for folder in Path(root).glob("nvidia/*/bin")]
    return shutil.which("ptxas", path=os.pathsep.join(folders))


def assemble(ptx: str, arch: str) -> bytes:
    ptxas = find_ptxas()
    if not ptxas:
        raise DespinaError("a cubin needs ptxas; `pip install nvidia-cuda-nvcc` gives it")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_bytes(ptx.encode())
        command = [os.path.abspath(ptxas), f"-arch={arch}", "-lineinfo", "kernel.ptx", "-o", "kernel.cubin"]
        if subprocess.run(command, cwd=folder, check=False).returncode != 0:
            raise DespinaError(f"{ptxas} refused the kernel")
        return Path(folder, "kernel.cubin").read_bytes()
