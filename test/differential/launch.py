"""Runs one case through Despina, and compares every byte of its memory with the reference's."""

import dataclasses
import linecache
import os
import re

import numpy as np

import despina

from .arena import Arena, lay_out
from .case import IMPORTS
from .reference import evaluate

FILE = "<kernel>"
INSTRUCTIONS = [
    "mma.sync",
    "wgmma",
    "cp.async.c",
    "cp.async.bulk",
    "prefetch",
    "setmaxnreg",
    "multicast",
    "despina.program",
]
REMARKS = ["posted to a spare warp", "rows of all trips"]


@dataclasses.dataclass
class Outcome:
    failure: str = ""
    counts: dict = dataclasses.field(default_factory=dict)

    @property
    def kind(self):
        """What failures with one cause are likely to share."""
        headline = self.failure.partition("\n")[0]
        return "wrong result" if headline.startswith("wrong") else re.sub(r"\d+", "#", headline)[:110]


def _define(case):
    text = f"{IMPORTS}\n\n{case.source}\n"
    linecache.cache[FILE] = len(text), None, text.splitlines(keepends=True), FILE
    names = {"__name__": __name__}
    exec(compile(text, FILE, "exec"), names)
    return names


def _region(allocation, places):
    start = places[allocation.name]
    return slice(start, start + len(allocation.value) * allocation.dtype.itemsize)


def _decode(allocation, places, memory):
    return allocation.dtype.decode(memory[_region(allocation, places)].view(allocation.dtype.storage))


def _compare(expected, places, before, after):
    counts = {"exact": 0, "bounded": 0, "unspecified": 0}
    for allocation in expected.allocations.values():
        want, error, region = allocation.value, allocation.error, _region(allocation, places)
        got = _decode(allocation, places, after)
        is_right = (got == want) | np.isinf(error)
        if allocation.dtype.is_float:
            is_right |= (abs(got - want) <= error) | (np.isnan(got) & np.isnan(want))
        if (wrong := np.flatnonzero(~is_right)).size:
            lines = [f"  [{i}] is {got[i]}, not {want[i]} ± {error[i]:.2g}" for i in wrong[:6]]
            return Outcome("\n".join([f"wrong values at {wrong.size} places of {allocation.name}", *lines]))
        before[region] = after[region]
        written = error[allocation.writer != -1]
        counts["exact"] += int(np.sum(written == 0))
        counts["unspecified"] += int(np.sum(np.isinf(written)))
        counts["bounded"] += int(np.sum((written > 0) & np.isfinite(written)))
    return Outcome("" if np.array_equal(before, after) else "wrong: a store fell between the arrays", counts)


def _launch(kernel, case, changes, expected, on_gpu):
    before, places = lay_out(expected)
    arguments = dict(case.arguments)
    with Arena(before, expected, on_gpu) as arena:
        for name, argument in expected.arguments.items():
            arguments[name] = arena.view(places[argument.allocation.name], argument)
        try:
            compiled = kernel[case.grid](**arguments, num_warps=case.num_warps, num_stages=case.num_stages)
            after = arena.read()
        except despina.DespinaError as error:
            return Outcome(f"{type(error).__name__}: {error}")
    with np.errstate(all="ignore"):
        witnesses = [each for each in expected.allocations.values() if each.fill == "witness"]
        if observed := {each.name: _decode(each, places, after) for each in witnesses}:
            expected = evaluate(case, changes, observed)
        outcome = _compare(expected, places, before, after)
    ptx = compiled.asm["ptx"]
    outcome.counts |= {name: 1 for name in INSTRUCTIONS if name in ptx}
    outcome.counts |= {"packed programs": 1} if compiled.metadata.programs_per_block > 1 else {}
    outcome.counts |= {name: 1 for name in REMARKS if any(name in each.text for each in compiled.remarks)}
    return outcome


def check(case, expected, on_gpu):
    os.environ.update(
        DESPINA_ARCH=case.arch, DESPINA_CROWDING=case.crowding, DESPINA_DISABLE=",".join(case.disabled)
    )
    names = _define(case)
    outcome = _launch(names["kernel"], case, 0, expected, on_gpu)
    for count, change in enumerate(case.changes, 1):
        if outcome.failure:
            break
        exec(change, names)
        outcome = _launch(names["kernel"], case, count, evaluate(case, count), on_gpu)
        outcome.failure += outcome.failure and f"\nafter `{change}`"
    return outcome
