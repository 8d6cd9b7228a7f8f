"""Loads, stores and atomics, in many patterns of addresses and masks."""

import math

from ..reference import dtypes
from ..reference.dtypes import bfloat16, float16, float32, int1, int32


def private_size(w):
    """The elements that each program has to itself in an array that it reads and writes."""
    return max(1 << 13, 4 * w.most_elements)


def any_dtype(w):
    if w.chance(0.55):
        return w.choice([float32, float32, int32, int32, float16, bfloat16])
    return w.choice(list(dtypes.BY_NAME.values()))


def along(line, axis, rank):
    return line if rank == 1 else f"{line}[{', '.join(':' if d == axis else 'None' for d in range(rank))}]"


def indices(shape):
    return [along(f"tl.arange(0, {extent})", axis, len(shape)) for axis, extent in enumerate(shape)]


def offsets(w, shape, distinct):
    """An expression for a tile of offsets, and a number above all of them."""
    if not shape:
        return "0", 1
    if w.chance(0.05):
        return f"tl.reshape(tl.arange(0, {math.prod(shape)}), {shape})", math.prod(shape)
    order = list(reversed(range(len(shape))))
    if w.chance(0.25):
        w.shuffle(order)
    terms, stride = [], w.weighted({1: 20, 2: 1, 3: 0.5})
    for axis in order:
        index, reach = _line(w, shape[axis], distinct)
        scale = "" if stride == 1 and w.chance(0.9) else f" * {w.number(stride)}"
        terms.insert(0, along(index, axis, len(shape)) + scale)
        stride *= reach
        stride += (
            w.weighted({0: 5, -stride % 16: 2 * w.regularity, -stride % 4: 1, 1: 0.5})
            if len(terms) < len(shape)
            else 0
        )
    return " + ".join(terms), stride


def _line(w, extent, distinct):
    plain = f"tl.arange(0, {extent})"
    k = w.choice([1, 2, 3, 4, 8, 16])
    forms = {
        "plain": 24 * w.regularity,
        "shifted": 2,
        "reversed": 1,
        "rotated": 1,
        "wide": 1,
        "xor": 0.5,
        "blocks": 0.5,
    }
    match w.weighted(
        forms if distinct else forms | {"wrapped": 1, "repeated": 1, "clamped": 1, "loaded": w.regularity}
    ):
        case "shifted":
            return f"tl.arange({k}, {k + extent})", extent + k
        case "reversed":
            return f"({w.number(extent - 1)} - {plain})", extent
        case "rotated":
            return f"(({plain} + {w.number(k)}) % {w.number(extent)})", extent
        case "wide":
            return f"{plain}.to({w.choice(['tl.int64', 'tl.int64', 'tl.uint32'])})", extent
        case "xor":
            return f"({plain} ^ {k})", extent + k
        case "blocks":
            return f"({plain} // {k} * {2 * k} + {plain} % {k})", 2 * (extent + k)
        case "wrapped":
            return f"(({plain} + pid * {k}) % {w.number(w.choice([k, extent, 24]))})", max(extent, 24)
        case "repeated":
            return f"({plain} // {w.number(k)})", extent
        case "clamped":
            return f"tl.minimum({plain}, {w.number(w.randrange(extent))})", extent
        case "loaded":
            table = w.array(w.choice([int32, dtypes.int64, dtypes.uint8]), "index")
            return (
                f"tl.load({' + '.join([table, *(f'{i} * 16' for i in w.counters), plain])}).to(tl.int32)",
                64,
            )
    return plain, extent


def broadcasts_to(small, shape):
    return not small or (
        len(small) == len(shape) and all(a in (1, b) for a, b in zip(small, shape, strict=True))
    )


def mask(w, shape):
    terms = []
    for _ in range(w.weighted({1: 3, 2: 1})):
        known = w.chance(0.2) and w.pick(
            lambda t: t.dtype is int1 and t.error is None and broadcasts_to(t.shape, shape)
        )
        if known or not shape:
            terms.append(known or f"(pid != {w.number(w.randrange(3))})")
            continue
        axis = w.randrange(len(shape))
        i, j = indices(shape)[axis], w.choice(indices(shape))
        edge = w.randint(
            *w.weighted({(shape[axis] // 2, shape[axis] + 1): 8, (0, shape[axis]): 1, (-2, 9): 1})
        )
        edge = w.number(w.choice([edge, edge, edge & -4, edge & -16]))
        moving = w.choice(["pid", *w.counters])
        forms = {
            f"{i} < {edge}": 8,
            f"{edge} > {i}": 1,
            f"{i} <= {edge}": 1,
            f"{i} >= {edge}": 1,
            f"{i} + {moving} * {w.choice([1, 4, 16])} < {edge}": 3,
            f"{i} < {edge} - {moving} * {w.choice([1, 8])}": 1,
            f"{i} >= {j}": 1,
            f"{i} + {j} < {edge}": 1,
            f"{i} != {edge}": 0.5,
            f"({i} - {edge}) % {w.choice([2, 3, 8])} == 0": 0.5,
            f"({i} - {edge}) // {w.choice([2, 4, 16])} < 0": 0.5,
            f"{moving} != 1": 1,
        }
        terms.append(f"({w.weighted(forms)})")
    return w.choice([" & ", " & ", " | "]).join(terms)


def _masked(w, shape, probability=0.4):
    return f", mask={mask(w, shape)}" if w.chance(probability) else ""


def _own_place(w, array, shape):
    """Distinct pointers that no other program has, and that may move with the innermost loop."""
    cells, reach = offsets(w, shape, distinct=True)
    reach += w.choice([0, -reach % 16])
    if w.counters and w.chance(0.7):
        return f"{array} + (pid * 8 + {w.counters[-1]} % 8) * {reach} + {cells}"
    return f"{array} + pid * {w.number(reach)} + ({cells})"


def load(w, shape=None, dtype=None, fill=None):
    shape = w.shape() if shape is None else shape
    dtype = dtype or any_dtype(w)
    fill = fill or (w.chance(w.extremity) and "limits")
    array = w.array(dtype, fill or w.weighted({"small": 8, "eighths": 3, "any": 2, "special": 0.7}))
    cells, reach = offsets(w, shape, distinct=False)
    moves = [
        f"{i} * {w.number(w.choice([reach, reach, 16, 1]))}" for i in ["pid", *w.counters] if w.chance(0.7)
    ]
    options = _masked(w, shape)
    if options and w.chance(0.6):
        tile = w.chance(0.2) and w.pick(lambda t: t.dtype is dtype and broadcasts_to(t.shape, shape))
        options += f", other={tile or w.choice([0.0, 1.0, -2.0] if dtype.is_float else [0, 1, 3])}"
    if w.chance(0.05):
        options += w.choice([", eviction_policy='evict_last'", ", cache_modifier='.cg'", ", volatile=True"])
    return w.value(f"tl.load({' + '.join([array, *moves, cells])}{options})")


def store(w, name=None):
    name = name or w.pick()
    tile = w[name]
    dtype = w.choice([float32, float16, bfloat16]) if w.chance(0.1) else tile.dtype
    w.do(f"tl.store({_own_place(w, w.array(dtype), tile.shape)}, {name}{_masked(w, tile.shape, 0.25)})")


def witness(w, name):
    """Stores a value that the language leaves some freedom in. Every later use must agree with the store."""
    if not w.is_looping:
        cells, reach = offsets(w, w[name].shape, distinct=True)
        w.do(f"tl.store({w.array(w[name].dtype, 'witness')} + pid * {reach} + {cells}, {name})")


def store_unused(w, since=0):
    for name in w.pool[since:]:
        if name not in w.used:
            w.used.add(name)
            w.attempt(lambda w, name=name: store(w, name))


def _scratch_place(w, shape, distinct):
    """Pointers into memory that the kernel both reads and writes, under one of several names."""
    if not w.scratch:
        dtype = any_dtype(w)
        starts = w.choice([[0], [0], [0, 0], [0, 16], [0, 1], [3, 64]])
        w.scratch = {w.array(dtype, start=start, within="shared"): dtype for start in starts}
    array, dtype = w.choice(list(w.scratch.items()))
    shift = w.choice(["0", "0", "1", "16", *w.counters, *(f"{i} * 32" for i in w.counters)])
    return f"{array} + pid * {private_size(w)} + {shift} + {offsets(w, shape, distinct)[0]}", dtype


def read_scratch(w):
    shape = w[w.choice(w.pool)].shape
    w.value(f"tl.load({_scratch_place(w, shape, distinct=False)[0]}{_masked(w, shape, 0.2)})")


def write_scratch(w):
    name = w.pick(lambda t: t.error is None) or load(w)
    place, dtype = _scratch_place(w, w[name].shape, distinct=True)
    w.do(f"tl.store({place}, {w.cast(name, dtype)}{_masked(w, w[name].shape, 0.2)})")
    if w.chance(0.1):
        w.do("tl.debug_barrier()")
    if w.chance(0.6):
        read_scratch(w)


def atomic(w):
    name = w.pick()
    shape = w[name].shape
    dtype = w.choice(
        [int32, int32, dtypes.int64, dtypes.uint32, dtypes.uint64, float32, float32, float16, dtypes.float64]
    )
    kinds = ["add"] if dtype is float16 else ["add", "add", "max", "min"]
    kind = w.choice(kinds if dtype.is_float else [*kinds, "and", "or", "xor"])
    operand = w.cast(name, dtype)
    ordering = w.choice(["", ", sem='relaxed'"])
    if w.chance(0.5):
        place = f"{w.array(dtype, 'tally')} + {offsets(w, shape, distinct=False)[0]}"
        w.do(f"tl.atomic_{kind}({place}, {operand}{_masked(w, shape)}{ordering})")
        return
    place = _own_place(w, w.array(dtype), shape)
    if not dtype.is_float and w.chance(0.15):
        w.value(f"tl.atomic_cas({place}, tl.full({shape}, 1, {dtype}), {operand})")
    elif w.chance(0.3):
        live = w.let(mask(w, shape))
        w.value(f"tl.where({live}, tl.atomic_{kind}({place}, {operand}, mask={live}{ordering}), 0)")
    else:
        kind = "xchg" if dtype is not float16 and w.chance(0.15) else kind
        w.value(f"tl.atomic_{kind}({place}, {operand}{ordering})")
