"""The module that `import triton` gives under the alias: Despina, with Triton's defaults."""

from __future__ import annotations

import functools
import importlib.machinery
import sys
import types
from collections.abc import Callable
from typing import Any

from ._alias import TRITON_VERSION
from .errors import DespinaError, KernelFault
from .runtime.jit import JITFunction


class _TritonFunction(JITFunction):
    _tf32_by_default = True


def _jit(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    return functools.partial(_TritonFunction, **options) if fn is None else _TritonFunction(fn, **options)


_despina = sys.modules["despina"]
triton = types.ModuleType("triton", "Despina, under Triton's name.")
vars(triton).update(
    __getattr__=functools.partial(getattr, _despina),
    __file__=_despina.__file__,
    __spec__=importlib.machinery.ModuleSpec("triton", None, origin=_despina.__file__, is_package=True),
    __version__=TRITON_VERSION,
    InterpreterError=KernelFault,
    TritonError=DespinaError,
    jit=_jit,
)
