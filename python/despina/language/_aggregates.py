"""`@aggregate` classes, as Python sees them. The compiler asks such a class for two attributes:

__despina_fields__            each field's name, and the last word of its annotation
__despina_members__.of_NAME   the class's attribute NAME, and "staticmethod", "classmethod", "property" or ""
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from .._source import InlineFunction
from ._constexpr import constexpr

_Class = TypeVar("_Class", bound=type)
_Instance = TypeVar("_Instance")

_COMPLETE = "__despina_complete__"


class _Members:
    def __init__(self, owner: type, initializer: Any) -> None:
        self.owner, self.initializer = owner, initializer

    def __getattr__(self, question: str) -> tuple[Any, str]:
        name = question.removeprefix("of_")
        spaces: list[Any] = [vars(each) for each in self.owner.__mro__[:-1]]
        if name == "__init__":
            spaces = [{name: self.initializer}] if self.initializer else []
        for space in spaces:
            if name != question and name in space:
                member, decorator = space[name], ""
                if isinstance(member, (staticmethod, classmethod, property)):
                    decorator = type(member).__name__
                    member = member.fget if isinstance(member, property) else member.__func__
                return InlineFunction.of(member) if isinstance(member, FunctionType) else member, decorator
        raise AttributeError(question)


def _last_word(annotation: Any) -> str:
    return str(getattr(annotation, "__name__", annotation)).strip("'\"").partition("[")[0].rpartition(".")[2]


def _take_fields(self: Any, *args: Any, **kwargs: Any) -> None:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind) for name in self.__aggregate_fields__])
    for name, value in signature.bind_partial(*args, **kwargs).arguments.items():
        setattr(self, name, value)


def _completing(initializer: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initializer, updated=())
    def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        initializer(self, *args, **kwargs)
        for name in self.__aggregate_fields__:
            if not hasattr(self, name):
                raise TypeError(f"'{type(self).__name__}' needs a value for '{name}'")
            setattr(self, name, getattr(self, name))
        vars(self)[_COMPLETE] = True

    return initialize


def _constants_in(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_constants_in, value))
    return value if hasattr(value, "__despina_fields__") else constexpr(value)


def _set_field(self: Any, name: str, value: Any) -> None:
    annotations = dict(self.__despina_fields__)
    if name not in annotations:
        raise AttributeError(f"'{type(self).__name__}' has no field '{name}'")
    if _COMPLETE in vars(self):
        raise AttributeError(f"cannot assign to field '{name}' on immutable aggregate; use aggregate_replace")
    vars(self)[name] = constexpr(value) if annotations[name] == "constexpr" else _constants_in(value)


def aggregate(cls: _Class) -> _Class:
    """Makes a class whose instances are values in a kernel. Each annotation is a field: a `tl.tensor`,
    a `tl.constexpr`, a tuple or another aggregate. Its methods are inlined, and may overload operators."""
    fields: dict[str, str] = {}
    for base in reversed(cls.__mro__[1:-1]):
        if "__despina_fields__" not in vars(base):
            raise TypeError(f"Aggregates can only inherit from other aggregates, and {base.__name__} is none")
        fields.update(vars(base)["__despina_fields__"])
    fields.update((name, _last_word(hint)) for name, hint in inspect.get_annotations(cls).items())
    initializer = vars(cls).get("__init__")
    additions = {
        "__despina_fields__": tuple(fields.items()),
        "__despina_members__": _Members(cls, initializer),
        "__aggregate_fields__": tuple(fields),
        "__init__": _completing(initializer or _take_fields),
        "__setattr__": _set_field,
    }
    for name, addition in additions.items():
        setattr(cls, name, addition)
    return cls


def aggregate_replace(instance: _Instance, **changes: Any) -> _Instance:
    """A copy of an aggregate, with other values for some of its fields."""
    names = getattr(type(instance), "__aggregate_fields__", None)
    if names is None:
        raise TypeError(f"aggregate_replace expects an aggregate instance, not a {type(instance).__name__}")
    if unknown := changes.keys() - names:
        raise TypeError(f"'{type(instance).__name__}' has no field '{min(unknown)}'")
    return type(instance)(**{name: getattr(instance, name) for name in names} | changes)
