"""Runs one case through Despina, and compares every byte of its memory with the reference's."""

import dataclasses
import functools
import linecache
import os
import re
import types

import numpy as np

import despina
import despina.language as tl
from despina import _native

from .case import IMPORTS

FILE = "<kernel>"
GAP = 256  # The bytes before and after each allocation, which must not change.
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


@dataclasses.dataclass
class Outcome:
    failure: str = ""
    counts: dict = dataclasses.field(default_factory=dict)

    @property
    def kind(self):
        """What failures with one cause are likely to share."""
        headline = self.failure.partition("\n")[0]
        return "wrong result" if headline.startswith("wrong") else re.sub(r"\d+", "#", headline)[:110]


def _kernel(case):
    text = f"{IMPORTS}\n\n{case.source}\n"
    if case.wide_offsets:
        text = re.sub(r"def kernel\(", "def kernel(huge, ", text)
    linecache.cache[FILE] = len(text), None, text.splitlines(keepends=True), FILE
    names = {"__name__": __name__}
    exec(compile(text, FILE, "exec"), names)
    return names["kernel"]


@functools.cache
def _huge_array(on_gpu):
    size = 2**31 + 1
    if not on_gpu:
        return np.empty(size, np.int8)
    place = _native.Gpu.get(0).allocate(size), False
    interface = {"version": 3, "shape": (size,), "typestr": "|i1", "data": place}
    return types.SimpleNamespace(__cuda_array_interface__=interface)


def _view(memory, place, dtype, length):
    if isinstance(memory, np.ndarray):
        view = memory[place:][: length * np.dtype(dtype.storage).itemsize].view(dtype.storage)
    else:
        whole = memory.__cuda_array_interface__
        part = {
            "shape": (length,),
            "typestr": np.dtype(dtype.storage).str,
            "data": (whole["data"][0] + place, False),
        }
        view = types.SimpleNamespace(__cuda_array_interface__=whole | part)
    return despina.reinterpret(view, getattr(tl, dtype.name))


def _lay_out(expected):
    """All of the allocations in one aligned array of bytes, and where each one starts."""
    places, pieces = {}, [np.full(GAP, 0x7B, np.uint8)]
    for allocation in expected.allocations.values():
        places[allocation.name] = sum(map(len, pieces))
        pieces.append(allocation.dtype.encode(allocation.initial).view(np.uint8))
        pieces.append(np.full(GAP + -len(pieces[-1]) % GAP, 0x7B, np.uint8))
    size = sum(map(len, pieces))
    room = np.empty(size + GAP, np.uint8)
    return np.concatenate(pieces, out=room[-room.ctypes.data % GAP :][:size]), places


def _compare(expected, places, before, after):
    counts = {"exact": 0, "bounded": 0, "unspecified": 0}
    for allocation in expected.allocations.values():
        want, error, storage = allocation.value, allocation.error, allocation.dtype.storage
        region = slice(places[allocation.name], places[allocation.name] + len(want) * storage(0).nbytes)
        got = allocation.dtype.decode(after[region].view(storage))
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


def check(case, expected, on_gpu):
    os.environ.update(
        DESPINA_ARCH=case.arch, DESPINA_CROWDING=case.crowding, DESPINA_DISABLE=",".join(case.disabled)
    )
    memory, places = _lay_out(expected)
    before = memory.copy()
    if on_gpu:
        memory = despina.to_device(memory)
    arguments = dict(case.arguments)
    for name, argument in expected.arguments.items():
        dtype = argument.allocation.dtype
        place = places[argument.allocation.name] + argument.start * dtype.storage(0).nbytes
        arguments[name] = _view(memory, place, dtype, argument.end - argument.start)
    if case.wide_offsets:
        arguments["huge"] = _huge_array(on_gpu)
    try:
        compiled = _kernel(case)[case.grid](**arguments, num_warps=case.num_warps, num_stages=case.num_stages)
        after = memory.numpy() if on_gpu else memory
    except despina.DespinaError as error:
        return Outcome(f"{type(error).__name__}: {error}")
    with np.errstate(all="ignore"):
        outcome = _compare(expected, places, before, after)
    ptx = compiled.asm["ptx"]
    outcome.counts |= {name: 1 for name in INSTRUCTIONS if name in ptx}
    outcome.counts |= {"packed programs": 1} if compiled.metadata.programs_per_block > 1 else {}
    return outcome
