"""Stands for Gluon where the real Triton is not installed, so that libraries which have some Gluon
kernels can be imported."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

from .errors import CompilationError
from .runtime.jit import JITFunction


class _Name:
    """Any of Gluon's types, layouts or functions."""

    def __getattr__(self, name: str) -> _Name:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **_: Any) -> Any:
        is_decorating = len(args) == 1 and isinstance(args[0], (type, types.FunctionType))
        return args[0] if is_decorating else self

    def __or__(self, _: object) -> _Name:
        return self

    __ror__ = __getitem__ = __or__
    __iter__ = None


class _GluonFunction(JITFunction):
    @property
    def _launcher(self) -> Any:
        raise CompilationError(
            f"error: {self.__name__} is written in Gluon, which Despina does not compile\n"
            "note: install Triton, and it will compile this kernel while Despina compiles the others"
        )


def _jit(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    return functools.partial(_GluonFunction, **options) if fn is None else _GluonFunction(fn, **options)


@functools.cache
def module(name: str) -> types.ModuleType:
    """It has no `__spec__`, so a library that asks `find_spec` first learns that Gluon is missing."""
    made = types.ModuleType(name)
    if name == "triton.experimental":
        vars(made).update(gluon=module(f"{name}.gluon"))
    else:
        vars(made).update(__getattr__=_Name().__getattr__, jit=_jit)
    return made
