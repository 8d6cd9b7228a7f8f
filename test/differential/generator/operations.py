"""Steps that each compute a new value from those in scope."""

import math

from ..reference import dtypes
from ..reference.dtypes import Undefined, bfloat16, float16, float32, float64, int1, int8, int32
from .accesses import any_dtype, broadcasts_to, indices, load


def a_tile(w, suits=lambda tile: True):
    name = w.pick(lambda t: t.shape and suits(t)) or load(w)
    w.used.add(name)
    if not suits(w[name]):
        raise Undefined("no value suits")
    return name


def of_shape(w, shape, may_broadcast=False):
    """A value of that shape: one in scope, one reshaped to fit, or a new one."""
    name = w.chance(0.8) and w.pick(
        lambda t: t.shape == shape or (may_broadcast and broadcasts_to(t.shape, shape))
    )
    if not name and len(shape) > 1 and w.chance(0.7):
        if name := w.pick(lambda t: t.shape == (*shape[:-2], shape[-1], shape[-2])):
            return w.let(f"tl.trans({name})")
        if name := w.pick(lambda t: len(t.shape) == 1 and t.shape[0] in shape):
            axis = w.choice([d for d, extent in enumerate(shape) if extent == w[name].shape[0]])
            line = f"{name}[{', '.join(':' if d == axis else 'None' for d in range(len(shape)))}]"
            return w.let(line if may_broadcast else f"tl.broadcast_to({line}, {shape})")
    if not name and not shape:
        return w.let(f"tl.{w.choice(['sum', 'max'])}({numeric(w, a_tile(w))})")
    name = name or load(w, shape)
    w.used.add(name)
    return name


def numeric(w, name):
    dtype = w[name].dtype
    return (
        w.let(f"{name}.to({int32 if dtype is int1 else float16})") if dtype is int1 or dtype.is_fp8 else name
    )


def integral(w, name):
    dtype = w[name].dtype
    return (
        name if dtype in dtypes.INTEGERS else w.let(w.cast(name, w.choice([int32, int32, *dtypes.INTEGERS])))
    )


def literal(w, dtype):
    if dtype.is_float:
        return w.choice(["0.5", "2.0", "-1.0", "3", "0.0", "1.0", "0.25", "-1.5"])
    return str(w.choice([0, 1, 2, 3, 4, 7, 16, 100] + [-1, -5] * dtype.is_signed))


def constant(w):
    shape, dtype = w.shape(), any_dtype(w)
    if w.chance(0.2):
        w.value(f"tl.full({shape}, {1 if dtype is int1 else literal(w, dtype)}, {dtype})")
    elif w.chance(0.25):
        w.value(w.choice(["pid", w.argument(w.choice([0, 1, 5, 16, -3, 1.5, 2**33])), *w.counters]) + " + 1")
    else:
        terms = [f"{index} * {w.choice([1, 1, 2, -1, 16])}" for index in indices(shape)]
        w.value(" + ".join([*terms, w.number(w.choice([0, 0, 1, -8, -32])), *w.counters]))


def arithmetic(w):
    a = numeric(w, w.pick())
    b = literal(w, w[a].dtype) if w.chance(0.25) else numeric(w, of_shape(w, w[a].shape, may_broadcast=True))
    a, b = (a, b) if w.chance(0.7) else (b, a)
    forms = {"{} + {}": 4, "{} - {}": 3, "{} * {}": 3, "tl.maximum({}, {})": 1, "tl.minimum({}, {})": 1}
    w.value(w.weighted(forms).format(a, b))


def outer(w):
    a = numeric(w, a_tile(w, lambda t: len(t.shape) <= 2))
    b = numeric(w, a_tile(w, lambda t: len(t.shape) == 1))
    if w[a].value.size * w[b].value.size > w.most_elements:
        raise Undefined("too large")
    rank = len(w[a].shape)
    w.value(f"{a}[{':, ' * rank}None] {w.choice('+-*')} {b}[{'None, ' * rank}:]")


def bits(w):
    a = integral(w, w.pick())
    dtype = w[a].dtype
    b = w.cast(integral(w, of_shape(w, w[a].shape, may_broadcast=True)), dtype)
    small = w.choice([1, 2, 3, 4, 5, 7])
    divisor = w.choice(
        [f"(({b} & 15) + 1)", str(small), "16", f"{w.argument(w.choice([1, 3, 16, 24, -7]))}.to({dtype})"]
    )
    forms = [f"{a} {op} {w.choice([b, small])}" for op in "&|^"] + [f"~{a}"]
    forms += [f"{a} {op} {w.choice([f'({b} & 7)', small])}" for op in ("<<", ">>")]
    w.value(w.choice(forms + [f"{a} // {divisor}", f"{a} % {divisor}"] * 2))


def unary(w):
    a = numeric(w, w.pick())
    if w.chance(0.4):
        w.value(w.choice([f"-{a}", f"tl.abs({a})"]))
        return
    x = w.cast(a, float64 if w[a].dtype is float64 else float32)
    b = numeric(w, of_shape(w, w[a].shape, may_broadcast=True)) if w.chance(0.3) else a
    forms = [f"tl.{name}({x} * 0.25)" for name in ("floor", "ceil", "exp", "exp2")]
    forms += [f"tl.{name}(tl.abs({x}) + 1)" for name in ("sqrt", "rsqrt", "log", "log2")]
    divisions = [f"{x} / (tl.abs({b}) + 1)", f"{a} / 4", f"{x} % 3"]
    w.value(w.choice(forms + divisions if b == a else divisions[:1]))


def convert(w):
    a = w.pick()
    if w.chance(0.15) and w[a].dtype is not int1:
        same_width = [t for t in dtypes.BY_NAME.values() if t.bits == w[a].dtype.bits]
        w.value(f"{a}.to({w.choice(same_width)}, bitcast=True)")
    else:
        w.value(w.cast(a, any_dtype(w)))


def condition(w, shape, may_broadcast=True):
    a = numeric(w, of_shape(w, shape, may_broadcast))
    b = w.choice("012") if w.chance(0.5) else numeric(w, of_shape(w, shape, may_broadcast))
    return f"{a} {w.choice(['<', '<=', '>', '>=', '==', '!='])} {b}"


def compare(w):
    shape = w[w.choice(w.pool)].shape
    test = condition(w, shape, may_broadcast=False)
    w.value(f"({test}) {w.choice('&|^')} ~({condition(w, shape)})" if w.chance(0.3) else test)


def select(w):
    a = numeric(w, w.pick())
    shape = w[a].shape
    b = literal(w, w[a].dtype) if w.chance(0.4) else numeric(w, of_shape(w, shape, may_broadcast=True))
    w.value(f"tl.where({condition(w, shape)}, {a}, {b})")


def reshape(w):
    a = a_tile(w)
    left, shape = math.prod(w[a].shape), []
    for _ in range(w.randrange(3)):
        shape.append(w.choice([d for d in range(1, min(left, 256) + 1) if left % d == 0]))
        left //= shape[-1]
    shape.insert(w.randint(0, len(shape)), left)
    w.value(f"tl.reshape({a}, {tuple(shape)})")


def permute(w):
    a = a_tile(w, lambda t: len(t.shape) > 1)
    rank = len(w[a].shape)
    w.value(f"tl.trans({a})" if rank == 2 else f"tl.permute({a}, {tuple(w.sample(range(rank), rank))})")


def subscript(w):
    a = a_tile(w)
    parts = []
    for n in w[a].shape:
        start = w.randrange(n)
        forms = {":": 6, f":{(n + 1) // 2}": 2, f"{n // 2}:": 2, "::2": 1, f"{start}::{w.randint(1, 4)}": 1}
        parts.append(w.weighted(forms | {f"{start}:{w.randint(start + 1, n)}": 1, str(start): 1}))
    if w.chance(0.15):
        parts.insert(w.randint(0, len(parts)), "None")
    w.value(f"{a}[{', '.join(parts)}]")


def rearrange(w):
    a = a_tile(w)
    shape, dtype = w[a].shape, w[a].dtype
    axis = w.randrange(len(shape))
    match w.choice(["flip", "join", "interleave", "split", "broadcast", "gather"]):
        case "flip":
            w.value(f"tl.flip({a}, {axis})")
        case "split" if shape[-1] % 2 == 0:
            pairs = a if shape[-1] == 2 else f"tl.reshape({a}, {(*shape[:-1], shape[-1] // 2, 2)})"
            halves = w.fresh("v"), w.fresh("v")
            w.do(f"{', '.join(halves)} = tl.split({pairs})")
            w.offer(*halves)
        case "broadcast":
            spread = f"{a}[{':, ' * axis}None{', :' * (len(shape) - axis)}]"
            w.value(f"tl.broadcast_to({spread}, {(*shape[:axis], w.choice([2, 3, 4, 8]), *shape[axis:])})")
        case "gather":
            taken = (*shape[:axis], w.choice([shape[axis], *w.extents]), *shape[axis + 1 :])
            index = w.cast(integral(w, of_shape(w, taken)), int32)
            w.value(f"tl.gather({a}, ({index} * 5 & 1023) % {shape[axis]}, {axis})")
        case kind:
            w.value(f"tl.{'join' if kind == 'split' else kind}({a}, {w.cast(of_shape(w, shape), dtype)})")


def _combined(w, function, combiners, a, axis, options):
    x = integral(w, a)
    y = w.cast(integral(w, of_shape(w, w[a].shape)), w[x].dtype)
    combiner = w.choice(combiners)
    operands = {"compose": f"{x} | 1, {y}", "restart": f"{x}.to(tl.int32), ({y} & 7 == 0).to(tl.int32)"}
    results = w.fresh("v"), w.fresh("v")
    call = f"tl.{function}(({operands.get(combiner, f'{x}, {y}')}), {axis}, {combiner}{options})"
    w.do(f"{', '.join(results)} = {call}")
    w.offer(*results)


def reduction(w):
    a = numeric(w, a_tile(w))
    axis = w.randrange(len(w[a].shape))
    keep = ", keep_dims=True" if w.chance(0.4) else ""
    match w.weighted({"sum": 6, "max": 3, "min": 2, "argmax": 1, "argmin": 0.5, "xor_sum": 0.5, "reduce": 1}):
        case "reduce":
            _combined(w, "reduce", ["span", "mix"], a, axis, keep)
        case "xor_sum":
            w.value(f"tl.xor_sum({integral(w, a)}, {axis}{keep})")
        case kind:
            result = w.value(f"tl.{kind}({a}, {None if len(kind) == 3 and w.chance(0.15) else axis}{keep})")
            if keep and w.chance(0.7):
                w.used.add(result)
                w.value(f"{a} - {result}")


def scan(w):
    a = numeric(w, a_tile(w))
    axis = w.randrange(len(w[a].shape))
    reverse = ", reverse=True" if w.chance(0.3) else ""
    if w.chance(0.6):
        w.value(f"tl.cumsum({a}, {axis}{reverse})")
    else:
        _combined(w, "associative_scan", ["compose", "restart", "span"], a, axis, reverse)


def order(w):
    a = numeric(w, a_tile(w, lambda t: t.value.size <= 256))
    if w.chance(0.5):
        w.value(f"tl.sort({a}, {w.randrange(len(w[a].shape))}, descending={w.chance(0.5)})")
    else:
        bins = min(w.choice(w.extents), 1000)
        w.value(
            f"tl.histogram((tl.reshape({w.cast(a, int32)}, ({w[a].value.size},)) & 255) % {bins}, {bins})"
        )


def dot_dtype(w):
    return w.weighted(
        {
            float16: 8,
            bfloat16: 4,
            float32: 4,
            int8: 2,
            dtypes.float8e4nv: 1,
            dtypes.float8e5: 0.5,
            float64: 0.5,
        }
    )


def precision(w, dtype):
    if dtype is not float32 or w.chance(0.3):
        return ""
    return f", input_precision='{w.choice(['tf32', 'tf32', 'ieee', 'tf32x3', 'bf16x3', 'bf16x6'])}'"


def dot(w):
    dtype = dot_dtype(w)
    known = w.chance(0.75) and w.pick(lambda t: len(t.shape) in (2, 3))
    known = known or load(w, w.shape(w.weighted({2: 8, 3: 1})), dtype, "small")
    w.used.add(known)
    *batch, rows, columns = w[known].shape
    free, is_left = w.choice(w.extents), w.chance(0.7)
    if math.prod(batch) * free * max(rows, columns) > w.most_elements:
        raise Undefined("too large")
    wanted = (*batch, columns, free) if is_left else (*batch, free, rows)
    other = (
        of_shape(w, wanted) if w.chance(0.4) else load(w, wanted, dtype, w.choice(["unit", "small", "any"]))
    )
    w.used.add(other)
    a, b = (known, other) if is_left else (other, known)
    start = ""
    if w.chance(0.3):
        sum_type = int32 if dtype is int8 else float64 if dtype is float64 else float32
        start = ", " + w.cast(of_shape(w, (*w[a].shape[:-1], w[b].shape[-1])), sum_type)
    w.value(f"tl.dot({w.cast(a, dtype)}, {w.cast(b, dtype)}{start}{precision(w, dtype)})")
