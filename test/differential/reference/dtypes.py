"""Element types: their rounding, their bits and their promotion."""

import dataclasses
import functools

import numpy as np


class Undefined(Exception):
    """The kernel has no one meaning: it is ill-typed, races, or the like."""


@dataclasses.dataclass(frozen=True, eq=False)
class DType:
    name: str
    bits: int
    storage: type  # How NumPy holds an array of it.
    precision: int = 0  # A float's significant bits.
    least_exponent: int = 0  # Of a normal number, as `frexp` counts.
    largest: float = 0

    def __str__(self):
        return "tl." + self.name

    @property
    def is_float(self):
        return self.precision > 0

    @property
    def is_signed(self):
        return np.dtype(self.storage).kind == "i"

    @property
    def is_fp8(self):
        return self.is_float and self.bits == 8

    @property
    def itemsize(self):
        return max(self.bits // 8, 1)

    @property
    def carrier(self):
        """How a tile holds it."""
        return np.float64 if self.is_float else self.storage

    def round(self, x):
        """The nearest values of this float type. The 8-bit floats saturate."""
        if np.dtype(self.storage).kind == "f":
            return x.astype(self.storage).astype(np.float64)
        unit = np.ldexp(1.0, np.maximum(np.frexp(x)[1], self.least_exponent) - self.precision)
        near = np.rint(x / unit) * unit
        if self.is_fp8:
            return np.clip(near, -self.largest, self.largest)
        return np.where(abs(near) > self.largest, np.copysign(np.inf, near), near)

    @functools.cached_property
    def _fp8_values(self):
        exponent, fraction = np.divmod(np.arange(128), 1 << (self.precision - 1))
        digits = fraction + (exponent > 0) * (1 << (self.precision - 1))
        values = np.ldexp(digits, np.maximum(exponent, 1) - 1 + self.least_exponent - self.precision)
        values[values > self.largest] = np.where(fraction[values > self.largest], np.nan, np.inf)
        return np.concatenate([values, -values])

    def encode(self, values):
        if self is bfloat16:
            return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        if self.is_fp8:
            codes = np.minimum(np.searchsorted(self._fp8_values[:128], abs(values)), 127)
            return (np.where(np.isnan(values), 127, codes) + 128 * np.signbit(values)).astype(np.uint8)
        return values.astype(self.storage)

    def decode(self, stored):
        if self is bfloat16:
            stored = (stored.astype(np.uint32) << 16).view(np.float32)
        return self._fp8_values[stored] if self.is_fp8 else stored.astype(self.carrier)


int1 = DType("int1", 1, np.bool_)
SIGNED = int8, int16, int32, int64 = [DType(f"int{n}", n, getattr(np, f"int{n}")) for n in (8, 16, 32, 64)]
UNSIGNED = [DType(f"uint{n}", n, getattr(np, f"uint{n}")) for n in (8, 16, 32, 64)]
uint8, uint16, uint32, uint64 = UNSIGNED
float8e4nv = DType("float8e4nv", 8, np.uint8, 4, -5, 448)
float8e5 = DType("float8e5", 8, np.uint8, 3, -13, 57344)
float16 = DType("float16", 16, np.float16, 11, -13, 65504)
bfloat16 = DType("bfloat16", 16, np.uint16, 8, -125, 255 * 2.0**120)
float32 = DType("float32", 32, np.float32, 24, -125, float(np.finfo(np.float32).max))
float64 = DType("float64", 64, np.float64, 53, -1021, float(np.finfo(np.float64).max))

INTEGERS = SIGNED + UNSIGNED
FLOATS = [float8e4nv, float8e5, float16, bfloat16, float32, float64]
BY_NAME = {dtype.name: dtype for dtype in [int1, *INTEGERS, *FLOATS]}


def type_of_literal(number):
    if isinstance(number, bool):
        return int1
    if isinstance(number, float):
        return float32
    return next(t for t in (int32, uint32, int64, uint64) if holds(t, number))


def holds(dtype, integer):
    return (
        dtype.is_float
        or dtype is int1
        or np.iinfo(dtype.storage).min <= integer <= np.iinfo(dtype.storage).max
    )


def yields_to(literal, other):
    """Whether a literal takes the other operand's type: it does unless it is of a higher kind."""
    return (literal is not int1) + literal.is_float <= (other is not int1) + other.is_float


def promote(a, b, divides=False):
    for wide in (float64, float32):
        if wide in (a, b):
            return wide
    if float16 in (a, b):
        return float32 if divides else float16
    if bfloat16 in (a, b):
        return bfloat16 if a is b and not divides else float32
    if a.is_fp8 and b.is_fp8:
        return a if a is b else float16
    if a.is_fp8 or b.is_fp8 or (divides and a.is_signed != b.is_signed):
        raise Undefined(f"{a} and {b} have no common type")
    return max(a, b, key=lambda t: (t.bits, not t.is_signed))
