"""Operations that have no value for some operands, with those lanes thrown away or their value witnessed."""

from ..reference import dtypes
from ..reference.dtypes import float16, float32, float64, int32
from . import accesses, programs


def _division(w, shape):
    dtype = w.choice([int32, int32, *dtypes.INTEGERS])
    a = accesses.load(w, shape, dtype, w.choice(["small", "any", "limits"]))
    b = accesses.load(w, w.choice([shape, shape, ()]), dtype, w.choice(["small", "unit"]))
    w.used |= {a, b}
    guard = w.choice([f"{b} != 0", f"{b} > 0", f"~({b} == 0)"])
    return f"{a} {w.choice(['//', '%'])} {b}", guard, b


def _shift(w, shape):
    dtype = w.choice([int32, int32, *dtypes.INTEGERS])
    a = accesses.load(w, shape, dtype, "any")
    b = accesses.load(w, w.choice([shape, shape, ()]), dtype, "index")
    w.used |= {a, b}
    count = w.let(f"{b} * {dtype.bits // 16}" if dtype.bits > 8 else f"{b} // 4")
    return f"{a} {w.choice(['<<', '>>'])} {count}", f"{count} < {dtype.bits}", count


def _cast(w, shape):
    dtype = w.choice([int32, *dtypes.INTEGERS])
    source = w.choice([float32, float32, float64] + [float16] * (dtype.bits == 8))
    a = accesses.load(
        w, w.choice([shape, shape, shape, ()]), source, w.choice(["eighths", "special", "limits"])
    )
    w.used.add(a)
    x = w.let(f"{a} * {2.0 ** (dtype.bits - 2)}")
    low, high = (
        (-(2.0 ** (dtype.bits - 1)), 2.0 ** (dtype.bits - 1)) if dtype.is_signed else (0.0, 2.0**dtype.bits)
    )
    return f"{x}.to({dtype})", f"({x} >= {low}) & ({x} < {high})", x


def _operation(w):
    """An expression, a test of where it has a value, and the operand that decides."""
    return w.choice([_division, _division, _shift, _cast])(w, w.shape())


def _output(w, name):
    cells, reach = accesses.offsets(w, w[name].shape, distinct=True)
    return f"{w.array(w[name].dtype)} + pid * {reach} + {cells}"


def guarded(w):
    expression, guard, operand = _operation(w)
    match w.choice(
        ["where", "store", "load"] if w[operand].shape else ["branch", "branch", "where", "store"]
    ):
        case "where":
            w.value(f"tl.where({guard}, {expression}, 77)")
        case "store":
            result = w.let(expression)
            w.do(f"tl.store({_output(w, result)}, {result}, mask={guard})")
        case "load":
            table = w.array(accesses.any_dtype(w))
            w.value(f"tl.load({table} + ({expression}).to(tl.int32) % 64 + 64, mask={guard})")
        case "branch":
            like = w[w.let(expression)]
            w.lines.pop()
            result = w.let(f"tl.full({like.shape}, 77, {like.dtype})", "v")
            with w.block(f"if {guard}:"):
                w.write(f"{result} = {expression}")
            w.offer(result)


def ignored(w):
    """The operand is tested after the operation, which must teach the compiler nothing about it."""
    expression, guard, _ = _operation(w)
    accesses.store(w, w.let(expression))
    w.value(guard)


def witnessed(w):
    result = w.let(_operation(w)[0])
    accesses.witness(w, result)
    uses = [
        "{0}.to(tl.int64)",
        "{0}.to(tl.float32)",
        "{0} > 5",
        "{0} >> 3",
        "{0} ^ ({0} + 1)",
        "tl.sum({0}[None])",
    ]
    for use in w.sample(uses, 2):
        accesses.store(w, w.let(use.format(result)))
    w.offer(result)


def kernel(w):
    programs.begin_either(w)
    accesses.load(w)
    programs.beside_others(w, {guarded: 3, ignored: 1, witnessed: 2})
