"""Draws one trip of each loop: its steps in order, each under the unit that does it.

A product that runs in the background is a bar, from its start to the wait for it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

from .markup import Markup, tag
from .outline import Op, Place

_UNITS = MEMORY, SHARED, TENSOR, THREADS = "Global memory", "Shared memory", "Tensor cores", "Threads"
_LOOPS = ("scf.for", "scf.while")
_STEPS = {
    "tile.load": (MEMORY, "load"),
    "tile.store": (MEMORY, "store"),
    "tile.prefetch": (MEMORY, "prefetch"),
    "tile.atomic": (MEMORY, "atomic"),
    "tile.compare_exchange": (MEMORY, "atomic"),
    "tile.copy_async": (MEMORY, "start a copy"),
    "tile.copy_view": (MEMORY, "start a TMA copy"),
    "tile.store_view": (MEMORY, "start a TMA store"),
    "tile.acquire": (SHARED, "take an empty slot of {stages}"),
    "tile.await": (SHARED, "wait for a full slot of {stages}"),
    "tile.release": (SHARED, "free a slot"),
    "tile.stage": (SHARED, "write a tile"),
    "tile.fetch": (SHARED, "read a tile"),
    "tile.dot": (TENSOR, "product"),
    "tile.warpgroup_dot": (TENSOR, "start a product"),
    "tile.dot_wait": (TENSOR, "wait for a product"),
    "tile.barrier": (THREADS, "barrier"),
    "tile.convert": (THREADS, "change layout"),
    "tile.reduce": (THREADS, "reduce"),
    "tile.scan": (THREADS, "scan"),
    "tile.gather": (THREADS, "gather"),
    "tile.histogram": (THREADS, "histogram"),
    **dict.fromkeys(_LOOPS, (THREADS, "inner loop")),
}


@dataclasses.dataclass
class _Step:
    unit: str
    words: str
    places: dict[Place, None]
    in_flight: int  # Products, as it begins.


def _in_order(ops: list[Op], condition: str = "") -> Iterator[tuple[Op, str]]:
    for op in ops:
        if op.name == "scf.if":
            for arm in op.regions:
                yield from _in_order(arm, ", on some trips")
        else:
            yield op, condition


def _is_arithmetic(op: Op) -> bool:
    is_on_floats = any(element.startswith(("f", "bf", "tf")) for element, _ in op.tiles)
    return (
        is_on_floats
        and op.name.startswith(("arith.", "math.", "tile.extern"))
        and op.name != "arith.constant"
    )


def _steps(loop: Op) -> list[_Step]:
    steps: list[_Step] = []
    in_flight = 0
    for _ in range(2):  # The second trip starts with what the first left in flight.
        steps = []
        for op, condition in _in_order([op for region in loop.regions for op in region]):
            if op.name in _STEPS or _is_arithmetic(op):
                unit, words = _STEPS.get(op.name, (THREADS, "arithmetic"))
                words = words.format_map(op.numbers) + condition
                if steps and steps[-1].words == words and words.startswith("arithmetic"):
                    steps[-1].places[op.place] = None
                else:
                    steps.append(_Step(unit, words, {op.place: None}, in_flight))
            if op.name == "tile.warpgroup_dot":
                in_flight += 1
            elif op.name == "tile.dot_wait":
                in_flight = min(in_flight, op.numbers["pending"])
    return steps


def _loops(op: Op, role: str = "") -> Iterator[tuple[Op, str]]:
    if op.name in _LOOPS:
        yield op, role
    roles = [", in the producer"] * (len(op.regions) - 1) + [", in the consumers"]
    for region, own in zip(op.regions, roles, strict=False):
        for inner in region:
            yield from _loops(inner, own if op.name == "tile.specialize" else role)


def draw_schedules(kernel: Op, name_lines: Callable[[list[Place]], str]) -> Iterator[Markup]:
    for loop, role in _loops(kernel):
        steps = _steps(loop)
        units = [unit for unit in _UNITS if any(step.unit == unit for step in steps)]
        rows = [tag("tr", tag("th", "Lines"), [tag("th", unit) for unit in units])]
        for step in steps:
            cells = [tag("td", name_lines(list(step.places)), kind="dim")]
            for unit in units:
                if unit == step.unit:
                    cells.append(tag("td", step.words, kind=f"unit{_UNITS.index(unit)}"))
                elif unit == TENSOR and step.in_flight:
                    cells.append(tag("td", f"{step.in_flight} running", kind="running"))
                else:
                    cells.append(tag("td"))
            rows.append(tag("tr", cells))
        if steps:
            caption = tag("caption", f"The loop at line {name_lines([loop.place])}{role}")
            yield tag("table", caption, rows, kind="schedule")
