"""Finds the text from which Python compiled a function, although its file may have been edited."""

from __future__ import annotations
import __future__

import functools
import inspect
import linecache
import os
import time
import warnings
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NoReturn

# About when the program began.
_START = time.time() - time.process_time()


def _may_be_edited(file: str) -> bool:
    _, modified, _, path = (*linecache.cache.get(file, ()), None, None, None, None)[:4]
    return modified is not None and os.stat(str(path)).st_ctime > _START  # A notebook's cell has no time.


def _essence(code: CodeType) -> object:
    """What a function does, wherever it stands."""
    constants = [_essence(each) if isinstance(each, CodeType) else repr(each) for each in code.co_consts]
    return code.co_name, code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants


@functools.lru_cache(maxsize=2)
def _functions_in(text: str, flags: int) -> list[CodeType]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = [compile(text, "", "exec", flags, dont_inherit=True)]
    for code in found:
        found += (each for each in code.co_consts if isinstance(each, CodeType))
    return found


def _is_instrumented(code: CodeType) -> bool:
    """Whether pytest has rewritten its assertions, so that it matches no text."""
    return any(name.startswith("@py") for name in (*code.co_names, *code.co_varnames))


def find_source(function: FunctionType) -> tuple[list[str], int]:
    """The lines of the function's file, and the number of the function's first."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    if not _may_be_edited(code.co_filename):
        try:
            lines, index = inspect.findsource(function)
        except OSError:
            raise ValueError(
                f"the source of {function.__name__} cannot be read; define kernels in a file or a notebook"
            ) from None
        return lines, index + 1

    try:
        functions = _functions_in("".join(lines), code.co_flags & __future__.annotations.compiler_flag)
    except (SyntaxError, ValueError):
        functions = []
    functions = [each for each in functions if each.co_name == code.co_name]
    if _is_instrumented(code):
        places = [each.co_firstlineno for each in functions if each.co_firstlineno == code.co_firstlineno]
    else:
        places = [each.co_firstlineno for each in functions if _essence(each) == _essence(code)]
    if not places:
        raise ValueError(
            f"the source of {function.__name__} has changed since Python read {code.co_filename}; "
            "restart the program, or reload the module"
        )
    return lines, min(places, key=lambda line: abs(line - code.co_firstlineno))


def text_from(lines: list[str], first_line: int) -> str:
    return "".join(inspect.getblock(lines[first_line - 1 :]))


class InlineFunction:
    """A function with no @jit that the compiler inlines all the same, by Python's rules: its variables
    stay constants, and its loops unroll. Its source is read when a kernel first calls it."""

    __despina_function__ = True
    __name__: str
    _follows_python = True

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = inspect.unwrap(function)

    @staticmethod
    def of(function: FunctionType) -> InlineFunction:
        """The same one each time, which the frontend finds as an attribute of the function."""
        inline = vars(function).get("__despina_inline__")
        if inline is None or inline.__wrapped__ is not function:
            inline = vars(function)["__despina_inline__"] = InlineFunction(function)
        return inline

    @functools.cached_property
    def _place(self) -> tuple[list[str], int]:
        if self._function is not vars(self)["__wrapped__"]:
            raise ValueError(f"{self.__name__} has a decorator, so it can take only compile-time values")
        return find_source(self._function)

    @property
    def starting_line_number(self) -> int:
        return self._place[1]

    @property
    def _text(self) -> str:
        return text_from(*self._place)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(f"'{self.__name__}' works only inside a function that has @despina.jit")
