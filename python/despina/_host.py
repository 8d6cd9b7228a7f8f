"""Answers the frontend's questions about the Python around a kernel, and notices when an answer
stops being true. The rules are in frontend/Host.h."""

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


class Value(NamedTuple):
    """A HostValue."""

    kind: int
    integer: int = 0
    real: float = 0.0
    text: str = ""
    elements: tuple[Value, ...] = ()
    fields: Sequence[str] = ()
    handle: int = 0


_MISSING = object()
_UNSTABLE = object()  # Stands for an object that can change while it stays the same object.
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


def _read(space: Any, name: str) -> Any:
    """`space` is a dictionary, a closure's cell, or an object in a tuple."""
    if isinstance(space, dict):
        return space.get(name, _MISSING)
    if isinstance(space, tuple):
        return getattr(space[0], name, _MISSING)
    try:
        return space.cell_contents
    except ValueError:
        return _MISSING


def _can_change(thing: object) -> bool:
    return isinstance(thing, list) or (isinstance(thing, tuple) and any(map(_can_change, thing)))


class Guards:
    """What a kernel's compiled code took each outside name to mean. Every launch checks natively
    that the names still hold the same objects, and calls `hold` only if one does not."""

    def __init__(self) -> None:
        # Each is (space, name, the object or _UNSTABLE, its meaning, the object).
        self.entries: dict[tuple[int, str], tuple[Any, str, Any, str, Any]] = {}

    def add(self, space: Any, name: str, thing: Any) -> None:
        owner = space[0] if isinstance(space, tuple) else space
        witness = _UNSTABLE if _can_change(thing) else thing
        self.entries[id(owner), name] = (space, name, witness, _meaning(thing), thing)

    def hold(self) -> bool:
        for space, name, witness, meaning, _ in list(self.entries.values()):
            thing = _read(space, name)
            if thing is not witness:
                if _meaning(thing) != meaning:
                    return False
                self.add(space, name, thing)
        return True


def _meaning(thing: Any) -> str:
    return repr(Host(Guards()).encode(thing))


class Host:
    """Serves one compilation."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._objects: dict[int, Any] = {}

    def _handle(self, thing: Any) -> int:
        self._objects[id(thing)] = thing
        return id(thing)

    def encode(self, thing: Any) -> Value:
        if isinstance(thing, type):
            if issubclass(thing, tuple) and hasattr(thing, "_fields"):
                defaults = tuple(map(self.encode, getattr(thing, "_field_defaults", {}).values()))
                return Value(Kind.TUPLE_CLASS, text=thing.__name__, elements=defaults, fields=thing._fields)
        elif hasattr(type(thing), "__despina_constexpr__"):
            return self.encode(thing.value)
        elif isinstance(name := getattr(thing, "__despina_type__", None) or foreign_type_name(thing), str):
            return Value(Kind.TYPE, text=name)
        if thing is None:
            return Value(Kind.NONE)
        if isinstance(thing, (bool, np.bool_)):
            return Value(Kind.BOOL, integer=int(thing))
        if isinstance(thing, (int, np.integer)):
            return Value(Kind.INT, integer=int(thing))
        if isinstance(thing, (float, np.floating)):
            return Value(Kind.FLOAT, real=float(thing))
        if isinstance(thing, str):
            return Value(Kind.STRING, text=str.__str__(thing))
        if isinstance(thing, (tuple, list)):
            fields = getattr(thing, "_fields", ())
            name = type(thing).__name__ if fields else ""
            return Value(Kind.TUPLE, text=name, elements=tuple(map(self.encode, thing)), fields=fields)
        if hasattr(type(thing), "__despina_function__"):
            return Value(Kind.FUNCTION, text=thing.__name__, handle=self._handle(thing))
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
        if kind == Kind.TUPLE_CLASS:
            return _named_tuple(text, fields, defaults=items)
        if kind == Kind.TUPLE:
            return _named_tuple(text, fields)(*items) if fields else items
        return (None, bool(integer), integer, real, text)[kind]

    def _watch(self, space: Any, name: str) -> Value | None:
        thing = _read(space, name)
        if thing is _MISSING:
            return None
        self._guards.add(space, name, thing)
        return self.encode(thing)

    def _watch_name(self, function: types.FunctionType, name: str) -> Value | None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        return self._watch(cells.get(name, function.__globals__), name)

    def source(self, function: int) -> tuple[str, bytes, int, Value | None]:
        kernel = self._objects[function]
        code = kernel._function.__code__
        defaults = None if code.co_kwonlyargcount else self.encode(kernel._function.__defaults__ or ())
        return kernel._text, os.fsencode(code.co_filename), kernel.starting_line_number, defaults

    def lookup(self, function: int, name: str) -> Value | None:
        # Python stores a name in this form: the micro sign, say, as the Greek letter.
        return self._watch_name(self._objects[function]._function, unicodedata.normalize("NFKC", name))

    def visible_names(self, function: int) -> list[str]:
        python = self._objects[function]._function
        return [*python.__code__.co_freevars, *python.__globals__]

    def attribute(self, handle: int, name: str) -> Value | None:
        owner = self._objects[handle]
        space = getattr(owner, "__dict__", None)
        if isinstance(space, dict) and name in space:
            return self._watch(space, name)
        thing = getattr(owner, name, _MISSING)
        if thing is _MISSING:
            return None
        value = self.encode(thing)
        # A method or a property may be a new object each time, and an enumeration never changes.
        if value.kind != Kind.OBJECT and not isinstance(owner, (enum.Enum, enum.EnumMeta)):
            self._guards.add((owner,), name, thing)
        return value

    def call(self, handle: int, arguments: list[Value], keywords: list[str]) -> Value:
        callee = self._objects[handle]
        if isinstance(callee, types.FunctionType):
            for name in (*callee.__code__.co_names, *callee.__code__.co_freevars):
                self._watch_name(callee, name)
        values = [self._decode(argument) for argument in arguments]
        split = len(values) - len(keywords)
        return self.encode(callee(*values[:split], **dict(zip(keywords, values[split:], strict=True))))
