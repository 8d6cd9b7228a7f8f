"""The simulator's checks for the bugs that people make, each beside a right twin that stays quiet."""

import linecache

import numpy as np
import pytest

import despina
import despina.language as tl
from despina import _native, _simulation


def fault_of(launch):
    with pytest.raises(despina.KernelFault) as caught:
        launch()
    return caught.value.kind, str(caught.value)


@despina.jit
def fill(x, row_stride, column_stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    tl.store(x + tl.arange(0, ROWS)[:, None] * row_stride + tl.arange(0, COLUMNS)[None, :] * column_stride, 1)


@pytest.mark.parametrize(
    "cut, gap", [(np.s_[:, :6], 6), (np.s_[:, ::2], 1), (np.s_[::2, :], 16), (np.s_[:, 4:12], 8)]
)
def test_write_into_the_gaps_of_a_view(cut, gap):
    whole = np.zeros((8, 16), np.float32)
    view = whole[cut]
    fill[(1,)](view, *(stride // 4 for stride in view.strides), *view.shape)
    assert view.all() and whole.sum() == view.size

    def as_if_contiguous():
        fill[(1,)](view, view.shape[1], 1, *view.shape)

    kind, text = fault_of(as_if_contiguous)
    assert kind == "out of bounds" and f"element {gap} of `x`, which is in a gap" in text
    with despina.simulation(whole):
        as_if_contiguous()


def test_views_with_negative_and_overlapping_strides():
    whole = np.zeros((8, 16), np.float32)
    fill[(1,)](whole[::-1, 7::-2], -16, -2, 8, 4)
    assert "gap" in fault_of(lambda: fill[(1,)](whole[::-1, 7::-2], -16, -1, 8, 4))[1]
    fill[(1,)](np.lib.stride_tricks.as_strided(whole, (3, 3), (40, 28)), 10, 7, 3, 3)


@pytest.fixture
def empty(monkeypatch):
    """What `torch.empty` gives on the simulated GPU."""
    monkeypatch.setattr(_simulation, "_has_unwritten", True)
    return lambda size, dtype=np.float32: np.full(
        size * dtype(0).nbytes // 4, _native.unwritten_word, np.uint32
    ).view(dtype)


@despina.jit
def use(x, y, HOW: tl.constexpr):
    at = tl.arange(0, 64)
    value = tl.load(x + at)
    if HOW == "selected":
        tl.store(y + at, tl.where(at < 32, value, 0))
    elif HOW == "copied":
        tl.store(y + at, value)
    elif HOW == "times zero":
        tl.store(y + at, value * (at < 32))
    elif HOW == "maximum":
        tl.store(y, tl.max(value))
    elif HOW == "minimum":
        tl.store(y, tl.min(value))
    elif HOW == "mask":
        tl.store(y + at, 1, mask=value != 0)
    elif HOW == "index":
        tl.store(y + at, tl.load(x + value))
    elif HOW == "bound":
        for i in range(tl.max(value)):
            tl.store(y, i)
    elif HOW == "atomic":
        tl.atomic_add(x + at, 1)


@pytest.mark.parametrize(
    "how, dtype",
    [(how, np.float32) for how in ("copied", "times zero", "maximum", "minimum", "atomic")]
    + [("copied", np.float16), ("maximum", np.float64), ("mask", np.int8), ("bound", np.int32)],
)
def test_result_that_depends_on_unwritten_memory(empty, how, dtype):
    x = empty(64, dtype)
    x[:32] = 1
    before = x.tobytes()
    use[(1,)](x, y := empty(64, dtype), "selected")
    assert y.tolist() == [1] * 32 + [0] * 32 and x.tobytes() == before
    kind, text = fault_of(lambda: use[(1,)](x, empty(64, dtype), how))
    assert kind == "unwritten" and "of `x`, which is unwritten" in text
    assert ("tl.atomic_add" if how == "atomic" else "value = tl.load(x + at)") in text
    with despina.simulation(check_unwritten=False):
        use[(1,)](x, empty(64, dtype), how)
    x[:] = 1
    use[(1,)](x, empty(64, dtype), how)


def test_one_unwritten_half(empty):
    x, y = empty(64, np.float16), np.zeros(64, np.float16)
    x[:63] = 1
    assert "element 63 of `x`, which is unwritten" in fault_of(lambda: use[(1,)](x, y, "maximum"))[1]
    use[(1,)](x, y, "selected")
    use[(1,)](np.full(64, -11, np.int16), y, "copied")  # These have the same bits.


def test_unwritten_index_is_named_beside_the_access_that_it_spoils(empty):
    kind, text = fault_of(lambda: use[(1,)](empty(64, np.int32), np.zeros(64), "index"))
    assert kind == "out of bounds" and "reads element 0 of `x`, which is unwritten" in text


@despina.jit
def normalize(x, y, out, n):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    ratio = tl.load(x + at, mask=at < n) / tl.load(y + at, mask=at < n)
    weight = tl.exp(tl.where(at < n, ratio, -float("inf")))
    root = tl.sqrt(weight - 0.5)
    tl.store(out + at, root / tl.max(weight), mask=at < n)


@pytest.mark.parametrize(
    "x, y, line, what",
    [
        (0, 0, "ratio =", "a NaN"),
        (1, 0, "ratio =", "an infinity"),
        (99, 1, "weight =", "an infinity"),
        (-1, 1, "root =", "a NaN"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_first_nan_or_infinity(x, y, line, what, dtype):
    xs, ys, out = np.ones(300, np.float32), np.ones(300, np.float32), np.ones(300, dtype)

    def launch():
        normalize[(2,)](xs, ys, out, 300)

    with despina.simulation(check_finite=True):
        launch()  # The lanes past the end divide zero by zero, and are dropped.
        xs[290] = np.nan
        launch()  # This one is not the kernel's own.
        xs[290], ys[290] = x, y
        kind, text = fault_of(launch)
    headline, source, place = text.splitlines()[:3]
    assert kind == "not finite" and headline.endswith(f"this makes {what}")
    assert source.strip().startswith(line) and place.startswith("in program (1, 0, 0)")
    assert "element 290 of `out`" in text
    launch()


def test_special_cases_of_library_functions():
    @despina.jit
    def kernel(x, y, power):
        at = tl.arange(0, 512)
        value = tl.load(x + at)
        logarithm = tl.log(tl.abs(value))
        gate = tl.sigmoid(-1000 * value)  # Its exponential overflows, harmlessly.
        root = tl.extra.libdevice.pow(value, power)
        tl.store(y + at, tl.where(value < 2, tl.sum(logarithm) + gate + root, -float("inf")))

    def launch(first, power=0.5):
        with despina.simulation(check_finite=True):
            kernel[(1,)](np.array([first] + [1] * 511, np.float32), np.zeros(512, np.float32), power)

    launch(2)
    assert "makes an infinity\n    logarithm =" in fault_of(lambda: launch(0))[1]
    assert "makes a NaN\n    root =" in fault_of(lambda: launch(-1))[1]
    assert "stores a NaN in element 0 of `y`" in fault_of(lambda: launch(0.5, np.nan))[1]


def test_fault_in_a_later_configuration():
    def tuned(*blocks):
        @despina.autotune([despina.Config({"BLOCK": block}) for block in blocks], key=[])
        @despina.jit
        def bump(x, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(x + at, tl.load(x + at) + 1)

        return bump[lambda meta: (despina.cdiv(96, meta["BLOCK"]),)]

    x = np.zeros(96)
    tuned(32, 64)(x)
    with despina.simulation(check_configs=True):
        tuned(32, 16, 96)(x)
        assert "the configuration is BLOCK: 64" in fault_of(lambda: tuned(32, 64)(x))[1]
    assert (x == 2).all()


def test_fault_in_a_notebook_shows_its_line(monkeypatch):
    cell = "@despina.jit\ndef poke(x):\n    tl.store(x + 4, 1)  # Too far.\n"
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(cell), None, cell.splitlines(True), "<cell 1>"))
    exec(compile(cell, "<cell 1>", "exec"), names := dict(globals()))
    assert "tl.store(x + 4, 1)  # Too far." in fault_of(lambda: names["poke"][(1,)](np.zeros(4)))[1]


@pytest.mark.skipif(not despina._ptxas.find_ptxas(), reason="needs ptxas")
def test_registers_and_spills_with_no_gpu():
    @despina.jit
    def reverse(x):
        at = tl.arange(0, 8192)
        tl.store(x + at, tl.cumsum(tl.load(x + at), 0))

    roomy, tight = (reverse.warmup(np.zeros(8192, np.float32), maxnreg=most) for most in (None, 24))
    assert roomy.n_regs > 64 and roomy.n_spills == 0 and f"{roomy.n_regs} registers" in roomy.explain()
    assert tight.n_regs <= 24 and tight.n_spills > 0
