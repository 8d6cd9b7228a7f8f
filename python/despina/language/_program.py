"""The grid, loops, promises to the compiler, and debugging."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._builtin import Constant, Flag, Index, Operand, Shape, Word, builtin, refuse

if TYPE_CHECKING:
    from ._tensor import tensor


@builtin
def program_id(axis: Constant) -> tensor:
    """This program's int32 coordinate along axis 0, 1 or 2 of the grid."""


@builtin
def num_programs(axis: Constant) -> tensor:
    """The grid's extent along axis 0, 1 or 2."""


class range:
    """Python's `range`, for a loop with options.

    `num_stages` overrides the launch's for this loop, and `loop_unroll_factor` asks for unrolling.
    The others are accepted; the compiler decides such things for itself.
    """

    def __init__(
        self,
        arg1: Index,
        arg2: Index | None = None,
        step: Index | None = None,
        num_stages: Constant | None = None,
        loop_unroll_factor: Constant | None = None,
        disallow_acc_multi_buffer: Flag = False,
        flatten: Flag = False,
        warp_specialize: Flag = False,
        disable_licm: Flag = False,
    ) -> None:
        refuse("range")

    def __iter__(self) -> Iterator[tensor]:
        refuse("range")


class static_range:
    """A range whose loop is unrolled, so that its variable is a constexpr."""

    def __init__(self, arg1: Constant, arg2: Constant | None = None, step: Constant | None = None) -> None:
        refuse("static_range")

    def __iter__(self) -> Iterator[int]:
        refuse("static_range")


class condition:
    """The test of a `while` loop. `disable_licm` is accepted and changes nothing."""

    def __init__(self, arg1: Operand, disable_licm: Flag = False) -> None:
        refuse("condition")


@builtin
def multiple_of(input: Index, values: Constant | Shape) -> tensor:
    """Promises that, along each axis, each run of consecutive values starts at a multiple of its number."""


@builtin
def max_contiguous(input: Index, values: Constant | Shape) -> tensor:
    """Promises that, along each axis, the values are consecutive within groups of its number."""


@builtin
def max_constancy(input: Index, values: Constant | Shape) -> tensor:
    """Promises that, along each axis, the values are equal within groups of its number."""


@builtin
def assume(cond: Operand) -> None:
    """Promises that `cond` holds. The simulator checks it."""


@builtin
def debug_barrier() -> None:
    """Makes the program's threads wait for each other. Its own loads and stores are in order without one."""


@builtin
def static_print(
    *values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False
) -> None:
    """Prints one line while the kernel is compiled. A run-time value shows as its type."""


@builtin
def static_assert(cond: Flag, msg: Word = "") -> None:
    """Stops the compilation unless `cond` holds."""


@builtin
def device_print(prefix: Word, *args: Operand, hex: Flag = False) -> None:
    """Prints each element of each argument while the kernel runs. `print` does the same."""


@builtin
def device_assert(cond: Operand, msg: Word = "", mask: Operand | None = None) -> None:
    """Stops the kernel if `cond` is false where `mask` is true. `assert` does the same.

    The simulator always checks it; a GPU does under `debug=True`.
    """
