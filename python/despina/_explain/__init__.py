"""What `explain` says. The text is made here; `page` draws what a notebook or a browser shows."""

from __future__ import annotations

import collections
import dataclasses
import linecache
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any


def summarize(name: str, arch: str, threads: int, shared: int, registers: int, spilled: int) -> str:
    uses = f"{registers} registers, {spilled} bytes spilled"
    if not registers:
        uses = "registers and spills are known only with a GPU or ptxas"
    return f"{name} for {arch}: {threads} threads, {shared} bytes of shared memory, {uses}"


def render_remarks(remarks: Iterable[tuple[str, int, str, str]]) -> Iterator[str]:
    by_place: dict[tuple[str, int], collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for file, line, text, _ in remarks:
        by_place[file, line][text] += 1
    for (file, line), texts in sorted(by_place.items()):
        if file:
            yield f"{os.path.basename(file)}:{line}: {linecache.getline(file, line).strip()}"
        for text, count in texts.items():
            yield f"    {text}" + (f" ({count} times)" if count > 1 else "")


@dataclasses.dataclass
class Subject:
    """One compiled kernel."""

    heading: str
    remarks: Sequence[tuple[str, int, str, str]]  # As a compiler.Remark.
    outline: Any
    ptx: str
    counters: Sequence[Mapping[str, Any]] = ()  # Of a launch, by line.

    def explain(self) -> Explanation:
        explanation = Explanation("\n".join([self.heading, *render_remarks(self.remarks)]))
        explanation._subject = self
        return explanation


class Explanation(str):
    """The text, which a notebook shows as a page."""

    _subject: Subject

    def _repr_html_(self) -> str:
        from .page import draw_for_notebook

        return draw_for_notebook(self._subject)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)
