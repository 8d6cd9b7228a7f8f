"""Kernels that read the Python around them, which changes between launches."""

from ..reference.dtypes import float64
from . import programs

# What stands before the kernel, how the kernel reads it, and how it changes. `X` is a fresh name.
ROUTES = [
    (["X = VALUE"], "X", "X = VALUE"),
    (["X = tl.constexpr(VALUE)"], "X", "X = tl.constexpr(VALUE)"),
    (["X = {'gain': VALUE}"], "X['gain']", "X['gain'] = VALUE"),
    (["X = [0, [VALUE]]"], "X[1][0]", "X[1][0] = VALUE"),
    (["X = [VALUE]"], "X[-1]", "X.append(VALUE)"),
    (["X = []"], "len(X)", "X.append(VALUE)"),
    (["X = {}"], "X.get('gain', 7)", "X['gain'] = VALUE"),
    (["X = set()"], "(5 if 'gain' in X else 7)", "X ^= {'gain'}"),
    (["class X:\n    gain = VALUE"], "X.gain", "X.gain = VALUE"),
    (["class X_kind:\n    gain = VALUE", "X = X_kind()"], "X.gain", "X_kind.gain = VALUE"),
    (["class X_kind:\n    gain = VALUE", "X = X_kind()"], "X.gain", "X.gain = VALUE"),
    (["class X_base:\n    gain = VALUE", "class X(X_base):\n    pass"], "X.gain", "X_base.gain = VALUE"),
    (["class X:\n    pass"], "getattr(X, 'gain', 7)", "X.gain = VALUE"),
    (["class X:\n    pass"], "(X.gain if hasattr(X, 'gain') else 7)", "X.gain = VALUE"),
    (
        ["X_gain = VALUE", "class X_kind:\n    gain = property(lambda self: X_gain)", "X = X_kind()"],
        "X.gain",
        "X_gain = VALUE",
    ),
    (
        ["class X_kind:\n    gain = VALUE\n    def read(self):\n        return self.gain", "X = X_kind()"],
        "X.read()",
        "X.gain = VALUE",
    ),
    (
        ["X_gain = VALUE", "def X_inner():\n    return X_gain", "def X():\n    return X_inner()"],
        "X()",
        "X_gain = VALUE",
    ),
    (["def X():\n    return VALUE"], "X()", "X = lambda: VALUE"),
    (["def X(gain=VALUE):\n    return gain"], "X()", "X.__defaults__ = (VALUE,)"),
    (["X = (lambda gain: lambda: gain)(VALUE)"], "X()", "X.__closure__[0].cell_contents = VALUE"),
    ([], "abs(-7)", "abs = lambda _: VALUE"),
    (
        ["X_table = [VALUE]", "@despina.jit\ndef X(x):\n    return x * X_table[0]"],
        "X(lane)",
        "X_table[0] = VALUE",
    ),
    (
        ["@despina.jit\ndef X(x):\n    return x + 1", "@despina.jit\ndef X_other(x):\n    return x - 1"],
        "X(lane)",
        "X, X_other = X_other, X",
    ),
]
# Equal values of two types give two products, since float32 does not hold every `lane`.
VALUES = ["1", "1.0", "1", "1.0", "2", "2.0", "-1", "0.5"]


def kernel(w):
    programs.begin_mixed(w)
    w.do(f"lane = tl.arange(0, 32) + {2**24}")
    for definitions, read, change in w.sample(ROUTES, w.randint(1, 2)):
        name = w.fresh("setting")

        def spelled(text, name=name):
            return text.replace("X", name).replace("VALUE", w.choice(VALUES))

        for definition in definitions:
            w.define(spelled(definition))
        w.do(f"tl.store({w.array(float64)} + pid * 32 + tl.arange(0, 32), lane * {spelled(read)})")
        w.changes += [spelled(change) for _ in range(w.randint(1, 2))]
    w.shuffle(w.changes)
