"""The last blocks of an array of about 2^31 elements or more, indexed in 32 bits."""

import contextlib

from ..reference.dtypes import bfloat16, float16, int8, int16, int32, int64, uint8
from . import accesses, operations


@contextlib.contextmanager
def _blocks(w, first, trips, block):
    """Gives the offset of each of a program's blocks, and its number among all that the launch has."""
    number, size = w.index(first), w.index(block) if w.chance(0.4) else str(block)
    if trips == 1:
        if w.chance(0.25):  # Through a page table, which must not give two programs one page.
            page = w.let(f"(tl.load({w.array(int32, 'index')}) + pid) % {w.grid[0]} + {number}")
        else:
            page = w.let(f"{number} + pid")
        yield w.let(f"{page} * {size}"), "pid"
        return
    k, own = w.fresh("i"), w.let(f"{number} + pid * {trips}")
    if w.chance(0.5):
        with w.block(f"for {k} in range({w.number(trips)}):", **{k: 0}):
            yield w.let(f"({own} + {k}) * {size}"), f"(pid * {trips} + {k})"
    else:
        header = f"for {k} in range({own} * {size}, ({own} + {trips}) * {size}, {size}):"
        with w.block(header, **{k: w[own] * block}):
            yield k, f"({k} // {size} - {number})"


def _load(w, array, start, lane, at, n, block):
    """The block, with zeros past the end, by one of the ways to spell that bound."""
    place = f"{array} + {w.choice([at, f'{start} + {lane}'])}"
    form = w.weighted({"mask": 3, "rest": 1, "clamp": 1, "full block": 1})
    if form == "clamp":
        live = w.choice([f"{at} < {n}", f"{lane} < tl.minimum({n} - {start}, {block})"])
        return w.let(f"tl.where({live}, tl.load({array} + tl.minimum({at}, {n} - 1)), 0)")
    live = f"{lane} < {n} - {start}" if form == "rest" else f"{at} < {n}"
    x = w.let(f"tl.load({place}, mask={live})")
    if form == "full block":
        with w.block(f"if {start} + {block} <= {n}:"):
            w.write(f"{x} = tl.load({place}) + 1")
    return x


def _hashed(w, x):
    """Arithmetic on data, which wraps though it makes an address."""
    slot = w.let(f"({x}.to(tl.int32) + 5000) * 1000003 % 1009")
    return f"tl.load({w.array(int32, 'any')} + tl.where({slot} < 0, {slot} + 1009, {slot}))"


def kernel(w):
    w.is_large = True
    w.begin((w.randint(1, 3),), w.choice([1, 2, 4]))
    dtype = w.choice([int8, int8, uint8, float16, bfloat16, int16])
    shape = w.choice([(128,), (256,), (1024,), (96,), (1000,), (8, 64), (16, 48)])
    block, trips = shape[0] * (shape[1] if shape[1:] else 1), w.choice([1, 1, 2, 5])
    w.extents, w.most_elements = list(shape), block
    size = w.choice([2**31] * 3 + [3 * 2**30, 2**32] * (dtype.bits == 8))
    size += w.choice([0, -1, -5, -16, -block, 1, 5, 16, block + 48, 3 * block])
    first = (size - 1) // block - w.grid[0] * trips + w.choice([1, 1, 2])
    skipped = first * block // 256 * 256
    source, n = w.array(dtype, start=-skipped), w.index(size)
    lane = f"tl.arange(0, {block})"
    lane = w.let(
        f"{accesses.indices(shape)[0]} * {shape[1]} + {accesses.indices(shape)[1]}" if shape[1:] else lane
    )

    with _blocks(w, first, trips, block) as (start, number):
        if w.chance(0.3):
            with w.block(f"if {start}{w.choice(['', f' + {block}'])} >= {n}:"):
                w.write("return" if trips == 1 else w.choice(["return", "break"]))
        at = w.let(f"{start} + {lane}")
        x = _load(w, source, start, lane, at, n, block)
        w.offer(x)
        if w.chance(0.3):
            w.value(_hashed(w, x))
        for _ in range(w.randrange(3)):
            w.attempt(w.choice([operations.arithmetic, operations.select, operations.convert]))
        result = operations.of_shape(w, shape)
        sink = w.weighted({source: 1, w.array(dtype, start=-skipped): 1, None: 2})
        if sink and w[result].error is None:
            w.do(f"tl.store({sink} + {at}, {w.cast(result, dtype)}, mask={at} < {n})")
        for name in {result: 0, x: 0}:
            w.do(f"tl.store({w.array(w[name].dtype)} + {number} * {block} + {lane}, {name})")
        if w.chance(0.5):
            use = w.choice(
                [f"{at}.to(tl.int64)", f"tl.abs({n} - {at})", f"{at} // 1000", f"{at} % 7", f"{at} >= {n}"]
            )
            w.do(f"tl.store({w.array(int64)} + {number} * {block} + {lane}, {use})")
