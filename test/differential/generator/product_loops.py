"""Loops of three to seven products, as in attention's backward pass and in chunked linear attention.

A program owns one sequence, whose bounds may come from memory and whose blocks may be pages.
Each product is brought back to small whole numbers before it feeds another, so most results are exact.
"""

from ..reference.dtypes import bfloat16, float16, float32, int32
from . import accesses, products
from .matrices import Matrix


class Loop:
    """The tiles that products may take, each with a name for what its axes count."""

    def __init__(self, w, dtype, extents):
        self.w, self.dtype, self.extents = w, dtype, extents
        self.tiles = {}
        self.unused = set()

    def offer(self, name, axes):
        self.tiles[name] = axes
        self.unused.add(name)

    def shape(self, axes):
        return tuple(self.extents[axis] for axis in axes)

    def factors(self):
        """Two tiles that can be multiplied, unused ones if possible, and the axes of their product."""
        views = [(name, name, axes) for name, axes in self.tiles.items()]
        views += [(name, f"tl.trans({name})", axes[::-1]) for name, axes in self.tiles.items()]
        pairs = [(a, b) for a in views for b in views if a[2][1] == b[2][0] and a[0] != b[0]]
        weights = [
            8 ** len(self.unused & {a[0], b[0]})
            * (3 if a[0] == a[1] else 1)
            * (3 if self.extents[a[2][0]] >= 64 else 1)
            for a, b in pairs
        ]
        a, b = self.w.choices(pairs, weights)[0]
        self.unused -= {a[0], b[0]}
        return f"{a[1]}, {b[1]}", a[2][0] + b[2][1]

    def tamed(self, name):
        """As an operand, after some work for the other units."""
        w, (rows, columns) = self.w, accesses.indices(self.w[name].shape)
        forms = {
            name: 4,
            f"tl.where({rows} >= {columns}, {name}, 0)": 2,
            f"{name} - tl.max({name}, 1)[:, None] + 2": 1,
            f"{name} * tl.load({w.array(float32, 'unit')} + position + {w.choice([rows, columns])})": 2,
            f"tl.exp2(tl.minimum(tl.abs({name}), 1)).to({self.dtype}).to(tl.float32)": 1,
        }
        return w.let(f"tl.minimum(tl.maximum({w.weighted(forms)}, -2), 2).to({self.dtype})")


def _sequence(w, block):
    """Sets `length`, and gives an expression for the row where the sequence starts."""
    w.argument(w.grid[0] * 192, "ROWS")
    if w.chance(0.4):
        w.argument(products.size_of_blocks(w, block, w.randint(0, 192 // block)), "length")
        return "pid * 192"
    starts = w.array(int32, "starts")
    first = w.let(f"tl.load({starts} + pid){w.choice(['', '.to(tl.int64)'])}")
    w.do(f"length = (tl.load({starts} + pid + 1) - {first}).to(tl.int32)")
    if w.chance(0.2):
        with w.block("if length == 0:"):
            w.write("return")
    return first


def _rows_of(w, dtype, block, width, style, first):
    """The sequence's rows of a matrix that has all sequences."""
    matrix = Matrix(w, dtype, "unit", ("ROWS", width), block, style, first_row=first)
    matrix.limits[0], matrix.is_ragged = "length", True
    return matrix


def kernel(w):
    extents = {
        "m": w.choice([64, 64, 64, 128, 32]),
        "n": w.choice([16, 32, 64, 64]),
        "d": w.choice([16, 32, 64, 64]),
    }
    programs = w.randint(140, 300) if w.is_for_gpu and w.chance(0.04) else w.choice([1, 2, 2, 3, 6])
    w.begin((programs,), 8 if extents["m"] == 128 or w.chance(0.15) else 4)
    dtype, paging = w.weighted({float16: 2, bfloat16: 1}), w.weighted({None: 4, "blocks": 1, "rows": 1})
    style = "indexed" if paging else products.any_style(w)
    w.argument(extents["m"], "M")
    w.argument(extents["d"], "D")
    first = _sequence(w, extents["n"])
    loop = Loop(w, dtype, extents)

    for _ in range(w.randint(0, 2)):
        resident = Matrix(w, dtype, "unit", ("M", "D"), loop.shape("md"), style, "pid")
        loop.offer(resident.open(["0", "0"], 0).load(), "md")
    table = paging and w.array(int32, "index")
    streams = []
    for _ in range(w.randint(2, 4)):
        stream = _rows_of(w, dtype, loop.shape("nd"), "D", style, first).open(["0", "0"], 0)
        stream.pages = w.chance(0.8) and paging and (table, paging)
        streams.append(stream)

    # Accumulators start before the loop, but only its products say which there are.
    preamble, totals = len(w.lines), {}

    def accumulator(axes):
        name = w.let(f"tl.zeros({loop.shape(axes)}, tl.float32)", "acc")
        w.lines.insert(preamble, "    " + w.lines.pop().lstrip())
        totals[name] = axes
        return name

    header, position = products.loop_over_blocks(w, "0", "length", extents["n"])
    with header:
        w.do(f"position = {position}")
        count, waiting = w.randint(3, 7), list(streams)
        if state := w.chance(0.4) and accumulator("dd"):
            loop.offer(loop.tamed(state), "dd")
        for left in reversed(range(count)):
            while waiting and (len(loop.tiles) < 2 or len(waiting) > left or w.chance(0.6)):
                loop.offer(waiting.pop().load("position"), "nd")
            factors, axes = loop.factors()
            is_needed = len(loop.unused) >= left
            use = w.weighted({"operand": 0 if is_needed else 6, "sum": 3, "output": 2 * (axes == "nd")})
            if use == "operand":
                loop.offer(loop.tamed(w.let(f"tl.dot({factors})")), axes)
            elif use == "output":
                _output(w, w.let(f"tl.dot({factors})"), style, first)
            else:
                alike = [name for name in totals if totals[name] == axes]
                total = w.choice(alike) if alike and w.chance(0.7) else accumulator(axes)
                if w.chance(0.2):
                    w.do(f"{total} *= {w.choice(['-1', '0.5'])}")
                w.do(w.choice([f"{total} = tl.dot({factors}, {total})", f"{total} += tl.dot({factors})"]))
            if use == "sum" and w.chance(0.12):
                _tally(w, total)
            if left == 1:
                products.interruption(w, "position", extents["n"], list(loop.tiles))
        for name in sorted(loop.unused):  # A tile that feeds no product.
            total = accumulator(loop.tiles[name])
            w.do(f"{total} += {name}")
        for stream in streams:
            stream.advance()
    for name, axes in totals.items():
        if w.chance(0.08):
            _tally(w, name)
        (rows, columns), (height, width) = accesses.indices(loop.shape(axes)), loop.shape(axes)
        w.do(f"tl.store({w.array(float32)} + (pid * {height} + {rows}) * {width} + {columns}, {name})")


def _tally(w, name):
    """A few atomics that all programs make, which a spare warp may take over."""
    place, axis = w.array(float32, "tally"), w.choice([0, 1, None])
    if axis is None:
        w.do(f"tl.atomic_add({place}, tl.max({name}))")
    else:
        at = f"tl.arange(0, {w[name].shape[1 - axis]})"
        w.do(f"tl.atomic_add({place} + {at}, tl.max({name}, {axis}){w.choice(['', f', mask={at} < D'])})")


def _output(w, name, style, first):
    if w.chance(0.25):
        out = Matrix(w, float32, "tally", ("length", "D"), w[name].shape, "indexed")
        out.is_ragged = True
        out.store(["position", "0"], name, "atomic_add")
    else:
        _rows_of(w, w.choice([float16, float32]), w[name].shape, "D", style, first).store(
            ["position", "0"], name
        )
