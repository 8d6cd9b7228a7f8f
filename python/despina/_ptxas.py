"""NVIDIA's assembler, for a cubin, and for registers where there is no GPU. Launches do not need it."""

from __future__ import annotations

import os
import re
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


def _run(ptx: str, arch: str) -> tuple[bytes, str]:
    """The cubin, and what the assembler says of it."""
    ptxas = find_ptxas()
    if not ptxas:
        raise DespinaError("a cubin needs ptxas; `pip install nvidia-cuda-nvcc` gives it")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_bytes(ptx.encode())
        command = [
            os.path.abspath(ptxas),
            "-v",
            f"-arch={arch}",
            "-lineinfo",
            "kernel.ptx",
            "-o",
            "kernel.cubin",
        ]
        done = subprocess.run(
            command, cwd=folder, check=False, capture_output=True, text=True, errors="replace"
        )
        if done.returncode != 0:
            raise DespinaError(f"{ptxas} refused the kernel:\n{done.stderr}")
        return Path(folder, "kernel.cubin").read_bytes(), done.stderr


def assemble(ptx: str, arch: str) -> bytes:
    return _run(ptx, arch)[0]


def count_registers(ptx: str, arch: str) -> tuple[int, int]:
    """A thread's registers and bytes of local memory, as the driver would report them. Zeros with no ptxas."""
    said = _run(ptx, arch)[1] if find_ptxas() else ""
    registers, local = (
        max(map(int, re.findall(pattern, said)), default=0)
        for pattern in (r"Used (\d+) registers", r"(\d+) bytes stack frame")
    )
    return registers, local
