"""Puts one kernel's source, counts, layouts and schedules together, with no script and no link."""

from __future__ import annotations

import collections
import inspect
import linecache
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import Subject
from .layouts import draw_layout
from .markup import Markup, join, tag
from .outline import Layout, Op, Place
from .schedules import draw_schedules

# The simulator's counters that a page shows, with their headings.
_RUN_COUNTS = {
    "instructions": "Executed",
    "flops": "FLOP",
    "tensor_flops": "Tensor FLOP",
    "global_load_bytes": "Bytes loaded",
    "global_store_bytes": "Bytes stored",
    "global_sectors": "Sectors",
    "shared_bank_conflicts": "Bank conflicts",
}
# These make or pass on tiles that cost nothing.
_SILENT = ("arith.constant", "scf.", "tile.splat", "tile.dot_wait")

Counts = dict[str, collections.Counter[Place]]


def _count_instructions(ptx: str) -> collections.Counter[Place]:
    names = {
        number.decode(): os.fsdecode(name.decode("unicode_escape").encode("latin-1"))
        for number, name in re.findall(rb'\.file\s+(\d+)\s+"(.*)"', ptx.encode())
    }
    counts: collections.Counter[Place] = collections.Counter()
    place = "", 0
    for line in ptx.splitlines():
        if location := re.match(r"\s*\.loc\s+(\d+)\s+(\d+)", line):
            place = names.get(location[1], ""), int(location[2])
        elif re.match(r"\s*[@a-z].*;", line):
            counts[place] += 1
    return counts


def _functions(places: Iterable[Place]) -> Iterator[list[Place]]:
    """The lines of each function that holds one of the places."""
    shown: set[Place] = set()
    for file, line in places:
        text = linecache.getlines(file)
        if (file, line) in shown or not 0 < line <= len(text):
            continue
        first = next((at for at in range(line, 0, -1) if re.match(r"\s*def\s", text[at - 1])), line)
        last = max(line, first + len(inspect.getblock(text[first - 1 :])) - 1)
        yield (block := [(file, at) for at in range(first, last + 1) if (file, at) not in shown])
        shown.update(block)


def _brief(count: int) -> str:
    for size, letter in ((10**12, "T"), (10**9, "G"), (10**6, "M"), (10**3, "k")):
        if count >= 10 * size:
            return f"{count / size:,.0f}{letter}"
    return str(count or "")


class _Page:
    def __init__(self, subject: Subject) -> None:
        self.kernel = Op.read(subject.outline)
        self.remarks: dict[Place, dict[str, Markup]] = collections.defaultdict(dict)
        for file, line, text, kind in subject.remarks:
            self.remarks[file, line][text] = tag(
                "div", text, kind=f"remark {kind.replace(' ', '-')}", title=kind
            )
        ops = [op for op in self.kernel.walk() if op.name != "builtin.module"]
        self.places = list(dict.fromkeys([op.place for op in ops] + list(self.remarks)))

        self.layouts: dict[Layout, str] = {}
        self.tiles: dict[Place, dict[Layout, dict[str, None]]] = collections.defaultdict(dict)
        for op in sorted(ops, key=lambda op: op.place):
            for element, layout in () if op.name.startswith(_SILENT) else op.tiles:
                self.layouts.setdefault(layout, f"L{len(self.layouts) + 1}")
                element = "ptr" if element.startswith("!") else element
                self.tiles[op.place].setdefault(layout, {})[element] = None

        self.counts: Counts = {"PTX": _count_instructions(subject.ptx)}
        for name, heading in _RUN_COUNTS.items():
            counted = +collections.Counter({(c["file"], c["line"]): c[name] for c in subject.counters})
            self.counts |= {heading: counted} if counted else {}

    def name_lines(self, places: list[Place]) -> str:
        def name(file: str, line: int) -> str:
            return str(line) if file == self.places[0][0] else f"{os.path.basename(file)}:{line}"

        return ", ".join(name(*place) for place in sorted(places) if place[1])

    def row(self, place: Place, indent: int) -> Markup:
        counts = []
        for counted in self.counts.values():
            count = counted[place[0].replace('"', "'"), place[1]]  # As the PTX names the file.
            share = 100 * count // max(counted.values(), default=1)
            bar = (
                f"background:linear-gradient(to left,#e8882044 {share}%,#0000 0) top/100% 19px no-repeat"
                if share
                else None
            )
            counts.append(tag("td", _brief(count), kind="count", style=bar))
        text = linecache.getline(*place).rstrip()
        text = text[:indent].lstrip() + text[indent:]
        notes = list(self.remarks.get(place, {}).values())
        tiles = [
            [
                tag(
                    "span",
                    tag("b", self.layouts[layout]),
                    f" {'×'.join(map(str, layout.shape))} {' '.join(types)}",
                ),
                " ",
            ]
            for layout, types in self.tiles.get(place, {}).items()
        ]
        notes += [tag("div", tiles, kind="tiles")] if tiles else []
        below = (
            tag("div", notes, style=f"margin-left:{len(text) - len(text.lstrip()) + 2}ch") if notes else ""
        )
        return tag(
            "tr", counts, tag("td", str(place[1]), kind="count dim"), tag("td", tag("code", text), below)
        )

    def source(self) -> Markup:
        rows = []
        for block in _functions(self.places):
            headings = [tag("th", name, kind="count") for name in (*self.counts, "")]
            rows.append(tag("tr", headings, tag("th", os.path.basename(block[0][0]), title=block[0][0])))
            first = linecache.getline(*block[0])
            rows += [self.row(place, len(first) - len(first.lstrip())) for place in block]
        return tag("table", rows, kind="source")


def draw_kernel(subject: Subject) -> Markup:
    page = _Page(subject)
    name, _, uses = subject.heading.partition(": ")
    legend = "PTX counts a line's instructions in the code."
    if len(page.counts) > 1:
        legend += (
            " The others are the simulator's counts for the whole launch, in which a warp executes as one."
        )
    homeless = [place for place in page.remarks if not linecache.getline(*place)]
    parts = [tag("h2", name), tag("p", uses)]
    parts += [remark for place in homeless for remark in page.remarks[place].values()]
    parts += [page.source(), tag("p", legend, kind="dim")]
    if schedules := list(draw_schedules(page.kernel, page.name_lines)):
        parts += [tag("h3", "One trip of each loop"), tag("div", schedules, kind="figures")]
    if page.layouts:
        parts += [tag("h3", "Layouts"), *(draw_layout(name, layout) for layout, name in page.layouts.items())]
    return tag("div", parts, kind="despina")


def _style() -> Markup:
    return tag("style", Markup(Path(__file__).with_name("page.css").read_text(encoding="utf-8")))


def draw_for_notebook(subject: Subject) -> str:
    return str(join([_style(), draw_kernel(subject)]))


def draw_document(title: str, subjects: Iterable[Subject]) -> str:
    head = Markup('<meta charset="utf-8"><meta name="color-scheme" content="light dark">')
    body = tag("body", map(draw_kernel, subjects))
    return (
        f"<!doctype html>\n{tag('html', tag('head', head, tag('title', title), _style()), body, lang='en')}\n"
    )
