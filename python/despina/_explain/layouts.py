"""Draws which thread holds each element of a tile. ir/Layout.h explains the bits."""

from __future__ import annotations

import math

from .markup import Markup, tag
from .outline import Layout

_MOST_ROWS, _MOST_COLUMNS, _CELL, _MAP = 16, 32, 15, 160


def _bits(extent: int) -> int:
    return (extent - 1).bit_length()


def _holder(index: int, bases: tuple[int, ...]) -> int:
    """The first lane or warp that has the element."""
    return sum(1 << bit for bit, basis in enumerate(bases) if index & basis)


def _colour(warp: int, is_dark: bool = False) -> str:
    return f"hsl({(210 + 137 * warp) % 360},55%,{74 if is_dark else 86}%)"


def _cell(x: float, y: float, width: float, height: float, colour: str, label: str) -> list[Markup]:
    box = tag("rect", x=f"{x:g}", y=f"{y:g}", width=f"{width:g}", height=f"{height:g}", fill=colour)
    fits = label and min(width, height) >= 10
    return [box, tag("text", label, x=f"{x + width / 2:g}", y=f"{y + height / 2:g}")] if fits else [box]


class _Plane:
    """A tile's padded indices as rows and columns. Leading axes are stacked, and a vector is folded."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        bits = sum(map(_bits, layout.shape))
        self.is_folded = len(layout.shape) == 1 and bits > 5
        self.columns = _MOST_COLUMNS if self.is_folded else 1 << _bits(layout.shape[-1])
        self.rows = (1 << bits) // self.columns

    def is_padding(self, index: int) -> bool:
        for extent in reversed(self.layout.shape):
            index, coordinate = divmod(index, 1 << _bits(extent))
            if coordinate >= extent:
                return True
        return False

    def corner(self) -> Markup:
        rows, columns = min(self.rows, _MOST_ROWS), min(self.columns, _MOST_COLUMNS)
        cells = []
        for row in range(rows):
            for column in range(columns):
                index = row * self.columns + column
                lane, warp = _holder(index, self.layout.lanes), _holder(index, self.layout.warps)
                shown = ("#8882", "") if self.is_padding(index) else (_colour(warp, lane % 2 == 1), str(lane))
                cells.append(_cell(column * _CELL, row * _CELL, _CELL, _CELL, *shown))
        part = "" if (rows, columns) == (self.rows, self.columns) else f", in the first {rows}×{columns}"
        return _figure(cells, columns * _CELL, rows * _CELL, f"Lanes{part}")

    def warps(self) -> Markup:
        """One cell is the largest block that always belongs to one warp."""
        bases = [basis for basis in self.layout.warps if basis]
        wide = min([self.columns, *(basis for basis in bases if basis < self.columns)])
        high = min([self.rows, *(basis // self.columns for basis in bases if basis >= self.columns)])
        rows, columns = min(self.rows // high, _MOST_ROWS), min(self.columns // wide, _MOST_ROWS)
        width, height = _MAP / columns, _MAP / rows
        cells = []
        for row in range(rows):
            for column in range(columns):
                warp = _holder(row * high * self.columns + column * wide, self.layout.warps)
                cells.append(_cell(column * width, row * height, width, height, _colour(warp), str(warp)))
        is_whole = (rows * high, columns * wide) == (self.rows, self.columns)
        part = "" if is_whole else f", in the first {rows * high}×{columns * wide}"
        return _figure(cells, _MAP, _MAP, f"Warps, {high}×{wide} a cell{part}")


def _figure(cells: list[list[Markup]], width: int, height: int, caption: str) -> Markup:
    return tag("figure", tag("svg", cells, width=width, height=height), tag("figcaption", caption))


def draw_layout(name: str, layout: Layout) -> Markup:
    plane, threads = _Plane(layout), layout.lanes + layout.warps
    copies = 1 << threads.count(0)
    held = plane.rows * plane.columns * copies >> len(threads)
    is_padded = math.prod(layout.shape) < plane.rows * plane.columns
    facts = [f"{'up to ' if is_padded else ''}{held} in each thread"]
    facts += [f"each element in {copies} threads, of which the first is drawn"] if copies > 1 else []
    facts += [f"drawn {_MOST_COLUMNS} to a row"] if plane.is_folded else []
    facts += ["leading axes are stacked"] if len(layout.shape) > 2 else []
    summary = tag("summary", tag("b", name), f" {'×'.join(map(str, layout.shape))}: {'; '.join(facts)}")
    is_matrix = sum(extent > 1 for extent in layout.shape) > 1
    pictures = [plane.warps()] if any(layout.warps) else []
    return tag(
        "details",
        summary,
        tag("div", pictures, plane.corner(), kind="figures"),
        open="" if is_matrix else None,
    )
