"""Turns a seed into a kernel, a launch, and the memory that the launch must leave."""

import itertools

from ..reference import Undefined, evaluate
from . import products, programs
from .writer import Writer

FAMILIES = {
    "mixed": 34,
    "crowds": 10,
    "streams": 10,
    "addressing": 12,
    "chained_dots": 12,
    "matmul": 13,
    "attention": 4,
    "oversized": 5,
}


def generate(seed, optional_passes, family=None, on_gpu=False):
    """A GPU gets some launches with more programs than it has multiprocessors."""
    family = family or Writer(seed).weighted(FAMILIES)
    for attempt in itertools.count():
        w = Writer(f"{seed} {attempt}")
        is_product = family in ("matmul", "attention")
        try:
            getattr(products, family)(w, on_gpu) if is_product else getattr(programs, family)(w)
            case = w.finish().but(
                num_stages=w.weighted({1: 1, 2: 2, 3: 4, 4: 2, 5: 0.5}),
                arch=w.weighted({"sm_90a": 12 if is_product else 6, "sm_80": 2.5, "sm_86": 0.5, "sm_89": 1}),
                # Offsets are widened along with what is computed from them, so nothing may overflow.
                wide_offsets=is_product and not w.used and w.chance(0.08),
            )
            crowding = w.weighted({"": 5, "ordinary": 2, "crowded": 2})
            case = case.but(crowding="crowded" if family == "crowds" else crowding)
            odds = w.weighted({0: 6, 0.1: 2, 0.4: 1})
            needed = ["tile-large"] if w.most_elements > 32 * 32 * w.num_warps else []
            case = case.but(disabled=tuple(p for p in optional_passes if w.chance(odds) and p not in needed))
            memory = evaluate(case)
        except Undefined:
            continue
        if any((allocation.writer != -1).any() for allocation in memory.allocations.values()):
            return case, memory
