"""Data, indices, counters and steps at the limits of their types, where integers wrap."""

from ..reference.dtypes import int32, int64
from ..reference.tiles import full
from . import accesses, indexing, products, programs


def _bounds(w, bits):
    """Of a few trips, next to a limit or from one to the other."""
    least, most = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    step = w.choice([1, 2, 3, 16, 1000, 2**20, 2 ** (bits - 4), 2 ** (bits - 2) + 1, most])
    stop = most - w.choice([0, 0, 1, w.randrange(step)])
    start = stop - step * w.choice([0, 1, 2, 3, 4, 5, 7, 9]) + w.choice([0, w.randrange(step)])
    start = min(max(start, least), most)
    if w.chance(0.1):
        start, stop = stop, w.choice([start, least])  # No trips.
    return (~start, ~stop, -step) if w.chance(0.3) else (start, stop, step)


def counted_loop(w):
    dtype = w.weighted({int32: 4, int64: 1})
    start, stop, step = _bounds(w, dtype.bits)
    ends = [f"{w.argument(end)}.to({dtype})" if dtype is int64 else w.number(end) for end in (start, stop)]
    bounds = ", ".join([*ends, w.number(step)])
    hint = w.choice(["", "", f", loop_unroll_factor={w.randint(2, 4)}", ", num_stages=3"])
    i, trips = w.fresh("i"), w.let("tl.full((), 0, tl.int32)", "c")
    digest = w.let("tl.full((), 0, tl.int64)", "c")
    shape = w.shape(1)
    total = w.let(f"tl.zeros({shape}, tl.int32)", "c")
    with w.block(f"for {i} in {'tl.' if hint else ''}range({bounds}{hint}):", **{i: full((), start, dtype)}):
        w.do(f"{trips} += 1")
        if w.chance(0.4):
            with w.block(f"if {trips} == {w.number(w.choice([2, 5, 40]))}:"):
                w.write(w.choice(["break", "break", "continue"]))
        w.do(f"{digest} = {digest} * 3 + {w.choice([i, f'({i} + {w.number(step)})'])}")
        if w.chance(0.6):
            lane = f"tl.arange(0, {shape[0]})"
            live = w.choice([f"{i} + {lane} < {ends[1]}", f"{lane} < {ends[1]} - {i}", f"{i} + {lane} > 0"])
            place = w.choice([f"{trips} * {shape[0]} + {lane}", f"({i} + {lane} & 255)"])
            w.do(f"{total} += tl.load({w.array(int32)} + ({place}), mask={live})")
    w.offer(trips, digest, total)


def stepped_pointer(w):
    """A step that is small only because it wraps."""
    shape, step = w.shape(), w.choice([1, 3, 16, 64])
    head = 2**31 - 1 - w.randrange(step)
    forms = [
        f"{w.argument(head + step - 2**32)} - {w.argument(head)}",
        f"{w.argument(2**30 + step)} * 4",
        f"{w.argument(step - 2**31)} + {w.number(-(2**31))}",
    ]
    cursor = w.let(f"{w.array(int32, 'any')} + {accesses.offsets(w, shape, distinct=False)[0]}")
    total, i = w.let(f"tl.zeros({shape}, tl.int32)", "c"), w.fresh("i")
    with w.block(f"for {i} in range({w.number(w.randrange(6))}):", **{i: 0}):
        w.do(f"{total} += tl.load({cursor})")
        w.do(f"{cursor} += {w.choice(forms)}")
    w.offer(total)


def kernel(w):
    w.extremity = w.choice([0.3, 0.7])
    if w.chance(0.2):  # Its masks wrap, and the copy engine would take them for bounds.
        products.matmul(w)
        return
    programs.begin_either(w)
    accesses.load(w)
    steps = {counted_loop: 4, stepped_pointer: 1, indexing.load: 3, indexing.store: 1, indexing.value: 2}
    programs.beside_others(w, steps | {accesses.load: 3})
