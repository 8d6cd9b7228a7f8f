"""Indices as text of the graph dialect, and PyTorch's symbolic sizes as its symbols."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true
from torch.utils._sympy.functions import FloorDiv, Max
from torch.utils._sympy.printers import PythonPrinter

Size = Any  # An int or a torch.SymInt.

_MOST_SYMBOLS = 96


class Unsupported(Exception):
    """This use of an operator is left to PyTorch, for the reason given."""


class BetterChannelsLast(Unsupported):
    """A convolution that is left to its library, which is fastest with the channels innermost."""


def same(a: Size, b: Size) -> bool:
    """Whether two sizes are equal in every call. Asking adds no guard."""
    return statically_known_true(a == b)


def likely(size: Size) -> int:
    return size.node.hint if isinstance(size, torch.SymInt) else size


def known(number: Any) -> Any:
    """A number that a rule needs now."""
    if isinstance(number, torch.SymInt) and number.node.expr.is_number:
        return int(number.node.expr)
    if isinstance(number, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        raise Unsupported("an argument changes from call to call")
    return number


def _hint(expr: sympy.Expr, shapes: Any) -> int:
    """Its value in the call that is being traced."""
    if free_unbacked_symbols(expr):
        raise Unsupported("a size depends on data")
    return int(expr.xreplace(shapes.backed_var_to_val))


def _plain(number: Any) -> sympy.Expr:
    """Its expression, less the exact quotients and idle maxima that reshapes leave in it."""
    shapes = number.node.shape_env

    def divide(top: sympy.Expr, bottom: sympy.Expr) -> sympy.Expr:
        quotient = sympy.cancel(top / bottom)
        return quotient if quotient.is_polynomial() and quotient.is_integer else FloorDiv(top, bottom)

    def greatest(*parts: sympy.Expr) -> sympy.Expr:
        least = max(parts, key=lambda part: shapes.bound_sympy(part).lower)
        is_idle = all(part is least or shapes.bound_sympy(least - part).lower >= 0 for part in parts)
        return least if is_idle else Max(*parts)

    expr = number.node.expr
    return expr.replace(FloorDiv, divide).replace(Max, greatest) if expr.has(FloorDiv, Max) else expr


class _HostPrinter(PythonPrinter):
    def __init__(self, sources: dict[sympy.Expr, str]) -> None:
        super().__init__()
        self.sources = sources

    def _print(self, expr: Any, **options: Any) -> str:
        if isinstance(expr, sympy.Basic) and expr in self.sources:
            return self.sources[expr]
        if isinstance(expr, sympy.Symbol):
            raise Unsupported("a size depends on data")
        return super()._print(expr, **options)


class Symbols:
    """The graph's symbols `s0`, `s1`, ..., and how the host computes each."""

    def __init__(self) -> None:
        self.sources: dict[sympy.Expr, str] = {}  # What the arguments give directly.
        self.definitions: list[str] = []
        self.ranges: list[list[int]] = []  # The least and the likely value of each.
        self._names: dict[sympy.Expr, str] = {}

    def offer(self, number: Any, source: str) -> None:
        if isinstance(number, torch.SymInt) and not number.node.expr.is_number:
            self.sources.setdefault(_plain(number), source)

    def host(self, number: Any) -> str:
        """As an expression in Python."""
        if not isinstance(number, (torch.SymInt, torch.SymFloat, torch.SymBool)):
            return repr(number)
        return self.host_expression(_plain(number))

    def host_expression(self, expr: sympy.Basic) -> str:
        return _HostPrinter(self.sources).doprint(expr)

    def host_tuple(self, numbers: Sequence[Size]) -> str:
        return f"({', '.join(map(self.host, numbers))}{',' * (len(numbers) == 1)})"

    def _symbol(self, expr: sympy.Expr, shapes: Any, least: int) -> str:
        if expr not in self._names:
            if len(self._names) == _MOST_SYMBOLS:
                raise Unsupported("too many sizes vary")
            hint = _hint(expr, shapes)
            self.definitions.append(self.host_expression(expr))
            self.ranges.append([int(max(shapes.bound_sympy(expr).lower, least)), hint])
            self._names[expr] = f"s{len(self._names)}"
        return self._names[expr]

    def _product(self, expr: sympy.Expr, shapes: Any, least: int) -> str:
        coefficient, factors = expr.as_coeff_mul()
        names = []
        for factor in factors:
            base, power = factor.as_base_exp()
            if not (power.is_Integer and power > 0):
                base, power = factor, 1
            if least == 0 and _hint(base, shapes) < 0:
                base, coefficient = -base, coefficient * (-1) ** power
            names += [self._symbol(base, shapes, least)] * int(power)
        if not coefficient.is_Integer:
            return self._symbol(expr, shapes, least)
        return f"({' * '.join([*names, str(coefficient)])})"

    def extent(self, size: Size) -> str:
        """As one product, in which each sum is a symbol of its own. The algebra divides by those."""
        if not isinstance(size, torch.SymInt):
            return str(int(size))
        expr = _plain(size)
        return self._product(sympy.factor(expr) if expr.is_Add else expr, size.node.shape_env, 0)

    def offset(self, number: Size | Index) -> str:
        if not isinstance(number, torch.SymInt):
            return str(int(number) if isinstance(number, bool) else number)
        terms = sympy.Add.make_args(_plain(number))
        return f"({' + '.join(self._product(term, number.node.shape_env, -(2**31)) for term in terms)})"


class Index:
    """An expression in an op's variables. It is multiplied and divided only by sizes."""

    def __init__(self, text: str, symbols: Symbols) -> None:
        self.text, self.symbols = text, symbols

    def __str__(self) -> str:
        return self.text

    def _with(self, operator: str, other: str) -> Index:
        return Index(f"({self.text} {operator} {other})", self.symbols)

    def __add__(self, other: Size | Index) -> Index:
        return self._with("+", self.symbols.offset(other))

    def __sub__(self, other: Size | Index) -> Index:
        return self._with("-", self.symbols.offset(other))

    def __neg__(self) -> Index:
        return self * -1

    def __mul__(self, size: Size) -> Index:
        return self._with("*", self.symbols.extent(size))

    def __floordiv__(self, size: Size) -> Index:
        return self._with("floordiv", self.symbols.extent(size))

    def __mod__(self, size: Size) -> Index:
        return self._with("mod", self.symbols.extent(size))
