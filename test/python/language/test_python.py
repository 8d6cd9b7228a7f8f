"""The Python in and around a kernel: globals, closures, functions as values, tuples and source text."""

import dataclasses
import enum
import functools
import importlib.util
import linecache
import math
from typing import NamedTuple

import numpy as np
import pytest

import despina
import despina.language as tl

SCALE = tl.constexpr(3)
OFFSETS = (10, 20)
TABLE = {"double": 2, "triple": 3}


class Mode(enum.Enum):
    ADD = "add"
    MULTIPLY = "multiply"


@dataclasses.dataclass(frozen=True)
class Settings:
    mode: Mode
    amount: int

    def twice(self):
        return 2 * self.amount


class Strided(NamedTuple):
    start: tl.tensor
    stride: int = 1


@despina.constexpr_function
def accumulator_for(dtype, *, wide=False):
    return tl.int64 if wide and dtype.is_int() else tl.float32


def test_globals_closures_and_constexpr_functions(check):
    captured = 0.5

    @despina.jit
    def uses(x, KEY: tl.constexpr):
        wide = x.to(accumulator_for(x.dtype, wide=True))
        lanes = tl.arange(0, despina.next_power_of_2(SCALE.value))
        return x * SCALE + OFFSETS[1], wide * TABLE[KEY], x * captured * math.sqrt(4), lanes

    x = check.sample(5, "int32", -9, 9)
    check(uses, [x], [x * 3 + 20, np.int64(x) * 3, np.float32(x), np.arange(4, dtype="int32")], "triple")


@pytest.mark.parametrize("settings, want", [(Settings(Mode.ADD, 4), 9), (Settings(Mode.MULTIPLY, 3), 30)])
def test_objects_as_constants(check, settings, want):
    @despina.jit
    def configured(x, SETTINGS: tl.constexpr):
        if SETTINGS.mode == Mode.ADD:
            return x + SETTINGS.amount
        tl.static_assert(
            SETTINGS.mode.value == "multiply" and SETTINGS.mode is not Mode.ADD and SETTINGS != 3
        )
        return x * SETTINGS.twice()

    check(configured, [np.int32(5)], [np.int32(want)], settings)


@despina.jit
def power(x, n, scale=SCALE):
    if n == 0:
        return scale
    return x * power(x, n=n - 1, scale=scale)


@despina.jit
def read(view, i):
    return tl.load(view.start + i * view.stride)


@pytest.mark.parametrize("stride", [1, 2])
def test_tuples_none_strings_and_functions_as_arguments(device, stride):
    @despina.jit
    def kernel(view, extras, bias, out, activation, NAME: tl.constexpr = "plain"):
        i = tl.arange(0, 3)
        total = read(view, i) + read(Strided(extras[0]), i) * extras[1][0] + view.stride.to(tl.int64)
        if bias is not None:
            total += tl.load(bias)
        tl.store(out + i, activation(total, 2) if NAME.startswith("cub") else -total)

    x = np.arange(6, dtype="int32")
    out = device.put(np.zeros(3, "int64"))
    arguments = Strided(device.put(x), stride), (device.put(x), (10, None))
    total = x[::stride][:3] + x[:3] * 10 + stride
    kernel[(1,)](*arguments, None, out, power)
    np.testing.assert_array_equal(device.get(out), -total)
    kernel[(1,)](*arguments, device.put(np.int32([1])), out, power, NAME="cubic")
    np.testing.assert_array_equal(device.get(out), 3 * (total + 1) ** 2)


def test_facts_about_the_launch(check, warps):
    @despina.jit
    def facts():
        tl.extra.cuda.gdc_wait()
        is_running = tl.extra.cuda.smid() >= 0 and tl.extra.cuda.globaltimer() >= 0
        tl.extra.cuda.gdc_launch_dependents()
        return tl.extra.cuda.num_threads(), tl.target_info.cuda_capability_geq(8), is_running

    check(facts, [], [np.int32(32 * warps), True, True], warps=warps)


def test_printing(capfd):
    @despina.jit
    def kernel(x):
        values = tl.load(x + tl.arange(0, 3))
        tl.static_print("compiling", values, f"{values.numel * 2}")
        print("100% größe", values)

    kernel[(1,)](np.int32([-7, 8, 9]))
    first, *rest = capfd.readouterr().out.splitlines()
    assert first == "compiling int32[3] 6"
    assert sorted(line.partition("100% größe: ")[2] for line in rest) == ["-7", "8", "9"]


def test_printing_run_time_values_in_a_line(capfd, warps):
    @despina.jit
    def kernel(x, n):
        i = tl.arange(0, 2)
        print(f"{n=:03} 50% {tl.load(x + i)} {i * 255:#x}|{n:.1f}")
        print("and", n + 1, "of", (n, "é"))

    kernel[(1,)](np.float32([2**-25, -1.5]), 7, num_warps=warps)
    assert sorted(capfd.readouterr().out.splitlines()) == [
        "pid (0, 0, 0) and 8 of (7, 'é')",
        "pid (0, 0, 0) idx (0) n=007 50% 2.98023224e-08 0|7.0",
        "pid (0, 0, 0) idx (1) n=007 50% -1.5 0xff|7.0",
    ]


class Level(enum.IntEnum):
    HIGH = 2


class Colour(str, enum.Enum):
    RED = "red"


FORMATS = {
    255: ["", "x", "#X", "#010b", "+5d", "*^8o", "<06", ".1e"],
    -7: ["04", "=5", "#x"],
    -0.125: ["", "8", ".2f", "+010.3E", "g", ".1%"],
    True: ["", "d", ">3"],
    "it's": ["", ">6", ".2", "_^7s"],
}


@pytest.mark.parametrize(
    "value", [*FORMATS, Mode.ADD, Level.HIGH, Colour.RED, (1, "a"), [2.0], Strided(1)], ids=str
)
def test_strings_are_pythons(value):
    @despina.jit
    def kernel(VALUE: tl.constexpr, FORMATS: tl.constexpr, WANTS: tl.constexpr):
        texts: tl.constexpr = (
            str(VALUE),
            f"{VALUE!r}",
            f"{VALUE = }",
            *[f"{VALUE:{each}}" for each in FORMATS],
        )
        tl.static_assert(texts == WANTS, f"{texts}")

    formats = FORMATS[value] if type(value) in (int, float, bool, str) else [""]
    kernel.warmup(
        value, formats, (str(value), repr(value), f"VALUE = {value!r}", *[format(value, f) for f in formats])
    )


def test_members_of_enumerations_stay_themselves(check):
    def is_red(colour):
        return colour is Colour.RED

    @despina.jit
    def asks(LEVEL: tl.constexpr, COLOUR: tl.constexpr):
        return LEVEL + 0, LEVEL is Level.HIGH, is_red(COLOUR), isinstance(COLOUR, Colour), COLOUR == "red"

    check(asks, [], [np.int32(2), True, True, True, True], Level.HIGH, Colour.RED)
    check(asks, [], [np.int32(2), False, False, False, True], 2, "red")


@pytest.mark.parametrize("a, b", [(0, 0), (0, 4), (3, 0), (3, 4)])
def test_logic_gives_the_operand_that_decides(check, a, b):
    @despina.jit
    def logic(a, b):
        flag = (c := a) > 0
        return (
            a or 9,
            a and b,
            (a and b) or 7,
            (a > 1 and b) or a,
            1 if a and "text" else 2,
            c + (flag is True),
        )

    check(logic, np.int32([a, b]), np.int32(logic.fn(a, b)))


def test_defaults_are_those_of_the_definition(check):
    size = 1

    @despina.jit
    def defaults(a=size, *, b=size + 1, c=size + 2):
        return a * 100 + b * 10 + c

    size = 5
    check(defaults, [], [np.int32(123)])


def test_assertions():
    @despina.jit
    def kernel(x, n):
        i = tl.arange(0, 5)
        tl.device_assert(tl.load(x + i) > 0, "must be positive", mask=i < n)
        assert n != 2, f"not {1 + 1}"

    x = np.int32([1, 1, 1, 0, 0])
    kernel[(1,)](x, 3)
    for n, message in (4, "must be positive"), (2, "not 2"):
        with pytest.raises(despina.KernelFault, match=message):
            kernel[(1,)](x, n)


def test_an_error_names_its_line_and_its_callers():
    @despina.jit
    def inner(x):
        return x + OFSETS  # noqa: F821

    @despina.jit
    def kernel(out):
        tl.store(out, inner(1))

    with pytest.raises(despina.CompilationError) as error:
        kernel[(1,)](np.zeros(1))
    text = str(error.value)
    assert f"test_python.py:{inner.fn.__code__.co_firstlineno + 2}:20: error: 'OFSETS' is not defined" in text
    assert "did you mean 'OFFSETS'?" in text
    assert "in the call of 'inner'\n    tl.store(out, inner(1))" in text


def test_python_code_cannot_take_tiles():
    def undecorated(x):
        return x

    @despina.jit
    def kernel(out):
        tl.store(out, undecorated(tl.load(out)))

    with pytest.raises(despina.CompilationError, match="needs @jit"):
        kernel[(1,)](np.zeros(1))
    with pytest.raises(ValueError, match="only inside"):
        tl.arange(0, 4)


SOURCE = '''\
import despina
import despina.language as tl

µ = 3
if True:
    @despina.jit  # a comment: (
    def kernel(out,
  n):
        """Größe, 'quoted',
at the margin."""
# at the margin
        länge = n + \\
    µ; 数 = (0x_1 +

           1_0)
        if n > 0: tl.store(out, länge * 数)
'''


@pytest.mark.parametrize(
    "saved",
    [
        SOURCE.encode(),
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.replace("    ", "\t").encode(),
        SOURCE.encode("utf-8-sig"),
        SOURCE.rstrip().encode(),
        ("# coding: latin-1\n" + SOURCE.replace("数", "k")).encode("latin-1"),
    ],
    ids=["plain", "crlf", "tabs", "byte-order-mark", "no-last-newline", "latin-1"],
)
def test_source_as_people_save_it(tmp_path, saved):
    path = tmp_path / "saved.py"
    path.write_bytes(saved)
    spec = importlib.util.spec_from_file_location("saved", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    out = np.zeros(1, "int32")
    module.kernel[(1,)](out, 2)
    assert out[0] == 55


def test_a_kernel_in_a_notebook_cell(monkeypatch):
    # A notebook has no file: it leaves each cell's text in `linecache`.
    cell = "@despina.jit\ndef kernel(out):\n    tl.store(out, answer)"
    monkeypatch.setitem(linecache.cache, "<cell 3>", (len(cell), None, cell.splitlines(True), "<cell 3>"))
    names = {"__name__": "__main__", "despina": despina, "tl": tl}
    exec(compile(cell, "<cell 3>", "exec"), names)
    out = np.zeros(1, "int32")
    with pytest.raises(despina.CompilationError, match="<cell 3>:3:19: error: 'answer' is not defined"):
        names["kernel"][(1,)](out)
    for names["answer"] in 41, 42:
        names["kernel"][(1,)](out)
        assert out[0] == names["answer"]


def test_returned_and_declared_constants_stay_constants(check):
    @despina.jit
    def half():
        return 0.5

    @despina.jit
    def kernel(x):
        a: tl.constexpr
        a, b = -7, -7
        tl.static_assert(a.type == tl.constexpr_type(-7) and isinstance(half().type, tl.constexpr_type))
        tl.static_assert((b, x).type == tl.tuple_type([tl.int32, x.type]))
        return x * half(), tl.to_tensor(a // 2), b // 2

    x = check.sample(4, "float16")
    check(kernel, [x], [x / 2, np.int32(-4), np.int32(-3)])


def test_a_result_that_a_variable_chooses_is_a_run_time_value(check):
    @despina.must_use_result("it has no other effect")
    @despina.jit
    def step(x):
        if x < 0:
            return -7
        return 7

    @despina.jit
    def kernel(DROP: tl.constexpr):
        known = -1
        if DROP:
            step(known)
        return step(known) // 2, tl.to_tensor(step(-1) // 2)

    check(kernel, [], [np.int32(-3), np.int32(-4)], False)
    with pytest.raises(despina.CompilationError, match="the result of the function 'step' is not used"):
        check(kernel, [], [], True)


def test_dictionaries_and_keywords(check):
    @despina.jit
    def affine(x, scale=1, **rest):
        return x * scale + rest.get("shift", 0) + len(rest)

    @despina.jit
    def kernel(x):
        options = {"scale": 2, "shift": x, "scale": 3}  # noqa: F601
        tl.static_assert("shift" in options and {1: 2, 3: 4} == {3: 4, 1.0: 2} and not {})
        return affine(x, **options), sum(value for _, value in options.items()), {tl.int32: x}[x.dtype]

    x = check.sample(4, "int32", -9, 9)
    check(kernel, [x], [4 * x + 1, x + 3, x])


def test_a_librarys_own_extern_function(check):
    @tl.core.extern
    def hypotenuse(a, b, _semantic=None):
        symbols = {
            (tl.core.dtype("fp32"),) * 2: ("__nv_hypotf", tl.core.dtype("fp32")),
            (tl.float64, tl.float64): ("__nv_hypot", tl.float64),
        }
        return tl.core.extern_elementwise("", "", [a, b], symbols, is_pure=True, _semantic=_semantic)

    @despina.constexpr_function
    def width_of(x):
        return x.dtype.primitive_bitwidth

    @despina.jit
    def kernel(x, y):
        return hypotenuse(x, 4.0), hypotenuse(y, y * 0) + width_of(y)

    check(kernel, [np.float32([3, 0]), np.float64([-2])], [np.float32([5, 4]), np.float64([66])], rtol=1e-6)


def test_replacing_a_kernels_text():
    @despina.jit
    def kernel(out):
        tl.store(out, 11)

    out = np.zeros(1, "int32")
    kernel[(1,)](out)
    kernel._unsafe_update_src(kernel.src.replace("11", "12"))
    kernel[(1,)](out)
    assert out[0] == 12


def test_a_wrapper_is_not_mistaken_for_the_function_that_it_wraps(check):
    @despina.constexpr_function
    def same(x):
        return x

    doubled = functools.wraps(same)(lambda x: 2 * same(x))

    @despina.jit
    def kernel(x):
        return doubled(x)

    with pytest.raises(despina.CompilationError, match="to Python code"):
        check(kernel, [np.int32(1)], [np.int32(2)])
