"""A launch never runs code that was compiled for other Python than stands around it now."""

import dataclasses
import enum
import gc
import importlib.util
import itertools
import types
import warnings
import weakref

import numpy as np
import pytest

import despina
import despina.language as tl

X = np.zeros(1)


def stored(kernel, *arguments):
    out = np.full(1, 77.0)
    kernel[(1,)](out, *arguments)
    return out.item()


STEP = 1


@despina.jit
def step():
    return STEP


def test_changed_names_are_noticed(monkeypatch):
    class Mode(enum.Enum):
        ON = 1000

    settings, table, near = types.SimpleNamespace(offset=10), [100], 10_000

    @despina.constexpr_function
    def computed():
        return near

    @despina.jit
    def kernel(out, _):
        tl.store(out, step() + settings.offset + table[0] + Mode.ON.value + computed())

    @despina.jit
    def other_step():
        return 5

    assert stored(kernel, None) == 11_111
    monkeypatch.setitem(globals(), "STEP", 2)
    assert stored(kernel, None) == 11_112
    settings.offset = 20
    assert stored(kernel, None) == 11_122
    table[0] = 200
    assert stored(kernel, None) == 11_222
    near = 20_000
    assert stored(kernel, None) == 21_222
    monkeypatch.setitem(globals(), "step", other_step)
    assert stored(kernel, None) == 21_225

    before = kernel.warmup(X, None)
    near = int("20000")  # Another object, with the same meaning.
    assert kernel.warmup(X, None) is before


class Box:
    size = 1

    def __init__(self):
        self.items = {"size": 1}

    @property
    def inner(self):
        return types.SimpleNamespace(size=self.size)

    def read(self):
        return self.items["size"]


@despina.jit
def read_box(out, BOX: tl.constexpr, ROUTE: tl.constexpr):
    if ROUTE == "item":
        tl.store(out, BOX.items["size"])
    elif ROUTE == "method":
        tl.store(out, BOX.read())
    elif ROUTE == "membership":
        tl.store(out, 1 + ("more" in BOX.items))
    elif ROUTE == "length":
        tl.store(out, len(BOX.items))
    elif ROUTE == "attribute":
        tl.store(out, BOX.size)
    elif ROUTE == "new object":
        tl.store(out, BOX.inner.size)
    else:
        tl.store(out, getattr(BOX, "absent", 1))


@pytest.mark.parametrize(
    "route", ["item", "method", "membership", "length", "attribute", "new object", "absence"]
)
def test_an_object_is_asked_again(route, monkeypatch):
    box = Box()
    before = read_box.warmup(X, box, route)
    assert stored(read_box, box, route) == 1 and read_box.warmup(X, box, route) is before
    with monkeypatch.context() as patch:
        patch.setattr(box, "items", {"size": 2, "more": 0})
        patch.setattr(Box, "size", 2)
        patch.setattr(Box, "absent", 2, raising=False)
        assert stored(read_box, box, route) == 2
    assert read_box.warmup(X, box, route) is before


def test_a_global_that_comes_to_hide_a_builtin(monkeypatch):
    @despina.jit
    def kernel(out):
        tl.store(out, abs(-3))

    assert stored(kernel) == 3
    monkeypatch.setitem(globals(), "abs", lambda x: 10 * x)
    assert stored(kernel) == -30


def test_values_that_change_in_place():
    wrapped, nested = tl.constexpr(1), ([10],)

    @despina.jit
    def helper(table=[100]):  # noqa: B006
        return table[0]

    @despina.jit
    def kernel(out):
        tl.store(out, wrapped + nested[0][0] + helper())

    assert stored(kernel) == 111
    wrapped.value = 2
    assert stored(kernel) == 112
    nested[0][0] = 20
    assert stored(kernel) == 122
    helper.fn.__defaults__[0][0] = 200
    assert stored(kernel) == 222


def test_objects_that_were_one_and_are_now_two():
    first = second = object()

    @despina.jit
    def kernel(out):
        tl.store(out, first is second)

    assert stored(kernel) == 1
    second = object()
    assert stored(kernel) == 0


@dataclasses.dataclass(frozen=True)
class Divisor:
    value: float
    note: str = dataclasses.field(default="", compare=False)


@despina.jit
def divide(out, DIVISOR: tl.constexpr):
    tl.store(out, len(str(7 // DIVISOR.value) + DIVISOR.note))


def test_equal_objects_share_code_only_if_they_answer_alike():
    for _ in range(2):
        assert [stored(divide, each) for each in (Divisor(2), Divisor(2.0), Divisor(2, "ab"))] == [1, 3, 3]
    assert divide.warmup(X, Divisor(2)) is divide.warmup(X, Divisor(2))


def test_a_new_dictionary_at_each_launch_is_compiled_once():
    @despina.jit
    def kernel(out, TABLE: tl.constexpr):
        tl.store(out, TABLE["size"])

    assert len({id(kernel.warmup(X, {"size": 3, "other": n})) for n in range(5)}) == 1


def test_one_launch_asks_only_its_own_questions():
    asked = []

    def double(n):
        asked.append(n)
        return 2 * n

    @despina.jit
    def kernel(out, N: tl.constexpr):
        tl.store(out, double(N))

    for n, dtype in itertools.product(range(3), ["int32", "float32"]):
        kernel.warmup(np.zeros(1, dtype), n)
    asked.clear()
    kernel[(1,)](np.zeros(1, "int32"), 1)
    assert asked == [1]


def test_a_kernel_that_keeps_changing_says_so_once():
    counter = itertools.count()

    def draw():
        return next(counter)

    @despina.jit
    def kernel(out):
        tl.store(out, draw())

    with pytest.warns(RuntimeWarning, match="the result of 'draw' keeps changing") as caught:
        assert len({stored(kernel) for _ in range(20)}) == 20
    assert len(caught) == 1


def test_old_constants_are_let_go():
    first = Box()
    reference = weakref.ref(first)
    stored(read_box, first, "attribute")
    del first
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(260):
            read_box.warmup(X, Box(), "attribute")
    gc.collect()
    assert reference() is None


FACTORIES = """import despina, despina.language as tl
def adder():
    @despina.jit
    def kernel(out, n):
        tl.store(out, n + 1)
    return kernel
def subtracter():
    @despina.jit
    def kernel(out, n):
        tl.store(out, n - 1)
    return kernel
"""


@pytest.mark.parametrize(
    "edited, works",
    [("\n" * 5 + FACTORIES, True), (FACTORIES.replace("n - 1", "n * 1 "), False), ("(", False)],
    ids=["moved", "changed", "broken"],
)
def test_a_file_edited_before_its_kernel_is_defined(tmp_path, edited, works):
    path = tmp_path / "factories.py"
    path.write_text(FACTORIES)
    spec = importlib.util.spec_from_file_location("factories", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text(edited)
    if works:
        assert stored(module.subtracter(), 5) == 4
    else:
        with pytest.raises(ValueError, match="source of kernel has changed"):
            module.subtracter()
