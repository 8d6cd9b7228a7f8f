"""What is particular to NVIDIA's GPUs."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from ..._builtin import builtin
from ..._tensor import tensor
from . import libdevice

__all__ = [
    "gdc_launch_dependents",
    "gdc_wait",
    "globaltimer",
    "libdevice",
    "num_threads",
    "num_warps",
    "smid",
]


@builtin
def globaltimer() -> tensor:
    """The GPU's clock, in nanoseconds, as an int64."""


@builtin
def smid() -> tensor:
    """The number of the multiprocessor that runs this program."""


@builtin
def num_warps() -> int:
    """The launch's `num_warps`, as a constexpr."""


@builtin
def num_threads() -> int:
    """32 times the launch's `num_warps`, as a constexpr."""


@builtin
def gdc_wait() -> None:
    """Waits for the kernels on which this one depends, if its launch overlaps them."""


@builtin
def gdc_launch_dependents() -> None:
    """Lets the kernels that depend on this one start, if their launches may overlap it."""
