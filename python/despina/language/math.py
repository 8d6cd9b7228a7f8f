"""Elementwise mathematics. Unless one says otherwise, these compute 16-bit floats in float32."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from typing import TYPE_CHECKING

from ._builtin import Flag, Operand, builtin

if TYPE_CHECKING:
    from ._tensor import tensor


@builtin
def abs(x: Operand) -> tensor:
    """The absolute value, of any type."""


@builtin
def exp(x: Operand) -> tensor:
    """`e**x`, by a fast approximation in float32."""


@builtin
def exp2(x: Operand) -> tensor:
    """`2**x`, by a fast approximation in float32."""


@builtin
def log(x: Operand) -> tensor:
    """The natural logarithm."""


@builtin
def log2(x: Operand) -> tensor:
    """The logarithm to base 2."""


@builtin
def sin(x: Operand) -> tensor:
    """The sine of an angle in radians."""


@builtin
def cos(x: Operand) -> tensor:
    """The cosine of an angle in radians."""


@builtin
def erf(x: Operand) -> tensor:
    """The error function."""


@builtin
def sqrt(x: Operand) -> tensor:
    """The square root, by a fast approximation in float32."""


@builtin
def sqrt_rn(x: Operand) -> tensor:
    """The square root, correctly rounded."""


@builtin
def rsqrt(x: Operand) -> tensor:
    """`1 / sqrt(x)`, by a fast approximation in float32."""


@builtin
def floor(x: Operand) -> tensor:
    """Rounds down to a whole number."""


@builtin
def ceil(x: Operand) -> tensor:
    """Rounds up to a whole number."""


@builtin
def fdiv(x: Operand, y: Operand, ieee_rounding: Flag = False, approx: Flag = False) -> tensor:
    """`x / y` of floats: correctly rounded with `ieee_rounding`, and fastest with `approx`, which needs
    float32 and a divisor from 2**-126 to 2**126."""


@builtin
def div_rn(x: Operand, y: Operand) -> tensor:
    """`x / y`, correctly rounded."""


@builtin
def fma(x: Operand, y: Operand, z: Operand) -> tensor:
    """`x * y + z`, rounded once. 16-bit floats keep their type."""


@builtin
def umulhi(x: Operand, y: Operand) -> tensor:
    """The high half of the unsigned product of two 32-bit or 64-bit integers."""
