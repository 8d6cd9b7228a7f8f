"""Turns a seed into a kernel, a launch, and the memory that the launch must leave."""

import itertools

from ..reference import Undefined, evaluate
from . import (
    communication,
    large,
    limits,
    product_loops,
    products,
    programs,
    rounding,
    surroundings,
    undefined,
    walks,
)
from .writer import Writer

# Each family's writer, and its share of the seeds.
FAMILIES = {
    "mixed": (programs.mixed, 24),
    "crowds": (programs.crowds, 7),
    "streams": (programs.streams, 7),
    "addressing": (programs.addressing, 8),
    "chained_dots": (programs.chained_dots, 8),
    "matmul": (products.matmul, 9),
    "attention": (products.attention, 3),
    "product_loops": (product_loops.kernel, 6),
    "walks": (walks.kernel, 3),
    "oversized": (programs.oversized, 3),
    "undefined": (undefined.kernel, 5),
    "limits": (limits.kernel, 7),
    "large": (large.kernel, 4),
    "rounding": (rounding.kernel, 5),
    "communication": (communication.kernel, 2),
    "surroundings": (surroundings.kernel, 2),
}


def generate(seed, optional_passes, family=None, on_gpu=False):
    family = family or Writer(seed).weighted({name: share for name, (_, share) in FAMILIES.items()})
    for attempt in itertools.count():
        w = Writer(f"{seed} {attempt}")
        w.is_for_gpu = on_gpu
        is_product = family in ("matmul", "attention", "product_loops")
        try:
            FAMILIES[family][0](w)
            case = w.finish().but(
                num_stages=w.weighted({1: 1, 2: 2, 3: 4, 4: 2, 5: 0.5}),
                arch=w.weighted({"sm_90a": 12 if is_product else 6, "sm_80": 2.5, "sm_86": 0.5, "sm_89": 1}),
            )
            crowding = w.weighted({"": 5, "ordinary": 2, "crowded": 2})
            case = case.but(crowding="crowded" if w.is_crowded else crowding)
            odds = w.weighted({0: 6, 0.1: 2, 0.4: 1})
            needed = ["tile-large"] if w.most_elements > 32 * 32 * w.num_warps else []
            case = case.but(disabled=tuple(p for p in optional_passes if w.chance(odds) and p not in needed))
            memory = evaluate(case)
        except Undefined:
            continue
        if any((allocation.writer != -1).any() for allocation in memory.allocations.values()):
            return case, memory
