"""Values that a compiler may round in more than one way, each used several times."""

from ..reference import dtypes
from ..reference.dtypes import bfloat16, float16, float32, float64
from . import accesses, programs


def _data(w, shape, dtype):
    name = accesses.load(w, shape, dtype, "any")
    w.used.add(name)
    return name


def _factor(w, shape, dtype):
    return _data(w, shape, dtype) if w.chance(0.5) else w.choice(["0.3", "-1.7", "1e3"])


def witnessed(w):
    shape, dtype = w.shape(), w.choice([float32] * 4 + [float16, bfloat16, float64])
    a, b, axis = _data(w, shape, dtype), _factor(w, shape, dtype), w.randrange(len(shape))
    forms = {
        f"{a} * {b}": 5,
        f"{a} * {b} + {a}": 2,
        f"-({a} * {b})": 1,
        f"{a} / 3": 1,
        f"tl.exp({a}.to(tl.float32))": 1,
        f"tl.sum({a} * {b}, {axis}, keep_dims=True)": 2,
        f"tl.cumsum({a} * {b}, {axis})": 0.5,
        f"({a} * {b}).to(tl.float16).to(tl.float32)": 1,
    }
    x = w.value(w.weighted(forms))
    accesses.witness(w, x)
    uses = [
        "{x} + {c}",
        "{c} - {x}",
        "{x} - {x}.to(tl.bfloat16).to({x}.dtype)",
        "{x} > {c}",
        "tl.maximum({x}, {c}) - {x}",
    ]
    for use in w.sample(uses, w.randint(1, 2)):
        w.value(use.replace("{x}.dtype", str(w[x].dtype)).format(x=x, c=_data(w, shape, w[x].dtype)))


def witnessed_in_passing(w):
    """Whatever other steps have left inexact."""
    if name := w.pick(lambda tile: tile.error is not None):
        accesses.witness(w, name)
        w.used.discard(name)


def centred(w):
    """With no witness, whose store would hide a rewrite of the maximum."""
    shape = w.shape()
    x = w.let(f"{_data(w, shape, float32)} * {_factor(w, shape, float32)}")
    extremum = f"tl.{w.choice(['max', 'max', 'min'])}({x}, {w.randrange(len(shape))}, keep_dims=True)"
    w.value(w.choice(["{}", "{}", "tl.exp2({})"]).format(f"{x} - {extremum}"))


def fp8_sum(w):
    """A sum that the source keeps out of the tensor cores, whose accumulator has too few bits for it."""
    rows, columns, depth = w.choice([16, 64, 64]), w.choice([16, 32]), w.choice([32, 64])
    dtype = w.choice([dtypes.float8e4nv, dtypes.float8e5])
    w.most_elements = max(w.most_elements, 64 * 64)
    total, i = w.let(f"{_data(w, (rows, columns), float32)} * 4096", "c"), w.fresh("i")
    with w.block(f"for {i} in range({w.number(w.randint(1, 3))}):", **{i: 0}):
        w.counters.append(i)
        a, b = (accesses.load(w, shape, dtype, "small") for shape in ((rows, depth), (depth, columns)))
        w.do(f"{total} += tl.dot({a}, {b})")
    w.offer(total)


def kernel(w):
    if w.chance(0.1):  # A value that is too large to keep may be computed again.
        w.begin((1,), 1)
        w.extents, w.most_elements = [8192], 8192
        w.shape = lambda rank=None: (8192,)
        w.choice([witnessed, centred])(w)
        accesses.store_unused(w)
        return
    programs.begin_either(w)
    accesses.load(w, fill="any")
    fp8 = 1 if w.num_warps == 4 and not w.is_crowded else 0
    programs.beside_others(w, {witnessed: 4, witnessed_in_passing: 2, centred: 2, fp8_sum: fp8})
