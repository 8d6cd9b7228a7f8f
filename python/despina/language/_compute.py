"""Casts, elementwise choices, matrix products, and operations with a function of the user's."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._builtin import Constant, Flag, Operand, Word, builtin
from ._types import PropagateNan, dtype, float32

if TYPE_CHECKING:
    from ._tensor import tensor


@builtin
def cast(
    input: Operand, dtype: dtype, fp_downcast_rounding: Word | None = None, bitcast: Flag = False
) -> tensor:
    """Converts to `dtype`, or with `bitcast` takes the same bits as that type.

    A cast to a narrower float rounds to nearest even ("rtne"), or toward zero with "rtz".
    """


@builtin
def add(x: Operand, y: Operand, sanitize_overflow: Flag = True) -> tensor:
    """`x + y`. Integers wrap, whatever `sanitize_overflow` says."""


@builtin
def sub(x: Operand, y: Operand, sanitize_overflow: Flag = True) -> tensor:
    """`x - y`. Integers wrap, whatever `sanitize_overflow` says."""


@builtin
def mul(x: Operand, y: Operand, sanitize_overflow: Flag = True) -> tensor:
    """`x * y`. Integers wrap, whatever `sanitize_overflow` says."""


@builtin
def where(condition: Operand, x: Operand, y: Operand) -> tensor:
    """`x` where the condition holds, and `y` elsewhere. Both are always evaluated."""


@builtin
def expect_zero(x: tensor, mask: Operand) -> tensor:
    """`x`, after a `device_assert` that it is zero where `mask` is true."""


@builtin
def minimum(x: Operand, y: Operand, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The lesser of each pair of elements."""


@builtin
def maximum(x: Operand, y: Operand, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The greater of each pair of elements."""


@builtin
def clamp(x: Operand, min: Operand, max: Operand, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """`minimum(maximum(x, min), max)`."""


@builtin
def dot(
    input: tensor,
    other: tensor,
    acc: tensor | None = None,
    input_precision: Word | None = None,
    allow_tf32: Flag | None = None,
    max_num_imprecise_acc: Constant | None = None,
    out_dtype: dtype | None = None,
) -> tensor:
    """`acc + input @ other`, for matrices of any size or batches of them.

    A float32 product is as accurate as float32 unless `input_precision` asks for "tf32", "tf32x3",
    "bf16x3" or "bf16x6"; "ieee" keeps it off the tensor cores. 8-bit integers give int32.
    """


@builtin
def dot_scaled(
    lhs: tensor,
    lhs_scale: tensor | None,
    lhs_format: Word,
    rhs: tensor,
    rhs_scale: tensor | None,
    rhs_format: Word,
    acc: tensor | None = None,
    fast_math: Flag = False,
    lhs_k_pack: Flag = True,
    rhs_k_pack: Flag = True,
    out_dtype: dtype = float32,
) -> tensor:
    """The product of block-scaled matrices, in the format "e2m1", "e4m3", "e5m2", "bf16" or "fp16".

    A scale is an e8m0 byte for each 32 elements along K, shaped (M, K // 32) or (N, K // 32).
    """


@builtin
def reduce(
    input: tensor | Sequence[tensor], axis: Constant | None, combine_fn: Any, keep_dims: Flag = False
) -> Any:
    """Combines the elements along `axis`, or all of them, with an associative and commutative @jit function.

    Of a tuple of tiles, the function takes one scalar of each and then another of each.
    """


@builtin
def associative_scan(
    input: tensor | Sequence[tensor], axis: Constant, combine_fn: Any, reverse: Flag = False
) -> Any:
    """Each element combined with those before it. The function is as for `reduce`, but need not commute."""


@builtin
def histogram(input: tensor, num_bins: Constant, mask: Operand | None = None) -> tensor:
    """How many of the integers equal 0, 1, ... `num_bins - 1`. Others are not counted."""


@builtin
def map_elementwise(scalar_fn: Any, *args: tensor, pack: Constant = 1) -> Any:
    """Applies a @jit function of scalars, which may branch and loop, to each element.

    With `pack`, it takes that many elements of each argument, and returns as many of each result.
    """


@builtin
def inline_asm_elementwise(
    asm: Word,
    constraints: Word,
    args: Sequence[Operand],
    dtype: dtype | Sequence[dtype],
    is_pure: Flag,
    pack: Constant,
) -> Any:
    """Runs PTX on `pack` elements at a time, and returns a tile for each type in `dtype`.

    `$0`, `$1` and so on are the outputs and then the inputs, each with its LLVM constraint. Elements
    narrower than 32 bits share a register.
    """


@builtin
def extern_elementwise(
    lib_name: Word, lib_path: Word, args: Sequence[Operand], arg_type_symbol_dict: Any, is_pure: Flag
) -> tensor:
    """Calls a function of libdevice on each element.

    The dictionary maps each tuple of argument types to a symbol, such as "__nv_tanhf", and its result type.
    """
