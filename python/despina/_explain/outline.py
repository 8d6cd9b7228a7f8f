"""The scheduled IR, as jit/Outline.h gives it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

Place = tuple[str, int]


class Layout(NamedTuple):
    shape: tuple[int, ...]
    lanes: tuple[int, ...]
    warps: tuple[int, ...]


class Op(NamedTuple):
    name: str
    place: Place
    numbers: dict[str, int]
    tiles: list[tuple[str, Layout]]  # With the type of their elements.
    regions: list[list[Op]]

    @staticmethod
    def read(outline: Any) -> Op:
        name, file, line, numbers, tiles, regions = outline
        tiles = [(element, Layout(*map(tuple, layout))) for element, *layout in tiles]
        return Op(name, (file, line), numbers, tiles, [[Op.read(op) for op in ops] for ops in regions])

    def walk(self) -> Iterator[Op]:
        yield self
        for ops in self.regions:
            for op in ops:
                yield from op.walk()
