"""What compiled code took the Python around it to mean: the questions that the frontend asked, in
order, with their answers.

Each launch asks them again, natively, and is content if it gets the same objects or equal numbers.
If not, `Guards.replay` decides. An object may have been replaced by one that answers alike, so
there each later question goes to the replacement:

    settings = make_settings()     a new object each time
    settings.gain                  asked of the new one: still the integer 2?
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

MISSING = object()

# What the frontend is told of an object, and whether it may then ask the object questions.
Meaning = Callable[[Any], tuple[str, bool]]


class Ask(enum.IntEnum):
    """As in python/native/Guards.cpp."""

    GLOBAL = 0  # The owner is a dictionary.
    CELL = 1
    ATTRIBUTE = 2
    CALL = 3  # The detail is the arguments and the keywords. For the others it is a name.


def read(ask: Ask, owner: Any, detail: Any) -> Any:
    if ask is Ask.GLOBAL:
        return owner.get(detail, MISSING)
    if ask is Ask.ATTRIBUTE:
        return getattr(owner, detail, MISSING)
    if ask is Ask.CALL:
        return owner(*detail[0], **detail[1])
    try:
        return owner.cell_contents
    except ValueError:
        return MISSING


def _rebuild(thing: Any, replace: Callable[[Any], Any]) -> Any:
    """With a copy of each list, and anything but a sequence replaced."""
    if not isinstance(thing, (tuple, list)):
        return replace(thing)
    items = [_rebuild(item, replace) for item in thing]
    if isinstance(thing, list):
        return items
    if all(new is old for new, old in zip(items, thing, strict=True)):
        return thing
    return tuple.__new__(type(thing), items)


class Question(NamedTuple):
    ask: Ask
    owner: Any
    detail: Any
    answer: Any

    @staticmethod
    def of(ask: Ask, owner: Any, detail: Any, answer: Any) -> Question:
        return Question(ask, owner, detail, _rebuild(answer, lambda part: part))

    def operands(self, replace: Callable[[Any], Any]) -> tuple[Any, Any]:
        if self.ask is Ask.CALL:
            arguments, keywords = self.detail
            keywords = {name: _rebuild(value, replace) for name, value in keywords.items()}
            return replace(self.owner), (_rebuild(arguments, replace), keywords)
        return replace(self.owner) if self.ask is Ask.ATTRIBUTE else self.owner, self.detail

    def __str__(self) -> str:
        if self.ask is Ask.CALL:
            return f"the result of '{getattr(self.owner, '__name__', type(self.owner).__name__)}'"
        return f"'{self.detail}'"


class Guards(NamedTuple):
    roots: tuple[Any, ...]
    questions: tuple[Question, ...]
    outline: str  # The same for Guards that ask the same and expect the same.

    @staticmethod
    def of(roots: tuple[Any, ...], questions: tuple[Question, ...], meaning: Meaning) -> Guards:
        numbers: dict[int, int] = {}

        def describe(thing: Any) -> object:
            words, is_object = meaning(thing)
            return numbers.setdefault(id(thing), len(numbers)) if is_object else words

        outline = [_rebuild(list(roots), describe)]
        for question in questions:
            owner, detail = question.operands(describe)
            space = id(owner) if question.ask in (Ask.GLOBAL, Ask.CELL) else owner
            outline.append((question.ask, space, detail, _rebuild(question.answer, describe)))
        return Guards(roots, questions, repr(outline))

    def replay(self, roots: Sequence[Any], meaning: Meaning) -> Guards | str:
        """The same Guards about today's objects, or what has changed."""
        successors: dict[int, Any] = {}
        predecessors: dict[int, Any] = {}

        def is_alike(old: Any, new: Any) -> bool:
            if isinstance(old, (tuple, list)):
                same_kind = isinstance(new, list) if isinstance(old, list) else type(new) is type(old)
                return same_kind and len(old) == len(new) and all(map(is_alike, old, new))
            if type(old) is not type(new) or (old is MISSING) != (new is MISSING):
                return False
            words, is_object = meaning(old)
            if old is not new and meaning(new)[0] != words:
                return False
            # The kernel may have asked whether two of them are one object.
            return not is_object or (
                successors.setdefault(id(old), new) is new and predecessors.setdefault(id(new), old) is old
            )

        if not is_alike(self.roots, tuple(roots)):
            return "an object among its arguments"
        questions = []
        for question in self.questions:
            owner, detail = question.operands(lambda old: successors.get(id(old), old))
            try:
                answer = read(question.ask, owner, detail)
            except Exception:  # Compiling again will report it.
                return str(question)
            if not is_alike(question.answer, answer):
                return str(question)
            questions.append(Question.of(question.ask, owner, detail, answer))
        return Guards(tuple(roots), tuple(questions), self.outline)
