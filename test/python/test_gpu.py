"""Launching and tuning through the driver, with no array library. Where there is no GPU,
test_driver.py runs this file against the mock driver."""

import ctypes
import functools
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import despina
import despina.language as tl
from despina._native import Gpu

pytestmark = pytest.mark.gpu


def on_gpu(host, gpu=0, stream=1):
    """An array as CuPy or Numba would offer it."""
    array = despina.to_device(host, gpu)
    interface = {**array.__cuda_array_interface__, "stream": stream}
    return types.SimpleNamespace(__cuda_array_interface__=interface, numpy=array.numpy, zero_=array.zero_)


@pytest.fixture
def mock():
    if despina.gpus()[0] != "Mock GPU":
        pytest.skip("needs the mock driver")
    library = ctypes.CDLL("libcuda.so.1")
    library.mockLastStream.restype = ctypes.c_size_t
    return library


def new_kernel():
    @despina.jit
    def increment(x, out, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(out + i, tl.load(x + i) + 1)

    return increment


NUMBERS = np.arange(50, dtype=np.int32)
increment = new_kernel()


def test_a_launch_and_what_it_reports():
    out = despina.to_device(0 * NUMBERS)
    compiled = increment[(1,)](despina.to_device(NUMBERS), out, 50)
    np.testing.assert_array_equal(out.numpy(), NUMBERS + 1)
    assert not compiled.metadata.simulated
    assert 0 < compiled.n_regs < 256
    assert isinstance(compiled.asm["cubin"], bytes)
    assert f"{compiled.n_regs} registers" in compiled.explain()


def test_a_pageable_host_array_is_named():
    with pytest.raises(
        ValueError, match="'x' of increment is in pageable host memory, but 'out' is on GPU 0"
    ):
        increment[(1,)](NUMBERS, on_gpu(NUMBERS), 50)


def test_an_older_target_can_be_asked_for(monkeypatch):
    monkeypatch.setenv("DESPINA_ARCH", "sm_86")
    out = on_gpu(0 * NUMBERS)
    assert increment[(1,)](on_gpu(NUMBERS), out, 50).metadata.arch in ("sm_80", "sm_86")
    np.testing.assert_array_equal(out.numpy(), NUMBERS + 1)


def test_a_cooperative_grid_must_fit():
    x = on_gpu(NUMBERS)
    with pytest.raises(ValueError, match=r"1000000 programs, but only \d+ can run at once"):
        increment[(1_000_000,)](x, x, 50, launch_cooperative_grid=True)


@pytest.mark.parametrize("option, attribute", [("launch_cooperative_grid", 2), ("launch_pdl", 6)])
def test_the_driver_is_told_how_to_launch(mock, option, attribute):
    @despina.jit
    def patient(x):
        tl.extra.cuda.gdc_wait()
        increment(x, x, 50)

    x = on_gpu(NUMBERS)
    increment[(1,)](x, x, 50, launch_pdl=True)
    assert mock.mockLastAttribute() == 0
    for wanted in (False, True):
        patient[(1,)](x, **{option: wanted})
        assert mock.mockLastAttribute() == wanted * attribute
    np.testing.assert_array_equal(x.numpy(), NUMBERS + 3)


def test_the_current_context_is_used_if_it_is_on_the_arrays_gpu(mock):
    mock.mockSmallContext.restype = ctypes.c_void_p
    x, far = on_gpu(NUMBERS), on_gpu(NUMBERS, 1)
    whole = increment[(1,)](x, x, 50)
    mock.cuCtxPushCurrent_v2(ctypes.c_void_p(mock.mockSmallContext()))
    try:
        assert increment[(1,)](x, x, 50) is not whole
        assert despina.runtime.driver.active.get_device_properties()["multiprocessor_count"] == 1
        with pytest.raises(ValueError, match="only 1 can run at once"):
            increment[(2,)](x, x, 50, launch_cooperative_grid=True)
        increment[(1,)](far, far, 50)
    finally:
        mock.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
    assert increment[(1,)](x, x, 50) is whole
    assert (x.numpy()[0], far.numpy()[0]) == (3, 1)


def test_a_read_only_array_is_only_read():
    frozen, out = on_gpu(NUMBERS), on_gpu(NUMBERS)
    frozen.__cuda_array_interface__["data"] = frozen.__cuda_array_interface__["data"][0], True
    increment[(1,)](frozen, out, 50)
    with pytest.raises(ValueError, match="writes to 'out', which is a read-only array"):
        increment[(1,)](out, frozen, 50)
    np.testing.assert_array_equal(frozen.numpy(), NUMBERS)


def test_reinterpreting_leaves_an_array_its_own_type():
    x = despina.to_device(NUMBERS)
    increment.warmup(despina.reinterpret(x, tl.float32), x, 50)
    increment[(1,)](x, x, 50)
    np.testing.assert_array_equal(x.numpy(), NUMBERS + 1)


def test_a_bare_pointer_takes_the_current_stream(mock, monkeypatch):
    monkeypatch.setattr("despina._arguments.current_stream", lambda gpu: 0x700 + gpu)
    x = despina.to_device(NUMBERS, 1)
    bare = types.SimpleNamespace(data_ptr=lambda: x.address, dtype=tl.int32)
    increment[(1,)](bare, bare, 50)
    assert mock.mockLastStream() == 0x701


def test_a_kernel_from_the_disk_cache_runs(mock):
    x = on_gpu(NUMBERS)
    new_kernel()[(1,)](x, x, 49)
    assert new_kernel()[(1,)](x, x, 49).metadata.from_disk
    assert x.numpy()[0] == 2


def test_a_launch_goes_to_its_arrays_device_and_stream(mock):
    x, out = on_gpu(NUMBERS, 1, stream=0x500), on_gpu(NUMBERS, 1, stream=0x500)
    waits = mock.mockCalls(b"cuStreamWaitEvent")
    increment[(1,)](x, out, 50)
    assert (mock.mockLastDevice(), mock.mockLastStream()) == (1, 0x500)
    assert Gpu.current() == 0

    increment[(1,)](x, on_gpu(NUMBERS, 1, stream=0x600), 50)
    assert mock.mockCalls(b"cuStreamWaitEvent") == waits + 2  # Before the launch, and after it.
    with pytest.raises(ValueError, match="'out' of increment is on GPU 0, but 'x' is on GPU 1"):
        increment[(1,)](x, on_gpu(NUMBERS), 50)


@pytest.mark.parametrize(
    "function, status, kind, words",
    [
        (
            "cuLaunchKernelEx",
            700,
            despina.DriverError,
            "cannot launch increment(?s:.*)an earlier kernel faulted",
        ),
        (
            "cuModuleGetFunction",
            2,
            despina.DriverError,
            "cannot load increment(?s:.*)free some device memory",
        ),
        ("cuModuleLoadDataEx", 222, despina.DriverError, "cannot assemble increment(?s:.*)driver is too old"),
        ("cuLaunchKernelEx", 701, despina.OutOfResources, "lower num_warps"),
    ],
)
def test_a_driver_failure_says_what_to_do(mock, monkeypatch, function, status, kind, words):
    monkeypatch.setenv("DESPINA_CACHE_MB", "0")
    kernel, x = new_kernel(), on_gpu(NUMBERS)
    mock.mockFail(function.encode(), status)
    try:
        with pytest.raises(kind, match=words):
            kernel[(1,)](x, x, 50)
    finally:
        mock.mockFail(function.encode(), 0)
    kernel[(1,)](x, x, 50)
    assert x.numpy()[0] == 1


def new_tuned(**options):
    """The slower configuration comes first, and one does not compile."""
    slow = 30 if despina.gpus()[0] == "Mock GPU" else 3000

    @despina.autotune([despina.Config({"ROUNDS": n}, num_warps=1) for n in (slow, 0, 1)], ["n"], **options)
    @despina.jit
    def accumulate(x, total, n, ROUNDS: tl.constexpr):
        tl.static_assert(ROUNDS > 0)
        i = tl.arange(0, 64)
        for _ in range(ROUNDS):
            tl.atomic_add(total, 0)
        value = tl.load(x + i, mask=i < n)
        tl.atomic_add(total, tl.sum(value))
        tl.store(x + i, value + 1, mask=i < n)

    return accumulate


def check_one_launch(kernel, n, start=1000, stream=1):
    x, total = on_gpu(NUMBERS[:n], stream=stream), on_gpu(np.array([1000], np.int32))
    kernel[(1,)](x, total, n)
    np.testing.assert_array_equal(x.numpy(), NUMBERS[:n] + 1)
    assert total.numpy()[0] == start + NUMBERS[:n].sum()


def test_the_fastest_is_chosen_and_remembered_and_leaves_no_trace():
    kernel = new_tuned()
    check_one_launch(kernel, 50)
    assert kernel.best_config.kwargs == {"ROUNDS": 1}
    assert len(kernel.configs_timings) == 2

    again = new_tuned()
    with despina.observe_launches() as launches:
        check_one_launch(again, 50)
    assert len(launches) == 1
    assert again.configs_timings == kernel.configs_timings


def test_a_choice_made_on_the_simulator_is_not_used_on_the_gpu():
    kernel = new_tuned()
    kernel[(1,)](NUMBERS.copy(), np.zeros(1, np.int32), 43)
    assert kernel.best_config is kernel.configs[0]
    check_one_launch(kernel, 43)
    assert kernel.best_config is kernel.configs[2]


def test_tritons_tuning_options():
    check_one_launch(new_tuned(reset_to_zero=["total"], restore_value=["x"]), 49, start=0)
    check_one_launch(new_tuned(warmup=1, rep=1), 48)

    calls = []

    def bench(call, quantiles):
        call()
        return [float(len(calls))] * len(quantiles)

    kernel = new_tuned(
        do_bench=bench,
        pre_hook=lambda named, reset_only=False: calls.append("reset" if reset_only else "before"),
        post_hook=lambda named, exception: calls.append(exception),
    )
    check_one_launch(kernel, 47)
    assert calls == ["before", None, "before", None, "reset"]
    assert kernel.best_config is kernel.configs[0]


def test_threads_tune_at_once():
    kernel, barrier = new_tuned(), threading.Barrier(6)

    def work(n):
        barrier.wait()
        check_one_launch(kernel, n)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, [41, 42, 45] * 2))
    assert [config.kwargs for config in kernel.cache.values()] == [{"ROUNDS": 1}] * 3


def test_tuning_with_no_device_memory_for_its_copies(mock):
    kernel = new_tuned(do_bench=lambda call, quantiles: call() or [1.0])
    x, total = on_gpu(NUMBERS), on_gpu(np.zeros(1, np.int32))
    mock.mockFail(b"cuMemAlloc_v2", 2)
    try:
        kernel[(1,)](x, total, 46)
    finally:
        mock.mockFail(b"cuMemAlloc_v2", 0)
    assert (x.numpy()[0], total.numpy()[0]) == (1, NUMBERS[:46].sum())


def counter(pre_hook=None, **options):
    """Adds one to the element that `where` and `offset` lead to, slowly or quickly."""
    configs = [despina.Config({"ROUNDS": n}, num_warps=1, pre_hook=pre_hook) for n in (1000, 1)]

    @despina.autotune(configs, [], cache_results=False, **options)
    @despina.jit
    def kernel(where: tl.pointer_type(tl.int32), offset, table, ROUNDS: tl.constexpr):
        if table is not None:
            where = tl.load(table).to(tl.pointer_type(tl.int32))
        for _ in range(ROUNDS):
            tl.atomic_add(where + offset, 0)
        tl.atomic_add(where + offset, 1)

    return kernel


@pytest.mark.parametrize("route", ["address", "data_ptr", "table"])
def test_what_cannot_be_restored_is_tuned_by_the_callers_own_launches(route):
    x, kernel = despina.to_device(np.zeros(1, np.int32)), counter()
    bare = types.SimpleNamespace(data_ptr=lambda: x.address, dtype=tl.int32)
    table = despina.to_device(np.array([x.address])) if route == "table" else None
    for count in range(1, 13):
        assert kernel[(1,)](bare if route == "data_ptr" else x.address, 0, table).name == "kernel"
        assert x.numpy()[0] == count
    assert list(kernel.cache.values()) == [kernel.configs[1]]


@pytest.mark.parametrize("offset", [0, 1])
def test_the_gaps_in_a_view_get_only_what_one_launch_and_other_writers_put_there(offset):
    whole = despina.to_device(np.zeros(8, np.int32))
    interface = {**whole.__cuda_array_interface__, "shape": (2,), "strides": (28,)}
    gap = types.SimpleNamespace(data_ptr=lambda: whole.address + 12, dtype=tl.int32)

    def bench(call, quantiles):
        call()
        Gpu.get(0).copy(gap.data_ptr(), NUMBERS[9:].ctypes.data, 4, 0)
        return [1.0]

    counter(do_bench=bench)[(1,)](types.SimpleNamespace(__cuda_array_interface__=interface), offset, None)
    assert whole.numpy().tolist() == [1 - offset, offset, 0, 9, 0, 0, 0, 0]


def test_what_a_hook_does_in_trials_is_undone():
    x, other = (despina.to_device(np.zeros(1, np.int32)) for _ in range(2))
    configs = [
        despina.Config({"N": 1}, num_warps=w, pre_hook=lambda a: increment[(1,)](a["x"], a["x"], 1))
        for w in (1, 2)
    ]
    tuned = despina.autotune(
        configs, [], cache_results=False, do_bench=lambda call, quantiles: call() or [1.0]
    )
    tuned(increment)[(1,)](x, other)
    assert (x.numpy()[0], other.numpy()[0]) == (1, 2)


def test_nothing_is_timed_during_a_capture(mock):
    kernel = new_tuned()
    with pytest.warns(RuntimeWarning, match="cannot be tuned while a graph is captured"):
        check_one_launch(kernel, 44, stream=0xCA9)
    assert not kernel.cache


def test_do_bench_gives_ordered_quantiles():
    x = on_gpu(NUMBERS)
    launch = functools.partial(increment[(1,)], x, x, 50)
    median, low, high = despina.testing.do_bench(launch, warmup=1, rep=2, quantiles=(0.5, 0.2, 0.8))
    assert 0 < low <= median <= high


def test_peak_rates_on_paper(mock):
    """The mock has three multiprocessors of sm_90, and gives 1024 for its clock and its bus."""
    assert despina.testing.get_max_tensorcore_tflops(tl.float8e5, 1e9) == pytest.approx(3 * 8192)
    assert despina.testing.get_max_simd_tflops(tl.float32, 1e9) == pytest.approx(3 * 256)
    assert despina.testing.get_dram_gbps() == pytest.approx(2 * 1024 * 128e-6)
