"""`tl.constexpr`, as Python sees it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any


def unwrap(thing: Any) -> Any:
    return thing.value if isinstance(thing, constexpr) else thing


_Method = Callable[["constexpr", Any], Any]


def _binary(apply: Callable[[Any, Any], Any]) -> _Method:
    return lambda self, other: constexpr(apply(self.value, unwrap(other)))


def _both_ways(apply: Callable[[Any, Any], Any]) -> tuple[_Method, _Method]:
    return _binary(apply), _binary(lambda own, other: apply(other, own))


def _unary(apply: Callable[[Any], Any]) -> Callable[[constexpr], constexpr]:
    return lambda self: constexpr(apply(self.value))


class constexpr:
    """A value that is known when the kernel is compiled.

    As an annotation it makes a parameter, or a variable, such a value: the kernel is compiled once
    for each value of the parameter, which may size a tile or choose a branch.
    """

    __despina_constexpr__ = True

    def __init__(self, value: Any) -> None:
        self.value = unwrap(value)

    def __class_getitem__(cls, _: object) -> Any:
        return cls

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self.value)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __neg__ = _unary(operator.neg)
    __pos__ = _unary(operator.pos)
    __invert__ = _unary(operator.invert)
    logical_and = _binary(lambda own, other: own and other)
    logical_or = _binary(lambda own, other: own or other)

    def __eq__(self, other: object) -> bool:
        return bool(self.value == unwrap(other))

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.value)

    def __getitem__(self, index: Any) -> Any:
        return self.value[unwrap(index)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"


class constexpr_type:
    """The type of a constexpr, which is its value."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, constexpr_type) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)
