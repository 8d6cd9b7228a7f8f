"""What a launch does with its arguments, its grid and its options."""

import collections
import copy
import gc
import mmap
import pickle
import types
import weakref

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def scale(x, out, n, factor=2, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) * factor, mask=i < n)


@despina.jit
def put(out, value):
    tl.store(out, value)


@despina.jit
def put_constant(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)


def stored(kernel, value, dtype=np.float64):
    out = np.full(1, 77, dtype)
    kernel[(1,)](out, value)
    return out[0]


def aligned(count, dtype=np.float32, skip=0):
    """Zeros that start `skip` elements past a multiple of 16 bytes."""
    raw = np.zeros((count + skip) * np.dtype(dtype).itemsize + 16, np.uint8)
    return raw[-raw.ctypes.data % 16 :][: raw.size - 16].view(dtype)[skip:]


def test_positions_keywords_defaults_and_grid_functions_agree(device, arch):
    x = np.arange(100, dtype=np.float32)
    launches = [
        lambda x, out: scale[(2,)](x, out, 100),
        lambda x, out: scale[[2, 1, 1]](BLOCK=64, n=100, out=out, x=x, num_warps=4),
        lambda x, out: scale[lambda a: (despina.cdiv(a["n"], a["BLOCK"]),)](x, out, 100, 2),
        lambda x, out: scale.run(x, out, np.int64(100), grid=(np.int32(2),), warmup=False),
    ]
    for launch in launches:
        out = device.put(np.zeros_like(x))
        assert launch(device.put(x), out).metadata.arch in (arch, "sm_80", "sm_86", "sm_89")
        np.testing.assert_array_equal(device.get(out), 2 * x)


@pytest.mark.parametrize(
    "value, dtype",
    [(-(2**31), np.int64), (2**31, np.int64), (-(2**63), np.int64), (2**64 - 1, np.uint64), (1, np.int64)],
)
def test_integers_take_the_width_that_they_need(value, dtype):
    assert int(stored(put, value, dtype)) == value


def test_floats_are_float32_unless_annotated():
    @despina.jit
    def double(out, value: tl.float64):
        tl.store(out, value)

    @despina.jit
    def half(out, value: "tl.float16"):
        tl.store(out, value)

    assert stored(put, 0.1) == stored(put, np.float32(0.1)) == np.float32(0.1)
    assert stored(double, 0.1) == 0.1
    assert stored(double, 3) == 3
    assert stored(half, 0.1) == np.float16(0.1)
    assert stored(put, True) == 1


def test_constants_that_python_calls_equal_are_told_apart():
    @despina.jit
    def halve(out, VALUE: tl.constexpr):
        tl.store(out, tl.full((), VALUE, tl.float32))
        tl.store(out + 1, isinstance(VALUE, float))

    for value in (0, 0.0, -0.0, tl.constexpr(0), tl.constexpr(-0.0), np.float32(-0.0)):
        out = np.full(2, 77, np.float32)
        halve[(1,)](out, value)
        plain = getattr(value, "value", value)
        assert (np.signbit(out[0]), out[1]) == (np.signbit(plain), not isinstance(plain, int))


def test_tuples_none_and_types_as_arguments():
    Pair = collections.namedtuple("Pair", "array shift")

    @despina.jit
    def kernel(out, pair, rest, bias, TYPE: tl.constexpr):
        value = tl.load(pair.array) + pair.shift + rest[0] + tl.load(rest[1][0])
        if bias is not None:
            value += tl.load(bias)
        tl.store(out, value.to(TYPE))

    out, one = np.zeros(1, np.float32), np.full(1, 1.25, np.float32)
    kernel[(1,)](out, Pair(one, 10), (100, (one,)), None, tl.float32)
    assert out[0] == 112.5
    kernel[(1,)](out, Pair(one, 10), (100, (one,)), one, tl.int32)
    assert out[0] == 113


def test_other_kinds_of_array():
    class OnlyDLPack:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x, out = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    scale[(1,)](OnlyDLPack(x), OnlyDLPack(out), 8)
    np.testing.assert_array_equal(out, 2 * x)

    bits = (x.view(np.uint32) >> 16).astype(np.uint16)
    scale[(1,)](despina.reinterpret(bits, tl.bfloat16), out, 8, 3)
    np.testing.assert_array_equal(out, 3 * x)


def test_what_dlpack_exports_lives_through_the_launch_and_may_be_read_only():
    class Exporter:
        def __init__(self, make):
            self.__dlpack__ = lambda **options: make().__dlpack__(**options)
            self.__dlpack_device__ = lambda: (1, 0)

    out = np.zeros(4, np.float32)
    scale[(1,)](Exporter(lambda: np.ones(1 << 24, np.float32)), out, 4)
    assert out.tolist() == [2] * 4
    scale[(1,)](Exporter(lambda: FROZEN), out, 4)
    assert not out.any()
    with pytest.raises(ValueError, match="read-only"):
        scale[(1,)](out, Exporter(lambda: FROZEN), 4)


def test_a_reversed_view_reaches_backwards_and_no_further():
    @despina.jit
    def read(x, out, offset):
        tl.store(out, tl.load(x + offset))

    view, out = np.arange(8, dtype=np.int32)[5:1:-1], np.zeros(1, np.int32)
    read[(1,)](view, out, -3)
    assert out[0] == 2
    for offset in (-4, 2):
        with pytest.raises(despina.KernelFault) as fault:
            read[(1,)](view, out, offset)
        assert fault.value.kind == "out of bounds"


def test_a_descriptor_from_the_host(device, arch):
    @despina.jit
    def corner(source, out):
        tl.store(out + tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8)[None, :], source.load([2, 4]))

    x = np.arange(50, dtype=np.float32).reshape(5, 10)
    out = device.put(np.full((4, 8), 77, np.float32))
    corner[(1,)](despina.TensorDescriptor.from_tensor(device.put(x), [4, 8]), out)
    np.testing.assert_array_equal(device.get(out), np.pad(x[2:, 4:], ((0, 1), (0, 2))))


def test_arrays_in_a_pointer_table_are_registered():
    @despina.jit
    def through(table, direct: tl.pointer_type(tl.int32), out):
        tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.int32))) + tl.load(direct))

    hidden, out = np.full(1, 21, np.int32), np.zeros(1, np.int32)
    arguments = np.array([hidden.ctypes.data], np.int64), hidden.ctypes.data, out
    with pytest.raises(despina.KernelFault):
        through[(1,)](*arguments)
    with despina.simulation(hidden):
        through[(1,)](*arguments)
    assert out[0] == 42


def test_race_checking_can_be_turned_off(monkeypatch):
    @despina.jit
    def racy(out):
        tl.store(out, tl.program_id(0))

    out = np.zeros(1, np.int32)
    with pytest.raises(despina.KernelFault, match="race"):
        racy[(2,)](out)
    with despina.simulation(check_races=False):
        racy[(2,)](out)
    monkeypatch.setenv("DESPINA_CHECK_RACES", "0")
    racy[(2,)](out)


X = np.zeros(4, np.float32)
FROZEN = np.frombuffer(bytes(16), np.float32)


@pytest.mark.parametrize(
    "launch, kind, words",
    [
        (lambda: scale[(1,)](X, X), TypeError, "scale is missing its argument 'n'"),
        (lambda: scale[(1,)](X, X, 1, 2, 3, 4), TypeError, "takes 5 arguments, but 6 were given"),
        (lambda: scale[(1,)](X, X, 4, n=4), TypeError, "two values for 'n'"),
        (lambda: scale[(1,)](X, X, 4, warps=4), TypeError, "no parameter or option 'warps'"),
        (lambda: scale[(1,)]({}, X, 4), TypeError, "argument 'x' of scale .* a dict is not an array"),
        (lambda: scale[(1,)](X.astype(complex), X, 4), TypeError, "'x' .* no element type complex128"),
        (lambda: scale[(1,)](X.astype(">f4"), X, 4), TypeError, "'x' .* no element type >f4"),
        (lambda: scale[(1,)](X, X, 2**64), OverflowError, "'n' of scale does not fit in 64 bits"),
        (lambda: scale[(1,)](X, FROZEN, 4), ValueError, "writes to 'out', which is a read-only array"),
        (lambda: scale[(1,)](X, X, 4, num_warps=3), ValueError, "num_warps is 3, but must be 1, 2, 4"),
        (lambda: scale[(1,)](X, X, 4, num_stages=-1), ValueError, "num_stages of scale must be"),
        (lambda: scale[(-1,)](X, X, 4), ValueError, r"grid of scale is \(-1,\)"),
        (lambda: scale[(1.0,)](X, X, 4), TypeError, "must be one, two or three integers"),
        (lambda: scale[1, 1, 1, 1](X, X, 4), TypeError, "must be one, two or three integers"),
        (lambda: scale[2**20, 2**20](X, X, 4), ValueError, "has 1099511627776 programs"),
        (lambda: put[(1,)](X, (X,) * 4095), ValueError, "4096 run-time arguments take 32768 bytes"),
        (lambda: scale(X, X, 4), RuntimeError, r"launch it as scale\[grid\]"),
    ],
)
def test_a_wrong_call_is_explained(launch, kind, words):
    with pytest.raises(kind, match=words):
        launch()


@pytest.mark.parametrize("name", ["DESPINA_ARCH", "DESPINA_DISABLE", "DESPINA_F32_DOT", "DESPINA_CACHE_MB"])
def test_a_wrong_setting_is_explained(name, monkeypatch):
    monkeypatch.setenv(name, "nonsense")
    with pytest.raises(ValueError, match=f"{name} holds 'nonsense', but must be"):
        stored(put, 5)


def test_a_compilation_error_has_its_place_and_can_be_pickled():
    @despina.jit
    def kernel(out):
        tl.store(out, undefined)  # noqa: F821

    with pytest.raises(despina.CompilationError) as caught:
        kernel[(1,)](X)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.file, error.line) == (__file__, kernel.starting_line_number + 2)
    assert "tl.store(out, undefined)" in str(error)


def test_protected_memory_does_not_end_the_process():
    page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ)
    interface = {"shape": (1,), "typestr": "<i4", "data": (np.frombuffer(page).ctypes.data, False)}
    with pytest.raises(despina.DespinaError, match="unmapped or protected"):
        put[(1,)](np.asarray(types.SimpleNamespace(__array_interface__=interface)), 5)
    assert stored(put, 5) == 5


def test_an_empty_grid_does_nothing():
    out = np.full(1, 77, np.int32)
    put[(3, 0)](out, 5)
    assert out[0] == 77


def test_any_axis_may_exceed_the_hardware(device):
    @despina.jit
    def mark(out):
        if tl.program_id(1) % 1000 == 536:
            tl.store(out + tl.program_id(1) // 1000, tl.program_id(1) + tl.num_programs(1))

    out = device.put(np.zeros(66, np.int32))
    mark[1, 65537](out, num_warps=1)
    np.testing.assert_array_equal(device.get(out), np.arange(536, 65537, 1000) + 65537)


def test_specialization_is_coarse():
    def code(n, x=None, out=None, dtype=np.float16):
        x = aligned(64, dtype) if x is None else x
        return scale.warmup(x, aligned(64, dtype) if out is None else out, n)

    assert code(2008) is code(4096) is code(0)
    assert code(2004) is code(7) is not code(2008)
    assert code(2004, dtype=np.float32) is code(4096, dtype=np.float32)
    assert code(1) is not code(7)
    assert code(7, x=aligned(64, np.float16, skip=1)) is not code(7)

    buffer = aligned(128, np.float16)
    assert code(7, buffer[:64], buffer[64:]) is code(7)
    assert code(7, buffer[:72], buffer[64:]) is code(7, buffer, buffer) is not code(7)


def test_arrays_that_are_only_read_may_overlap_freely():
    @despina.jit
    def add(a, b, out):
        tl.store(out, tl.load(a) + tl.load(b))

    a, b, out = (aligned(1) for _ in range(3))
    assert add[(1,)](a, a, out) is add[(1,)](a, b, out) is not add[(1,)](a, b, b)


def test_do_not_specialize():
    @despina.jit(do_not_specialize=["a"], do_not_specialize_on_alignment=[2])
    def add(out, a, b):
        tl.store(out, a + b)

    out = aligned(1, np.int32)
    assert add[(1,)](out, 1, 16) is add[(1,)](out, 32, 7) is not add[(1,)](out, 32, 1)
    assert out[0] == 33


def test_an_array_past_a_billion_elements_widens_offsets():
    huge = np.lib.stride_tricks.as_strided(aligned(1, np.int8), (2**30 + 1,), (1,))
    wide, narrow = (scale.warmup(array, array, 7) for array in (huge, huge[16:]))
    assert wide is not narrow


def test_stages_and_metadata():
    compiled = scale.warmup(np.dtype("float32"), despina.MockTensor(tl.float32), 64, num_warps=2)
    assert list(compiled.asm)[:4] == ["tile", "scheduled", "llvm", "ptx"]
    assert "tile.load" in compiled.asm["tile"]
    assert "define" in compiled.asm["llvm"]
    assert f".entry {compiled.metadata.entry}" in compiled.asm["ptx"]
    assert (compiled.name, compiled.metadata.threads) == ("scale", 64)
    assert compiled.metadata.written == (False, True, False, False)


def test_remarks_are_shown_under_their_lines():
    @despina.jit
    def square(x):
        cell = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        product = tl.dot(tl.load(cell), tl.load(cell))
        tl.store(cell, product)

    header, *lines = square.explain(aligned(256, np.float16)).splitlines()
    assert header.startswith("square for sm_90a: 128 threads")
    at = lines.index(
        f"test_launch.py:{square.starting_line_number + 3}: product = tl.dot(tl.load(cell), tl.load(cell))"
    )
    assert "    tensor cores, through mma.sync" in lines[at:]


def test_launches_can_be_observed():
    x = aligned(100)
    with despina.observe_launches() as launches:
        scale[(2,)](x, aligned(100), 100, num_warps=1)
    scale[(2,)](x, aligned(100), 100)
    (launch,) = launches
    assert (launch.kernel.name, launch.grid, launch.arguments["n"]) == ("scale", (2, 1, 1), 100)
    assert sum(line.global_load_bytes for line in launch.counters) == 400


def test_kernels_are_copied_by_reference_and_collected():
    assert copy.deepcopy(scale) is pickle.loads(pickle.dumps(scale)) is scale

    @despina.jit
    def kernel(out, value):
        tl.store(out, value)

    assert stored(kernel, 3) == 3
    reference = weakref.ref(kernel)
    del kernel
    gc.collect()
    assert reference() is None


def test_host_arithmetic():
    assert [despina.next_power_of_2(n) for n in (0, 1, 2, 3, 1024, 1025)] == [0, 1, 2, 4, 1024, 2048]
    assert [despina.cdiv(n, 4) for n in (0, 1, 4, 5)] == [0, 1, 1, 2]
