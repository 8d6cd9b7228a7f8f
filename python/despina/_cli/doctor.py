"""Says what Despina found on this machine and what is missing, and runs a small kernel."""

from __future__ import annotations

import argparse
import functools
import importlib.metadata
import os
import platform
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .. import __version__, _native
from .. import language as tl
from .._device_array import to_device
from .._ptxas import find_ptxas
from ..errors import DespinaError, DriverError
from ..runtime.jit import jit

_COUNT = 100


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


@jit
def _squares(out, N: tl.constexpr):  # type: ignore[no-untyped-def]
    i = tl.arange(0, N)
    tl.store(out + i, i * i)


def _judge(out: np.ndarray) -> str:
    if not np.array_equal(out, np.arange(_COUNT) ** 2):
        raise DespinaError("a test kernel gave a wrong result; please report this")
    return "runs a test kernel"


def _simulator() -> str:
    out = np.zeros(_COUNT, np.int32)
    return f"{_squares[(1,)](out, _COUNT).metadata.arch}, {_judge(out)}"


def _gpu(ordinal: int) -> str:
    gpu = _native.Gpu.get(ordinal)
    out = to_device(np.zeros(_COUNT, np.int32), ordinal)
    compiled = _squares[(1,)](out, _COUNT)
    cuda = f"{gpu.driver_version // 1000}.{gpu.driver_version % 1000 // 10}"
    return f"{gpu.name}, driver for CUDA {cuda}, target {compiled.metadata.arch}, {_judge(out.numpy())}"


def _cache() -> str:
    if not (folder := _native.cache_directory()):
        return "off"
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return f"{folder} cannot be written ({error.strerror}), so each process compiles anew; set DESPINA_CACHE_DIR"
    return f"{folder}, {len(list(Path(folder).glob('*.despina')))} entries"


def _package(name: str, use: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return f"not installed ({use})"


def run(options: argparse.Namespace) -> int:
    """Fails only if something that is there does not work. A missing GPU is no failure."""
    failures = []

    def show(subject: str, finding: str | Callable[[], str]) -> None:
        try:
            text = finding() if callable(finding) else finding
        except (DespinaError, ValueError) as error:
            text = f"FAILED: {error}"
            failures.append(subject)
        print(f"{subject:<11}" + text.replace("\n", "\n" + " " * 11))

    show("despina", f"{__version__} in {Path(__file__).parents[1]}")
    show("python", f"{platform.python_version()}, with NumPy {np.__version__}")
    show("simulator", _simulator)
    try:
        for ordinal in range(_native.Gpu.count()):
            show(f"gpu {ordinal}", functools.partial(_gpu, ordinal))
    except DriverError as error:
        show("gpu", f"none: {error}")
    show("cache", _cache)
    show("torch", _package("torch", "optional"))
    show("triton", _package("triton", "not needed; `despina run` stands in for it"))
    show("ptxas", find_ptxas() or "not found (only for writing cubins)")
    show("ncu", shutil.which("ncu") or "not found (only for profiles in `despina check`)")
    for name in sorted(name for name in os.environ if name.startswith("DESPINA_")):
        show("setting", f"{name}={os.environ[name]}")
    return 1 if failures else 0
