"""Reading and writing global memory."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ._builtin import Constant, Flag, Index, Operand, Shape, Word, builtin

if TYPE_CHECKING:
    from ._tensor import tensor, tensor_descriptor


@builtin
def load(
    pointer: tensor,
    mask: Operand | None = None,
    other: Operand | None = None,
    boundary_check: Constant | Shape = (),
    padding_option: Word = "",
    cache_modifier: Word = "",
    eviction_policy: Word = "",
    volatile: Flag = False,
) -> tensor:
    """Reads through a pointer, a tile of pointers or a block pointer.

    Where `mask` is false nothing is read, and the result is `other`, or zero. A block pointer takes
    `boundary_check`, the axes to mask, and `padding_option`, "zero" or "nan". `cache_modifier` is
    ".ca", ".cg", ".cs" or ".cv", and `eviction_policy` is "evict_first" or "evict_last".
    """


@builtin
def store(
    pointer: tensor,
    value: Operand,
    mask: Operand | None = None,
    boundary_check: Constant | Shape = (),
    cache_modifier: Word = "",
    eviction_policy: Word = "",
) -> None:
    """Writes `value`, broadcast and cast to suit `pointer`, where `mask` is true.

    `cache_modifier` is ".wb", ".cg", ".cs" or ".wt". The other options are those of `load`.
    """


@builtin
def make_block_ptr(
    base: tensor,
    shape: Sequence[Index],
    strides: Sequence[Index],
    offsets: Sequence[Index],
    block_shape: Shape,
    order: Shape,
) -> tensor:
    """A pointer to the block at `offsets` in an array of this shape, whose strides count elements."""


@builtin
def advance(base: tensor, offsets: Sequence[Index]) -> tensor:
    """A new block pointer, moved by `offsets`."""


@builtin
def make_tensor_descriptor(
    base: tensor,
    shape: Sequence[Index],
    strides: Sequence[Index],
    block_shape: Shape,
    padding_option: Word = "zero",
) -> tensor_descriptor:
    """Describes an array that is read and written in blocks. Outside it, reads give "zero" or "nan"."""


@builtin
def load_tensor_descriptor(desc: tensor_descriptor, offsets: Sequence[Index]) -> tensor:
    """`desc.load(offsets)`."""


@builtin
def store_tensor_descriptor(desc: tensor_descriptor, offsets: Sequence[Index], value: tensor) -> None:
    """`desc.store(offsets, value)`."""


@builtin
def atomic_load(
    pointer: tensor, mask: Operand | None = None, sem: Word | None = None, scope: Word | None = None
) -> tensor:
    """Reads each element atomically. `sem` is "acquire" (the default) or "relaxed". See `atomic_add`."""


@builtin
def atomic_store(
    pointer: tensor,
    val: Operand,
    mask: Operand | None = None,
    sem: Word | None = None,
    scope: Word | None = None,
) -> None:
    """Writes each element atomically. `sem` is "release" (the default) or "relaxed". See `atomic_add`."""


@builtin
def atomic_poll(
    pointer: tensor,
    expected_value: Operand,
    sem: Word | None = None,
    scope: Word | None = None,
    timeout_ns: Index | None = None,
) -> tensor:
    """Repeats `atomic_load` until each integer has held its expected value, and returns which of them did.

    Without a timeout that is all of them. Each is read at least once.
    """


@builtin
def atomic_add(
    pointer: tensor,
    val: Operand,
    mask: Operand | None = None,
    sem: Word | None = None,
    scope: Word | None = None,
) -> tensor:
    """Adds `val` to each element atomically, and returns what it held.

    `sem` is "acq_rel" (the default), "acquire", "release" or "relaxed". `scope`, the threads with which
    it is ordered, is "gpu" (the default), "cta" or "sys".
    """


@builtin
def atomic_max(
    pointer: tensor,
    val: Operand,
    mask: Operand | None = None,
    sem: Word | None = None,
    scope: Word | None = None,
) -> tensor:
    """Raises each element to at least `val` atomically, and returns the old value. See `atomic_add`."""


@builtin
def atomic_min(
    pointer: tensor,
    val: Operand,
    mask: Operand | None = None,
    sem: Word | None = None,
    scope: Word | None = None,
) -> tensor:
    """Lowers each element to at most `val` atomically, and returns the old value. See `atomic_add`."""


@builtin
def atomic_and(
    pointer: tensor,
    val: Operand,
    mask: Operand | None = None,
    sem: Word | None = None,
    scope: Word | None = None,
) -> tensor:
    """Clears the bits that `val` lacks atomically, and returns the old value. See `atomic_add`."""


@builtin
def atomic_or(
    pointer: tensor,
    val: Operand,
    mask: Operand | None = None,
    sem: Word | None = None,
    scope: Word | None = None,
) -> tensor:
    """Sets the bits of `val` atomically, and returns the old value. See `atomic_add`."""


@builtin
def atomic_xor(
    pointer: tensor,
    val: Operand,
    mask: Operand | None = None,
    sem: Word | None = None,
    scope: Word | None = None,
) -> tensor:
    """Flips the bits of `val` atomically, and returns the old value. See `atomic_add`."""


@builtin
def atomic_xchg(
    pointer: tensor,
    val: Operand,
    mask: Operand | None = None,
    sem: Word | None = None,
    scope: Word | None = None,
) -> tensor:
    """Stores `val` atomically, and returns the old value. See `atomic_add`."""


@builtin
def atomic_cas(
    pointer: tensor, cmp: Operand, val: Operand, sem: Word | None = None, scope: Word | None = None
) -> tensor:
    """Stores `val` where memory holds `cmp`, atomically, and returns the old value. See `atomic_add`."""
