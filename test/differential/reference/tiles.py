"""Tiles whose every element carries a bound on how far a correct compiler may stray from it.

The bound is zero wherever the language fixes the result, and infinite where it allows anything, as
for a division by zero. Integers have only those two. Rounding moves both
ends of the interval, so a narrowing cast often makes an approximate value exact again. The sign of
a zero is not tracked.
"""

import math
import operator

import numpy as np

from . import dtypes
from .dtypes import Undefined, float32, float64, int1

ULP = 2.0**-23  # Of a float32, at most, relative to it.
FLUSHED = 2.0**-126  # Approximate instructions may flush a subnormal float32 to zero.


class Tile:
    """`error` is None if it would be zero everywhere. A scalar has the shape ()."""

    __array_ufunc__ = None
    as_accumulation = None  # For a dot with no accumulator: computes it with one.
    once_rounded = None  # For a product: itself, if no multiply-add sees it unrounded.
    extremum_of = None  # For a maximum or a minimum: the tile that was reduced.

    def __init__(self, dtype, value, error=None):
        self.dtype = dtype
        self.value = np.asarray(value, dtype.carrier)
        self.shape = self.value.shape
        self.error = None
        if error is not None and np.any(error):
            self.error = np.broadcast_to(np.where(np.isnan(error), np.inf, error), self.shape)
            self.value = np.where(self.unknown, self.value.dtype.type(0), self.value)

    @property
    def bound(self):
        return np.broadcast_to(0.0, self.shape) if self.error is None else self.error

    @property
    def unknown(self):
        return np.False_ if self.error is None else np.isinf(self.error)

    @property
    def ends(self):
        return self.value - self.bound, self.value + self.bound

    def certain(self):
        if self.error is not None:
            raise Undefined("an address, a mask or a branch depends on rounding")
        return self.value

    def settle(self, value):
        """From now on this is `value`, which is what it turned out to be in a real launch."""
        self.__dict__ = vars(Tile(self.dtype, value))

    def moved(self, move):
        """The same elements in other places."""
        return Tile(self.dtype, move(self.value), None if self.error is None else move(self.error))

    def __getitem__(self, index):
        result = self.moved(lambda x: x[index])
        result.extremum_of = self.extremum_of
        if not result.value.size:
            raise Undefined("the slice is empty")
        return result

    def __bool__(self):
        return bool(self.certain().reshape(()))

    def __index__(self):
        return operator.index(self.certain().reshape(()).item())

    def to(self, dtype, bitcast=False):
        if dtype is self.dtype:
            return self
        if bitcast:
            return self._bitcast(dtype)
        if dtype is int1:
            return self != full((), 0, self.dtype)
        if dtype.is_fp8 and self.dtype is not float32:
            return self.to(float32).to(dtype)
        if dtype.is_float:
            value = self.value
            if self.dtype in (dtypes.int64, dtypes.uint64) and dtype is not float64:
                # One bit stands for all that float64 would drop, or a near tie would round twice.
                sticky = value >> 11 << 11 | np.minimum(value & 2047, 1) << 11
                value = np.where(abs(value.astype(np.float64)) >= 2.0**53, sticky, value)
            return rounded(dtype, value.astype(np.float64), self.error)
        if not self.dtype.is_float:
            return Tile(dtype, self.value.astype(dtype.storage), self.error)
        low, high = map(np.trunc, self.ends)
        limits = np.iinfo(dtype.storage)
        fits = (low == high) & (low >= limits.min) & (high < limits.max + 1.0)
        return Tile(dtype, np.where(fits, low, 0), unless(fits))

    def _bitcast(self, dtype):
        if dtype.bits != self.dtype.bits:
            raise Undefined("the widths differ")
        known = self.bound == 0
        if self.dtype.is_float:
            known = known & (abs(self.value) > 0)
        return Tile(dtype, dtype.decode(self.dtype.encode(self.value).view(dtype.storage)), unless(known))

    def __neg__(self):
        return Tile(self.dtype, -self.value, self.error)

    def __invert__(self):
        return Tile(self.dtype, ~self.value, self.error)


def unless(known):
    return np.where(known, 0.0, np.inf)


def full(shape, value, dtype):
    if isinstance(value, Tile):
        return value.to(dtype).moved(lambda x: np.broadcast_to(x, shape))
    if not math.prod(shape) or not dtypes.holds(dtype, value):
        raise Undefined(f"there is no {shape} tile of {value} as {dtype}")
    number = dtype.round(np.float64(value)) if dtype.is_float else value
    return Tile(dtype, np.full(shape, number, dtype.carrier))


def as_tile(x):
    return x if isinstance(x, Tile) else full((), x, dtypes.type_of_literal(x))


def between(dtype, value, low, high):
    settled = (low == high) | np.isnan(value)
    return Tile(dtype, value, np.where(settled, 0, np.maximum(high - value, value - low)))


def rounded(dtype, value, error=None):
    """Any number within `error` of `value`, rounded to a float type."""
    near = dtype.round(value)
    if error is None or not np.any(error):
        return Tile(dtype, near)
    # The bounds are themselves computed in float64.
    reach = np.where((error > 0) & np.isfinite(value), error * (1 + 2.0**-30) + abs(value) * 2.0**-52, 0)
    result = between(dtype, near, dtype.round(value - reach), dtype.round(value + reach))
    return Tile(dtype, near, result.bound + unless(np.isfinite(error)))


def scaled(magnitude, error):
    """`|magnitude| * error`, which is zero with no error even if the magnitude is infinite."""
    return np.where(error > 0, abs(magnitude) * error, 0)


def promoted(a, b, divides=False):
    x, y = as_tile(a).dtype, as_tile(b).dtype
    if isinstance(a, Tile) != isinstance(b, Tile):
        literal, other = (y, x) if isinstance(a, Tile) else (x, y)
        if dtypes.yields_to(literal, other):
            x = y = other
    dtype = dtypes.promote(x, y, divides)
    return [v.to(dtype) if isinstance(v, Tile) else full((), v, dtype) for v in (a, b)]


def ordered(a, b):
    """As `promoted`, but a literal may lie outside the other operand's range."""
    for literal, tile in (a, b), (b, a):
        if isinstance(literal, Tile) or not isinstance(tile, Tile):
            continue
        if tile.dtype.is_fp8 and abs(literal) > tile.dtype.largest:
            return [as_tile(x).to(dtypes.float32) for x in (a, b)]
        if isinstance(literal, int) and not dtypes.holds(tile.dtype, literal):
            for wide in dtypes.int32, dtypes.int64, dtypes.uint64:
                keeps_signs = wide.is_signed or not tile.dtype.is_signed
                if wide.bits > tile.dtype.bits and keeps_signs and dtypes.holds(wide, literal):
                    return [x.to(wide) if x is tile else full((), x, wide) for x in (a, b)]
            raise Undefined("no type holds both")
    return promoted(a, b)


def either_error(a, b):
    return None if a.error is None and b.error is None else a.bound + b.bound


def integer_result(function, a, b):
    if a.dtype.is_float:
        raise Undefined("the operands must be integers")
    return Tile(a.dtype, function(a.value, b.value), either_error(a, b))


def arithmetic(a, b, divides=False):
    a, b = promoted(a, b, divides)
    if a.dtype is int1 or a.dtype.is_fp8:
        raise Undefined("the reference has no arithmetic on this type")
    return a, b


def add(a, b):
    a, b = arithmetic(a, b)
    if not a.dtype.is_float:
        return integer_result(np.add, a, b)
    for product, start in ((a, b), (b, a)):
        if product.as_accumulation and start.shape == product.shape:
            return product.as_accumulation(start)
    return rounded(a.dtype, a.value + b.value, either_error(a, b))


def subtract(a, b):
    a, b = arithmetic(a, b)
    if not a.dtype.is_float:
        return integer_result(np.subtract, a, b)
    if b.extremum_of is a and a.once_rounded is not None:
        a = a.once_rounded  # The extremum has rounded it, and a value is rounded one way.
    return rounded(a.dtype, a.value - b.value, either_error(a, b))


def multiply(a, b):
    a, b = arithmetic(a, b)
    if not a.dtype.is_float:
        return integer_result(np.multiply, a, b)
    product = a.value * b.value
    error = np.float64(0)
    if a.error is not None or b.error is not None:
        error = scaled(a.value, b.bound) + scaled(b.value, a.bound) + scaled(a.bound, b.bound)
    if a.dtype is float64:
        is_exact = (float32.round(a.value) == a.value) & (float32.round(b.value) == b.value)
        error = error + np.where(is_exact, 0, abs(product) * 2.0**-53)
    result = rounded(a.dtype, product, error)
    # A multiply-add may see the product unrounded.
    unrounded = np.where(np.isfinite(product), abs(product - result.value) + error, 0)
    loose = Tile(a.dtype, result.value, np.maximum(result.bound, unrounded))
    loose.once_rounded = result
    return loose


def divide(a, b):
    a, b = arithmetic(a, b, divides=True)
    if not a.dtype.is_float:
        a, b = a.to(float32), b.to(float32)
    quotient = a.value / b.value
    least = abs(b.value) - b.bound
    error = (a.bound + scaled(quotient, b.bound)) / least
    # Two units in the last place. By a power of two it may become a product, and be contracted.
    error = error + (2 * ULP * (abs(quotient) + error) + FLUSHED if a.dtype is float32 else FLUSHED**8)
    return rounded(a.dtype, quotient, error + unless((least > FLUSHED) & (least < 1 / FLUSHED)))


def remainder(a, b):
    a, b = arithmetic(a, b, divides=True)
    if a.dtype.is_float:
        return Tile(a.dtype, np.fmod(a.value, b.value), unless(a.bound + b.bound == 0))
    overflows = a.dtype.is_signed and (b.value == -1) & (a.unknown | (a.value == -(1 << a.dtype.bits - 1)))
    result = integer_result(np.fmod, a, b)
    return Tile(a.dtype, result.value, result.bound + unless(~((b.value == 0) | overflows)))


def quotient(a, b):
    a, b = arithmetic(a, b, divides=True)
    return integer_result(np.floor_divide, a - remainder(a, b), b)


def shift(function):
    def apply(a, b):
        x, y = arithmetic(a, b)
        if as_tile(a).dtype.is_signed != x.dtype.is_signed:
            raise Undefined("the reference does not shift across signedness")
        result = integer_result(function, x, y)
        return Tile(x.dtype, result.value, result.bound + unless((y.value >= 0) & (y.value < x.dtype.bits)))

    return apply


def bitwise(function):
    return lambda a, b: integer_result(function, *promoted(a, b))


def comparison(function):
    def apply(a, b):
        a, b = ordered(a, b)
        error = either_error(a, b)
        if error is not None and a.dtype.is_float:
            error = unless((error == 0) | (abs(a.value - b.value) > error))
        return Tile(int1, function(a.value, b.value), error)

    return apply


def _define_operators():
    operators = {
        "add": add,
        "sub": subtract,
        "mul": multiply,
        "truediv": divide,
        "floordiv": quotient,
        "mod": remainder,
        "lshift": shift(np.left_shift),
        "rshift": shift(np.right_shift),
        "and": bitwise(np.bitwise_and),
        "or": bitwise(np.bitwise_or),
        "xor": bitwise(np.bitwise_xor),
    }
    for name, function in operators.items():
        setattr(Tile, f"__{name}__", lambda a, b, f=function: f(a, b) if is_number(b) else NotImplemented)
        setattr(Tile, f"__r{name}__", lambda b, a, f=function: f(a, b))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(Tile, f"__{name}__", comparison(getattr(operator, name)))


def is_number(x):
    return isinstance(x, Tile | int | float)


_define_operators()
