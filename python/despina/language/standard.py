"""The functions that the compiler's prelude writes in the language itself."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._builtin import Constant, Flag, Index, Operand, Shape, builtin

if TYPE_CHECKING:
    from ._tensor import tensor
    from ._types import dtype


@builtin
def cdiv(x: Index, div: Index) -> tensor:
    """`x / div`, rounded up, for a positive divisor and `x >= 0`."""


@builtin
def zeros(shape: Shape, dtype: dtype) -> tensor:
    """A tile of zeros."""


@builtin
def zeros_like(input: tensor) -> tensor:
    """Zeros of the same shape and type."""


@builtin
def sigmoid(x: Operand) -> tensor:
    """`1 / (1 + exp(-x))`."""


@builtin
def softmax(
    x: tensor, dim: Constant | None = None, keep_dims: Flag | None = None, ieee_rounding: Flag = False
) -> tensor:
    """The softmax along `dim`, or along the first axis. The result has the shape of `x`."""


@builtin
def ravel(x: tensor, can_reorder: Flag = False) -> tensor:
    """The elements as a vector, in row-major order."""


@builtin
def squeeze(x: tensor, dim: Constant) -> tensor:
    """Removes an axis of extent 1."""


@builtin
def unsqueeze(x: Operand, dim: Constant) -> tensor:
    """Inserts an axis of extent 1, at this place of the result."""


@builtin
def flip(x: tensor, dim: Constant | None = None) -> tensor:
    """Reverses the order along `dim`, or along the last axis."""


@builtin
def interleave(a: Operand, b: Operand) -> tensor:
    """Takes elements from `a` and `b` in turn, along the last axis."""


@builtin
def swizzle2d(i: Index, j: Index, size_i: Index, size_j: Index, size_g: Index) -> tuple[tensor, tensor]:
    """Maps row-major coordinates to ones that go down the columns of each group of `size_g` rows."""


@builtin
def sum(
    input: tensor, axis: Constant | None = None, keep_dims: Flag = False, dtype: dtype | None = None
) -> tensor:
    """The sum along `axis`, or of everything, in `dtype`. By default narrow integers widen to 32 bits."""


@builtin
def mean(
    input: tensor, axis: Constant | None = None, keep_dims: Flag = False, dtype: dtype | None = None
) -> tensor:
    """The mean along `axis`, or of everything, computed in float32 or float64 and cast to any `dtype`."""


@builtin
def max(
    input: tensor,
    axis: Constant | None = None,
    return_indices: Flag = False,
    return_indices_tie_break_left: Flag = True,
    keep_dims: Flag = False,
) -> Any:
    """The greatest value along `axis`, or of all, ignoring NaN; with `return_indices`, also its first index."""


@builtin
def min(
    input: tensor,
    axis: Constant | None = None,
    return_indices: Flag = False,
    return_indices_tie_break_left: Flag = True,
    keep_dims: Flag = False,
) -> Any:
    """The least value along `axis`, or of all, ignoring NaN; with `return_indices`, also its first index."""


@builtin
def argmax(
    input: tensor, axis: Constant | None, tie_break_left: Flag = True, keep_dims: Flag = False
) -> tensor:
    """The first index of the greatest value along `axis`."""


@builtin
def argmin(
    input: tensor, axis: Constant | None, tie_break_left: Flag = True, keep_dims: Flag = False
) -> tensor:
    """The first index of the least value along `axis`."""


@builtin
def xor_sum(input: tensor, axis: Constant | None = None, keep_dims: Flag = False) -> tensor:
    """The exclusive or of the integers along `axis`, or of all."""


@builtin
def reduce_or(input: tensor, axis: Constant | None, keep_dims: Flag = False) -> tensor:
    """The bitwise or of the integers along `axis`."""


@builtin
def cumsum(input: tensor, axis: Constant = 0, reverse: Flag = False, dtype: dtype | None = None) -> tensor:
    """The running sum along `axis`, in `dtype`. By default narrow integers widen to 32 bits."""


@builtin
def cumprod(input: tensor, axis: Constant = 0, reverse: Flag = False, dtype: dtype | None = None) -> tensor:
    """The running product along `axis`, with types as for `cumsum`."""


@builtin
def sort(x: tensor, dim: Constant | None = None, descending: Flag = 0) -> tensor:
    """Sorts along `dim`, or along the last axis."""


@builtin
def topk(x: tensor, k: Constant, dim: Constant | None = None, descending: Flag = True) -> tensor:
    """The first `k` values that `sort` would give: by default the greatest."""


@builtin
def bitonic_merge(x: tensor, dim: Constant | None = None, descending: Flag = 0) -> tensor:
    """`sort`, but faster, for values that rise and then fall, or fall and then rise."""


@builtin
def _log2(i: Constant) -> int:
    """The logarithm to base 2, rounded down. Libraries import it despite its name."""
