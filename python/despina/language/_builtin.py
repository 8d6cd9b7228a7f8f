"""The functions of this package only describe the language: the compiler knows each by its name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeVar, cast

if TYPE_CHECKING:
    from ._constexpr import constexpr
    from ._tensor import tensor

Operand: TypeAlias = "tensor | constexpr | float"
Index: TypeAlias = "tensor | constexpr | int"
Constant: TypeAlias = "constexpr | int"
Flag: TypeAlias = "constexpr | bool | int"
Word: TypeAlias = "constexpr | str"
Shape: TypeAlias = "Sequence[Constant]"

_Function = TypeVar("_Function", bound=Callable[..., Any])


def refuse(name: str) -> NoReturn:
    raise ValueError(f"'{name}' works only inside a function that has @despina.jit")


def builtin(function: _Function) -> _Function:
    return cast(_Function, functools.wraps(function)(lambda *args, **kwargs: refuse(function.__name__)))


def must_use_result(x: Any, s: object = True) -> Any:
    """Makes it an error to call the function as a statement. The decorator may be given a reason."""
    return must_use_result if isinstance(x, str) else x
