"""The parts of Triton's run time that libraries reach into."""

import os
import pathlib

import numpy as np
import pytest

import despina
import despina.language as tl
from despina import knobs
from despina.tools import ragged_tma


def make_fill():
    @despina.jit
    def fill(out, value, SIZE: tl.constexpr):
        tl.store(out + tl.program_id(0) * SIZE + tl.arange(0, SIZE), value)

    return fill


@despina.jit
def square(x, out):
    cell = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + cell, tl.dot(tl.load(x + cell), tl.load(x + cell)))


def test_a_compiled_kernel_launches_again(device):
    out = device.put(np.zeros(9, np.int32))
    compiled = make_fill()[(1,)](out, 1, SIZE=4, num_warps=2)
    # Neither the value nor the alignment is what the first launch was compiled for.
    with despina.observe_launches() as launches:
        compiled[(2, 1, 1)](out[1:], 7, 4)
        compiled[(1,)](out[5:], 8)
        compiled.run(1, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None, out[2:], 9, 4)
    assert device.get(out).tolist() == [1, 7, 9, 9, 9, 9, 8, 8, 8]
    assert len(launches) == 3
    with pytest.raises(TypeError, match="fill takes 3 arguments, or 2 without"):
        compiled[(1,)](out)


@pytest.mark.parametrize(("precision", "rounded"), [("tf32", True), ("ieee", False), ("tf32x3", False)])
def test_the_default_precision(monkeypatch, precision, rounded):
    x, out = np.eye(16, dtype=np.float32) * np.float32(1 + 2**-13), np.zeros((16, 16), np.float32)
    with knobs.language.scope():
        knobs.language.fp32_default = precision
        square[(1,)](x, out)
        assert (out[0, 0] == 1) == rounded
    assert "TRITON_F32_DEFAULT" not in os.environ
    monkeypatch.setenv("TRITON_F32_DEFAULT", "fast")
    with pytest.raises(ValueError, match="TRITON_F32_DEFAULT holds 'fast'"):
        square[(1,)](x, out)


def test_fusion_follows_the_option_and_then_the_environment(monkeypatch):
    @despina.jit
    def kernel(x):
        tl.store(x, tl.load(x) * tl.load(x) - tl.load(x + 1))

    def is_fused(**options):
        x = np.float32([1 + 2**-13, 1 + 2**-12])
        kernel[(1,)](x, **options)
        return x[0] != 0

    assert is_fused()
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "0")
    assert not is_fused() and is_fused(enable_fp_fusion=True)
    monkeypatch.setenv("TRITON_FORCE_DISABLE_FP_FUSION", "1")
    assert not is_fused(enable_fp_fusion=True)


def test_debug_and_always_compile(monkeypatch):
    @despina.jit
    def kernel(x):
        tl.device_assert(tl.load(x) > 0, "positive")

    x = np.ones(1, np.int32)
    plain = kernel.warmup(x)
    assert despina.jit(kernel.fn).warmup(x).metadata.from_disk
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    assert not kernel.warmup(x).metadata.from_disk
    monkeypatch.setenv("TRITON_DEBUG", "1")
    assert kernel.warmup(x).hash == kernel.warmup(x, debug=True).hash != plain.hash


def test_hooks_see_compilations_and_launches():
    fill, seen = make_fill(), []
    fill.launch_metadata = lambda grid, kernel, args: {"size": grid[0] * args["SIZE"]}
    fill.add_pre_run_hook(lambda *args, **kwargs: seen.append(kwargs))
    with knobs.runtime.scope():
        knobs.runtime.jit_post_compile_hook = lambda fn, **_: seen.append(fn.jit_function)
        knobs.runtime.launch_enter_hook = lambda facts: seen.append(facts.get()["size"])
        for _ in range(2):
            fill[(2,)](np.zeros(8), 1.0, SIZE=4)
    fill[(2,)](np.zeros(8), 1.0, SIZE=4)
    assert seen == [{"SIZE": 4}, fill, 8, {"SIZE": 4}, 8, {"SIZE": 4}]


def test_a_replaced_run_sees_every_launch(monkeypatch):
    fill, grids, run = make_fill(), [], despina.JITFunction.run
    monkeypatch.setattr(despina.JITFunction, "run", lambda *a, **k: grids.append(k["grid"]) or run(*a, **k))
    fill[(1,)](np.zeros(8), 1.0, 4)
    despina.heuristics({"SIZE": lambda _: 4})(fill)[(2,)](np.zeros(8), 1.0)
    assert grids == [(1,), (2,)]


def test_a_subclass_of_the_autotuner_may_choose_for_itself(device):
    @despina.jit
    def add(x, STEP: tl.constexpr):
        tl.static_assert(STEP > 0)
        tl.store(x, tl.load(x) + STEP)

    class Tuner(despina.runtime.Autotuner):
        def run(self, *args, **kwargs):
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            best = min(self.prune_configs(kwargs), key=lambda c: self._bench(*args, config=c, **kwargs))
            self.pre_hook(self.nargs, reset_only=True)
            return self.fn.run(*args, **kwargs, **best.all_kwargs())

    x = device.put(np.int32([10]))
    Tuner(add, add.arg_names, [despina.Config({"STEP": step}) for step in (0, 3)], [])[(1,)](x)
    assert device.get(x) == 13


def test_keys_tell_specializations_apart():
    fill, x = make_fill(), np.zeros(8)
    *_, bind = fill.device_caches[0]

    def key(value, size=4, **options):
        _, specialization, options = bind(despina.MockTensor(x.dtype), value, SIZE=size, **options)
        return despina.runtime.jit.compute_cache_key({}, specialization, options)

    assert key(32) == key(64)
    assert len({key(1), key(3), key(8), key(32), key(32, size=8), key(32, num_warps=8)}) == 6


def test_a_folder_for_a_librarys_files(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    folder = despina.runtime.cache.get_cache_manager("key")
    assert folder.get_file("a") is None
    folder.put_group("both", {"a": folder.put("text", "a")})
    assert (
        pathlib.Path(folder.get_group("both")["a"]).read_text() == (tmp_path / "key/a").read_text() == "text"
    )


def test_a_ragged_descriptor_keeps_to_its_slice(device, arch):
    @despina.jit
    def kernel(source, target, sums, start, size):
        rows = ragged_tma.load_ragged(source, start, size, [2, 0])
        tl.store(sums + tl.arange(0, 8), tl.sum(rows, 1))
        ragged_tma.store_ragged(target, start, size, [2, 0], rows)
        ragged_tma.atomic_add_ragged(target, start + 4, 1, [0, 0], rows)

    x = np.arange(16 * 32, dtype=np.float32).reshape(16, 32)
    out, sums = device.put(np.zeros_like(x)), device.put(np.zeros(8, np.float32))
    source, target = (ragged_tma.create_ragged_descriptor(array, [8, 32]) for array in (device.put(x), out))
    kernel[(1,)](source, target, sums, 3, 5)
    want = np.zeros_like(x)
    want[5:8] = x[5:8]
    want[7] += x[5]
    np.testing.assert_array_equal(device.get(out), want)
    assert device.get(sums).tolist() == [*x[5:8].sum(1), 0, 0, 0, 0, 0]


def test_the_names_around_a_kernel():
    size = 4

    @despina.jit
    def kernel(x):
        tl.store(x, size)

    assert kernel.__globals__ is globals()
    assert kernel.get_capture_scope() == globals() | {"size": 4}


def test_the_assemblers_version():
    from despina.backends.nvidia.compiler import get_ptxas, ptx_get_version

    assert [ptx_get_version(cuda) for cuda in ("12.0", "12.5", "12.6", "12.8", "13.2")] == [
        80,
        85,
        85,
        87,
        92,
    ]
    assert ptx_get_version(get_ptxas(90).version) >= 80
