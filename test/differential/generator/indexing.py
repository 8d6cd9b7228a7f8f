"""Arbitrary integer arithmetic as addresses and masks, to catch out the analyses that look for runs."""

from ..reference.dtypes import Undefined
from .accesses import any_dtype, indices

MIDDLE = 1 << 12  # How far into its array an access is centred, so that its offsets may be negative.


def _uniform(w):
    k = w.choice([0, 1, 2, 3, 4, 8, 16, 16, 32, 48, 64, 100, 120, -1, -4, -8, -16, -17, -64])
    moving = w.choice(["pid", *w.counters, *w.counters])
    return w.weighted({f"({w.number(k)})": 4, f"({moving} * {w.number(k)})": 2, moving: 0.5})


def _wrapping(w, a, b, k):
    """Forms that pass a limit on the way to a small result."""
    limit = w.near_limit()
    far, also_far = (
        f"({w.number(limit - step * (1 if limit > 0 else -1))})" for step in (0, w.choice([0, 1, 16]))
    )
    return [
        f"{a} + {far} - {also_far}",
        f"({a} + {far}) % {k}",
        f"({a} + {far}) & 63",
        f"({a} + {far}) >> 25",
        f"({a} + {far}) // {w.number(2**25)}",
        f"({a} + {far}).to(tl.int64) % 100",
        f"{a} * {w.number(2 ** w.choice([24, 26, 30]))} >> 24",
        f"tl.where({a} + {far} > {also_far}, {a}, {b})",
        f"tl.maximum({a} + {far}, {also_far}) - {far}",
        f"tl.minimum(tl.abs({far} - {a}), 50) % 64",
    ]


def expression(w, shape, depth):
    if depth == 0:
        return w.choice([indices(shape)[-1], *indices(shape)])
    a = expression(w, shape, depth - 1)
    b = expression(w, shape, w.randrange(depth)) if w.chance(0.3) else _uniform(w)
    k = w.number(w.choice([1, 2, 3, 4, 8, 8, 16, 16, 24, 32, 64, -4, -16]))
    narrow = w.choice(["tl.int8", "tl.uint8", "tl.int16", "tl.uint32", "tl.int64"])
    forms = {
        f"{a} + {b}": 8,
        f"{a} - {b}": 3,
        f"{b} - {a}": 1,
        f"{a} * {k}": 2,
        f"{a} // {k}": 2,
        f"{a} % {k}": 3,
        f"{a} & {w.choice([b, 7, 15, 31, -4, -16])}": 1,
        f"{a} | {b}": 0.7,
        f"{a} ^ {b}": 0.7,
        f"{a} << {w.randrange(4)}": 0.7,
        f"{a} >> {w.randrange(5)}": 0.7,
        f"tl.minimum({a}, {b})": 1,
        f"tl.maximum({a}, {b})": 1,
        f"tl.abs({a})": 0.3,
        f"tl.where({expression(w, shape, 0)} < {_uniform(w)}, {a}, {b})": 1,
        f"{a}.to({narrow}).to(tl.int32)": 1,
        f"({a}.to({narrow}) + {w.choice([1, 16, 100])}).to(tl.int32)": 0.5,
    }
    return f"({w.choice(_wrapping(w, a, b, k)) if w.chance(w.extremity) else w.weighted(forms)})"


def comparison(w, shape, depth):
    sides = [expression(w, shape, depth), expression(w, shape, 0) if w.chance(0.15) else _uniform(w)]
    if w.chance(w.extremity):
        far = f"({w.argument(w.near_limit())})"
        sides = [f"{sides[0]} {w.choice('++-')} {far}", w.choice([sides[1], far, f"{sides[1]} + {far}"])]
    w.shuffle(sides)
    return f"({sides[0]} {w.choice(['<', '<', '<=', '>', '>=', '>=', '==', '!='])} {sides[1]})"


def _place(w, array, shape):
    """Pointers and a mask. The last axis gets the arithmetic, and the others a plain pitch."""
    rows = "".join(f" + {index} * 256" for index in indices(shape)[:-1])
    offsets = w.let(f"tl.broadcast_to({expression(w, shape, w.randint(1, 3))}{rows}, {shape})")
    tests = [comparison(w, shape, w.randrange(3)) for _ in range(w.weighted({0: 2, 1: 3, 2: 1}))]
    if w.chance(0.2):
        tests.append(f"({offsets} {w.choice(['>=', '<'])} {_uniform(w)})")
    mask = f", mask={w.choice([' & ', ' & ', ' | ']).join(tests)}" if tests else ""
    return f"{array} + (pid * 16 + 1) * {MIDDLE} + {offsets}", mask


def load(w):
    place, mask = _place(w, w.array(any_dtype(w), "any", start=0), w.shape(w.choice([1, 1, 2])))
    w.value(f"tl.load({place}{mask})")


def store(w):
    name = w.pick(lambda t: len(t.shape) in (1, 2))
    if not name:
        raise Undefined("no value suits")
    place, mask = _place(w, w.array(w[name].dtype, start=0), w[name].shape)
    w.do(f"tl.store({place}, {name}{mask})")


def value(w):
    shape = w.shape(w.choice([1, 1, 2]))
    w.value(w.choice([expression, comparison])(w, shape, w.randint(1, 3)))
