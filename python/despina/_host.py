"""Answers the frontend's questions about the Python around a kernel, by the rules in
frontend/Host.h, and writes each down so that a launch can ask it again."""

from __future__ import annotations

import collections
import enum
import importlib
import linecache
import os
import sys
import types
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._arguments import foreign_type_name
from ._guards import MISSING, Ask, Guards, Question, read


class Kind(enum.IntEnum):
    NONE = 0
    BOOL = 1
    INT = 2
    FLOAT = 3
    STRING = 4
    TYPE = 5
    TUPLE = 6
    TUPLE_CLASS = 7
    BUILTIN = 8
    FUNCTION = 9
    OBJECT = 10
    AGGREGATE = 11
    AGGREGATE_CLASS = 12


class Value(NamedTuple):
    """A HostValue."""

    kind: int
    integer: int = 0
    real: float = 0.0
    text: str = ""
    elements: tuple[Value, ...] = ()
    fields: Sequence[str] = ()
    handle: int = 0


_named_tuple: Any = collections.namedtuple


def source_line(file: str, number: int) -> str:
    return linecache.getline(file, number).rstrip()


def _is_builtin_module(name: object) -> bool:
    return isinstance(name, str) and (
        name in ("math", "builtins") or f"{name}.".startswith("despina.language.")
    )


def _builtin_path(thing: Any) -> str | None:
    if isinstance(thing, types.ModuleType):
        return thing.__name__ if _is_builtin_module(thing.__name__) else None
    is_routine = isinstance(thing, (type, types.FunctionType, types.BuiltinFunctionType))
    if is_routine and _is_builtin_module(thing.__module__):
        return f"{thing.__module__}.{thing.__name__}"
    return None


def _resolve(path: str) -> Any:
    if path in sys.modules:
        return sys.modules[path]
    parent, _, name = path.rpartition(".")
    return getattr(_resolve(parent), name) if parent else importlib.import_module(name)


class Host:
    """Serves one compilation. `roots` are the objects among the launch's constants, and the
    questions' Guards go in `guards`."""

    def __init__(self, guards: list[Guards] | None = None, roots: Sequence[Any] = ()) -> None:
        self._guards = [] if guards is None else guards
        self._roots = tuple(roots)
        self._questions: dict[object, Question] = {}
        self._objects: dict[int, Any] = {}
        self._tuple_classes: dict[tuple[str, ...], Any] = {}

    def _handle(self, thing: Any) -> int:
        self._objects[id(thing)] = thing
        return id(thing)

    def encode(self, thing: Any) -> Value:
        if isinstance(thing, type):
            if issubclass(thing, tuple) and hasattr(thing, "_fields"):
                self._tuple_classes[(thing.__name__, *thing._fields)] = thing
                defaults = tuple(map(self.encode, getattr(thing, "_field_defaults", {}).values()))
                return Value(Kind.TUPLE_CLASS, text=thing.__name__, elements=defaults, fields=thing._fields)
        elif hasattr(type(thing), "__despina_constexpr__"):
            return self.encode(thing.value)
        elif isinstance(name := getattr(thing, "__despina_type__", None) or foreign_type_name(thing), str):
            return Value(Kind.TYPE, text=name)
        if thing is None:
            return Value(Kind.NONE)
        if isinstance(thing, np.generic) and isinstance(thing.item(), (int, float, str)):
            return self.encode(thing.item())
        if isinstance(thing, bool):
            return Value(Kind.BOOL, integer=int(thing))
        if isinstance(thing, (int, float, str)):
            origin = 0 if type(thing) in (int, float, str) else self._handle(thing)
            if isinstance(thing, str):
                return Value(Kind.STRING, text=str.__str__(thing), handle=origin)
            if isinstance(thing, int):
                return Value(Kind.INT, integer=int(thing), handle=origin)
            return Value(Kind.FLOAT, real=float(thing), handle=origin)
        if isinstance(thing, (tuple, list)):
            name = "list" if isinstance(thing, list) else ""
            if fields := getattr(thing, "_fields", ()):
                name = type(thing).__name__
                self._tuple_classes[(name, *fields)] = type(thing)
            return Value(Kind.TUPLE, text=name, elements=tuple(map(self.encode, thing)), fields=fields)
        if hasattr(type(thing), "__despina_function__"):
            return Value(Kind.FUNCTION, text=thing.__name__, handle=self._handle(thing))
        if isinstance(thing, type) and "__despina_fields__" in vars(thing):
            return Value(Kind.AGGREGATE_CLASS, text=thing.__name__, handle=self._handle(thing))
        if "__despina_fields__" in vars(type(thing)):
            return Value(Kind.AGGREGATE, text=type(thing).__name__, handle=self._handle(thing))
        if path := _builtin_path(thing):
            return Value(Kind.BUILTIN, text=path)
        words = type(thing).__name__
        if isinstance(thing, (type, types.ModuleType, types.FunctionType)):
            words = f"{'class' if isinstance(thing, type) else words} '{thing.__name__}'"
        return Value(Kind.OBJECT, text=words, handle=self._handle(thing))

    def _decode(self, value: Value) -> Any:
        kind, integer, real, text, elements, fields, handle = value
        if kind == Kind.TYPE:
            return _resolve("despina.language.str_to_ty")(text)
        if kind == Kind.BUILTIN:
            return _resolve(text)
        if kind in (Kind.FUNCTION, Kind.OBJECT):
            return self._objects[handle]
        items = tuple(map(self._decode, elements))
        if kind == Kind.TUPLE and fields:
            return (self._tuple_classes.get((text, *fields)) or _named_tuple(text, fields))._make(items)
        if kind == Kind.TUPLE:
            return items
        return (None, bool(integer), integer, real, text)[kind]

    def _note(self, key: object, ask: Ask, owner: Any, detail: Any, answer: Any) -> None:
        """Writes a question down. A constexpr in the answer adds one about its value."""
        self._questions[key] = Question.of(ask, owner, detail, answer)
        parts = [answer]
        for part in parts:
            if isinstance(part, (tuple, list)):
                parts += part
            elif hasattr(type(part), "__despina_constexpr__"):
                self._read(Ask.ATTRIBUTE, part, "value")

    def _read(self, ask: Ask, owner: Any, name: str) -> Any:
        key = ask, id(owner), name
        if key not in self._questions:
            answer = read(ask, owner, name)
            self.encode(answer)  # This refuses a list that holds itself.
            self._note(key, ask, owner, name, answer)
        return self._questions[key].answer

    def _answer(self, ask: Ask, owner: Any, name: str) -> Value | None:
        answer = self._read(ask, owner, name)
        return None if answer is MISSING else self.encode(answer)

    def source(self, function: int) -> tuple[str, bytes, int, Value, bool]:
        kernel = self._objects[function]
        python = kernel._function
        code = python.__code__
        defaults = [*(python.__defaults__ or ()), *(python.__kwdefaults__ or {}).values()]
        if any(self.encode(each).kind == Kind.TUPLE for each in python.__defaults__ or ()):
            self._read(Ask.ATTRIBUTE, python, "__defaults__")
        for name, default in (python.__kwdefaults__ or {}).items():
            if isinstance(default, (tuple, list)):
                self._read(Ask.GLOBAL, python.__kwdefaults__, name)
        place = os.fsencode(code.co_filename), kernel.starting_line_number
        return kernel._text, *place, self.encode(defaults), kernel._follows_python

    def lookup(self, function: int, name: str) -> Value | None:
        python = self._objects[function]._function
        # Python stores a name in this form: the micro sign, say, as the Greek letter.
        name = unicodedata.normalize("NFKC", name)
        if name in python.__code__.co_freevars:
            return self._answer(Ask.CELL, python.__closure__[python.__code__.co_freevars.index(name)], name)
        return self._answer(Ask.GLOBAL, python.__globals__, name)

    def visible_names(self, function: int) -> list[str]:
        python = self._objects[function]._function
        return [*python.__code__.co_freevars, *python.__globals__]

    def attribute(self, handle: int, name: str) -> Value | None:
        return self._answer(Ask.ATTRIBUTE, self._objects[handle], name)

    def call(self, function: Value, arguments: list[Value], keywords: list[str]) -> Value:
        callee = self._decode(function)
        values = [self._decode(argument) for argument in arguments]
        split = len(values) - len(keywords)
        detail = tuple(values[:split]), dict(zip(keywords, values[split:], strict=True))
        answer = read(Ask.CALL, callee, detail)
        value = self.encode(answer)
        # Despina's own functions, such as `cdiv`, depend on their arguments alone.
        if getattr(callee, "__module__", None) != "despina" or any(each[-1] for each in arguments):
            self._note(repr((function, arguments, keywords, value)), Ask.CALL, callee, detail, answer)
        return value

    def meaning(self, thing: Any) -> tuple[str, bool]:
        """All that the frontend is told of anything but a sequence, and whether it may ask for more."""
        if hasattr(type(thing), "__despina_constexpr__"):
            return "constexpr", True
        value = self.encode(thing)
        if value.kind == Kind.FUNCTION:
            return repr(value), False
        return repr(value[:-1]), value.handle != 0

    def finish(self) -> None:
        """Called when the frontend has made IR from the answers so far."""
        guards = Guards.of(self._roots, tuple(self._questions.values()), self.meaning)
        if all(guards.outline != other.outline for other in self._guards):
            self._guards.append(guards)


def replay(guards: Guards, roots: Sequence[Any]) -> Guards | str:
    return guards.replay(roots, Host().meaning)
