"""What a kernel is being compiled for. In Python, these answer for the current device."""

from __future__ import annotations

import importlib
from typing import Any


def current_target() -> Any:
    """The target, with `backend` ("cuda"), `arch` (such as 90) and `warp_size`."""
    return importlib.import_module("despina.runtime").driver.active.get_current_target()


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    """Whether the compute capability is at least `major.minor`."""
    return bool(current_target().arch >= major * 10 + minor)


def is_cuda() -> bool:
    """Always true."""
    return True


def is_hip() -> bool:
    """Always false."""
    return False


def is_hip_cdna3() -> bool:
    """Always false."""
    return False


def is_hip_cdna4() -> bool:
    """Always false."""
    return False


def is_hip_gfx1250() -> bool:
    """Always false."""
    return False
