"""Operators that make each element from one element of each operand."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from .._builder import Builder, Value, widened
from .._sizes import Unsupported, known
from .registry import aten, prims, rule


def _named(*names: str) -> list[Any]:
    return [getattr(space, name) for name in names for space in (aten, prims) if hasattr(space, name)]


def _promoted(g: Builder, *operands: Any) -> list[Value]:
    """In the result's type."""
    return [g.cast(operand, g.result.dtype) for operand in operands]


def _common(g: Builder, a: Any, b: Any) -> list[Value]:
    """In the type that PyTorch compares them in."""

    def stand_in(x: Any) -> Any:
        if isinstance(x, Value):
            return torch.empty([1] * min(x.rank, 1), dtype=x.dtype, device="meta")
        return 0 if isinstance(x, torch.SymInt) else known(x)

    dtype = torch.result_type(stand_in(a), stand_in(b))
    if isinstance(b, (int, torch.SymInt)) and not dtype.is_floating_point and dtype != torch.bool:
        limits = torch.iinfo(dtype)
        if dtype != torch.int64 and not (isinstance(b, int) and limits.min <= b <= limits.max):
            raise Unsupported("a number may not fit the tensor's type")
    return [g.cast(x, dtype, rounds=True).to(torch.int8 if dtype == torch.bool else dtype) for x in (a, b)]


def _define(names: str, lower: Callable[..., Value]) -> None:
    """For operators whose operands all take the result's type."""
    rule(*_named(*names.split()))(lambda g, *operands: lower(*_promoted(g, *operands)))


def _calls(function: str) -> Callable[..., Value]:
    return lambda x, *others: x.apply(function, *others)


_CALLED = (
    "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sigmoid sin cos tan asin acos atan atan2 "
    "sinh cosh tanh asinh acosh atanh hypot erf erfc erfinv lgamma copysign"
)
for _name in _CALLED.split():
    _define(_name, _calls(_name))
for _name in ("floor", "ceil", "trunc"):
    _define(_name, lambda x, name=_name: x.apply(name) if x.is_float else x)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    rule(*_named(_name))(lambda g, a, b, name=_name: g.map(name, *_common(g, a, b)))


def maximum(a: Value, b: Any) -> Value:
    return a.apply("max" if a.is_float else "or" if a.dtype == torch.bool else "fmax", b)


def minimum(a: Value, b: Any) -> Value:
    return a.apply("min" if a.is_float else "and" if a.dtype == torch.bool else "fmin", b)


def is_nan(x: Value) -> Value:
    return x.ne(x)


def is_infinite(x: Value) -> Value:
    return x.apply("abs").eq(math.inf)


def _shifted(function: str) -> Callable[[Value, Value], Value]:
    def shift(x: Value, by: Value) -> Value:
        bits = 8 * x.dtype.itemsize
        beyond = x.apply("shr", bits - 1) if function == "shr" and x.dtype.is_signed else 0
        return x.graph.where((by < 0) | (by >= bits), beyond, x.apply(function, by))

    return shift


_define("neg", operator.neg)
_define("abs", lambda x: x.apply("abs") if x.dtype.is_signed else x)
_define("mul", lambda a, b: a & b if a.dtype == torch.bool else a * b)
_define("reciprocal", lambda x: 1 / x)
_define("maximum", maximum)
_define("minimum", minimum)
_define("fmax", lambda a, b: a.apply("fmax", b) if a.is_float else maximum(a, b))
_define("fmin", lambda a, b: a.apply("fmin", b) if a.is_float else minimum(a, b))
_define("fmod", _calls("fmod"))
_define("bitwise_and logical_and __and__", operator.and_)
_define("bitwise_or logical_or __or__", operator.or_)
_define("bitwise_xor logical_xor __xor__", operator.xor)
_define("bitwise_not logical_not", operator.invert)
_define("bitwise_left_shift __lshift__", _shifted("shl"))
_define("bitwise_right_shift __rshift__", _shifted("shr"))
_define("relu", lambda x: maximum(x, 0))
_define("silu", lambda x: x.widen() * x.widen().apply("sigmoid"))
_define("sign sgn", lambda x: x if x.dtype == torch.bool else (x > 0).to(x.dtype) - (x < 0).to(x.dtype))
_define("tanh_backward", lambda grad, y: grad.widen() * (1 - y.widen() * y.widen()))
_define("sigmoid_backward", lambda grad, y: grad.widen() * ((1 - y.widen()) * y.widen()))


@rule(aten.isnan)
def isnan(g: Builder, x: Value) -> Value:
    return is_nan(x)


@rule(aten.isinf)
def isinf(g: Builder, x: Value) -> Value:
    return is_infinite(x) if x.is_float else g.constant(False, torch.bool)


@rule(aten.round.default, prims.round)
def round_(g: Builder, x: Value) -> Value:
    return x.apply("round") if x.is_float else x


def _is_one(number: Any) -> bool:
    return isinstance(number, (int, float)) and number == 1


@rule(aten.add, prims.add)
def add(g: Builder, a: Any, b: Any, alpha: Any = 1) -> Value:
    a, b = _promoted(g, a, b)
    if a.dtype == torch.bool:
        return a | (b & alpha)
    return a + (b if _is_one(alpha) else b * alpha)


@rule(aten.sub, prims.sub)
def sub(g: Builder, a: Any, b: Any, alpha: Any = 1) -> Value:
    a, b = _promoted(g, a, b)
    return a - (b if _is_one(alpha) else b * alpha)


@rule(aten.rsub)
def rsub(g: Builder, a: Any, b: Any, alpha: Any = 1) -> Value:
    return sub(g, b, a, alpha)


def _has_other_sign(rest: Value, divisor: Value) -> Value:
    return rest.ne(0) & ((rest < 0) ^ (divisor < 0))


@rule(aten.remainder)
def remainder(g: Builder, a: Any, b: Any) -> Value:
    a, b = _promoted(g, a, b)
    rest = a.apply("fmod", b)
    return g.where(_has_other_sign(rest, b), rest + b, rest)


@rule(aten.floor_divide)
def floor_divide(g: Builder, a: Any, b: Any) -> Value:
    a, b = _promoted(g, a, b)
    rest = a.apply("fmod", b)
    if not a.is_float:
        return a.apply("trunc_div", b) - _has_other_sign(rest, b).to(a.dtype)
    # As in Python: the remainder is exact, so this quotient is within rounding of a whole number.
    a, b, rest = a.widen(), b.widen(), rest.widen()
    near = (a - rest) / b - _has_other_sign(rest, b).to(a.dtype)
    whole = near.apply("floor")
    whole = g.where(near - whole > 0.5, whole + 1, whole)
    return g.where(b.eq(0), a / b, g.where(near.eq(0), g.map("copysign", 0, a / b), whole))


@rule(aten.div, aten.true_divide)
def div(g: Builder, a: Any, b: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "floor":
        return floor_divide(g, a, b)
    dividend, divisor = _promoted(g, a, b)
    if not dividend.is_float:
        return dividend.apply("trunc_div", divisor)
    # On a GPU, PyTorch multiplies by a number's reciprocal. For a power of two that is exact.
    if (
        isinstance(b, (int, float))
        and 1e-30 < abs(b) < 1e30
        and (g.device.type == "cuda" or abs(math.frexp(b)[0]) == 0.5)
    ):
        quotient = dividend * (1 / b)
    else:
        quotient = dividend / divisor
    return quotient.apply("trunc") if rounding_mode else quotient


@rule(prims.div)
def quotient(g: Builder, a: Any, b: Any) -> Value:
    return div(g, a, b)


def power(x: Value, exponent: Any) -> Value:
    if isinstance(exponent, (int, float)):
        special: dict[float, Callable[[], Value]] = {
            0: lambda: x.graph.constant(1, x.dtype).expand(x.shape),
            1: lambda: x,
            2: lambda: x * x,
            3: lambda: x * x * x,
        }
        if x.is_float:
            special[0.5], special[-0.5] = lambda: x.apply("sqrt"), lambda: x.apply("rsqrt")
            special[-1], special[-2] = lambda: 1 / x, lambda: 1 / (x * x)
        if exponent in special:
            return special[exponent]()
    if not x.is_float:
        raise Unsupported("it raises integers to a power")
    return x.apply("pow", x.graph.cast(exponent, x.dtype))


@rule(aten.pow, prims.pow)
def pow_(g: Builder, x: Any, exponent: Any) -> Value:
    if g.result.dtype == torch.bool:
        raise Unsupported("it raises booleans to a power")
    return power(g.cast(x, widened(g.result.dtype)), exponent)


@rule(aten.where.self, prims.where)
def where(g: Builder, condition: Value, a: Any, b: Any) -> Value:
    return g.where(condition.to(torch.bool), *_promoted(g, a, b))


@rule(aten.masked_fill)
def masked_fill(g: Builder, x: Value, mask: Value, value: Any) -> Value:
    return g.where(mask, g.cast(value, x.dtype, rounds=True), x)


@rule(aten.clamp, aten.clamp_min)
def clamp(g: Builder, x: Value, min: Any = None, max: Any = None) -> Value:
    (x,) = _promoted(g, x)
    x = x if min is None else maximum(x, g.cast(min, x.dtype, rounds=True))
    return x if max is None else minimum(x, g.cast(max, x.dtype, rounds=True))


@rule(aten.clamp_max)
def clamp_max(g: Builder, x: Value, max: Any) -> Value:
    return clamp(g, x, None, max)


@rule(aten.hardtanh)
def hardtanh(g: Builder, x: Value, low: Any = -1, high: Any = 1) -> Value:
    if not x.is_float:
        raise Unsupported("its bounds may not fit the tensor's type")
    return clamp(g, x, low, high)


@rule(aten.gelu)
def gelu(g: Builder, x: Value, approximate: str = "none") -> Value:
    x = x.widen()
    if approximate == "tanh":  # (1 + tanh(u)) / 2 is sigmoid(2 u).
        return x * (x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi)).apply("sigmoid")
    return x * 0.5 * (1 + (x * math.sqrt(0.5)).apply("erf"))


@rule(aten.softplus)
def softplus(g: Builder, x: Value, beta: Any = 1, threshold: Any = 20) -> Value:
    x = x.widen()
    scaled = x if _is_one(beta) else x * beta
    smooth = scaled.apply("exp").apply("log1p")
    return g.where(scaled > threshold, x, smooth if _is_one(beta) else smooth / beta)


@rule(aten.threshold_backward)
def threshold_backward(g: Builder, grad: Value, x: Value, threshold: Any) -> Value:
    return g.where(x <= g.constant(threshold, x.dtype, rounds=True), 0, grad)
