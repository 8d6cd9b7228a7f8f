"""Making tiles, and moving their elements."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from typing import TYPE_CHECKING

from ._builtin import Constant, Flag, Operand, Shape, builtin

if TYPE_CHECKING:
    from ._tensor import tensor
    from ._types import dtype


@builtin
def arange(start: Constant, end: Constant) -> tensor:
    """The int32 vector `start, start + 1, ..., end - 1`, of any positive length."""


@builtin
def full(shape: Shape, value: Operand, dtype: dtype) -> tensor:
    """A tile with one value everywhere."""


@builtin
def to_tensor(x: Operand) -> tensor:
    """A number as a run-time scalar; a tile as it is."""


@builtin
def broadcast(input: Operand, other: Operand) -> tuple[tensor, tensor]:
    """Both, stretched to their common shape."""


@builtin
def broadcast_to(input: Operand, *shape: Constant | Shape) -> tensor:
    """Repeats `input` along its axes of extent 1."""


@builtin
def expand_dims(input: Operand, axis: Constant | Shape) -> tensor:
    """Inserts axes of extent 1, at these places of the result."""


@builtin
def reshape(input: tensor, *shape: Constant | Shape, can_reorder: Flag = False) -> tensor:
    """The same elements under another shape. They always keep their row-major order."""


@builtin
def view(input: tensor, *shape: Constant | Shape) -> tensor:
    """An older name for `reshape`."""


@builtin
def item(input: tensor) -> tensor:
    """The scalar in a tile of one element."""


@builtin
def permute(input: tensor, *dims: Constant | Shape) -> tensor:
    """Reorders the axes: axis `i` of the result is axis `dims[i]` of `input`."""


@builtin
def trans(input: tensor, *dims: Constant | Shape) -> tensor:
    """`permute`, which swaps the last two axes if none are given."""


@builtin
def cat(input: tensor, other: tensor, can_reorder: Flag = False, dim: Constant = 0) -> tensor:
    """`input`, then `other`, along `dim`. They always keep their order."""


@builtin
def join(a: Operand, b: Operand) -> tensor:
    """Stacks the two along a new last axis of extent 2."""


@builtin
def split(a: tensor) -> tuple[tensor, tensor]:
    """The inverse of `join`: `a[..., 0]` and `a[..., 1]`."""


@builtin
def gather(src: tensor, index: tensor, axis: Constant) -> tensor:
    """Picks from `src` along `axis`, as NumPy's `take_along_axis` does."""
