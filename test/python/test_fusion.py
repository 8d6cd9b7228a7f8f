"""The passes that rearrange elementwise work and reductions change no bit of a result."""

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def statistics(x, out, scale):
    i = tl.arange(0, 32)
    a = tl.load(x + i[:, None] * 32 + i[None, :])
    tl.store(out + i, tl.max(tl.dot(a, a) * scale, 1))
    flat = tl.load(x + tl.arange(0, 1000)).to(tl.float32)
    tl.store(out + 32, tl.sum(flat))
    tl.store(out + 33, tl.min(flat * 0.3))
    tl.store(out + 34, tl.sum(tl.abs(flat) + 1))


@pytest.mark.parametrize("disabled", ["", "fuse,merge-reductions,scale-maxima"])
def test_with_and_without(device, monkeypatch, disabled):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    x = np.random.default_rng(0).integers(-4, 5, (32, 32)).astype(np.float16)
    wide = x.astype(np.float32)
    flat = wide.ravel()[:1000]
    # One kernel meets every kind of factor, after being compiled for a positive one.
    for scale in np.float32([0.7, -0.7, 0, 1e-42, 3e30, 0.7]):
        out = device.put(np.zeros(35, np.float32))
        statistics[(1,)](device.put(x), out, float(scale))
        rest = flat.sum(), (flat * np.float32(0.3)).min(), (abs(flat) + 1).sum()
        np.testing.assert_array_equal(device.get(out), [*(wide @ wide * scale).max(1), *rest])


@despina.jit
def row_sums(x, out, stride, width):
    i = tl.arange(0, 16384)
    start = tl.multiple_of(tl.program_id(0) * stride, 16)
    row = tl.load(x + start + i, i < width)
    tl.store(out + tl.program_id(0), tl.sum(row * tl.max(row)))


def test_more_programs_than_prefetches_run_ahead(device):
    x = np.arange(300 * 32, dtype=np.int32).reshape(300, 32)
    out = device.put(np.zeros(300, np.int32))
    compiled = row_sums[(300,)](device.put(x), out, 32, 32, num_warps=8)
    assert "prefetch.global" in compiled.asm["ptx"]
    np.testing.assert_array_equal(device.get(out), x.sum(1, np.int32) * x.max(1))


@despina.jit
def best_of_rows(x, values, places, N: tl.constexpr):
    rows = tl.arange(0, 3)
    value, place = tl.max(tl.load(x + rows[:, None] * N + tl.arange(0, N)[None, :]), 1, return_indices=True)
    tl.store(values + rows, value)
    tl.store(places + rows, place)


@pytest.mark.parametrize("width", [50, 6000])
def test_both_forms_of_argmax_agree_on_nans_and_ties(device, width):
    x = np.full((3, width), np.nan, np.float32)
    x[1, [7, 30]] = -np.inf
    x[2, [3, 20, 41]] = 1, 2, 2
    values, places = device.put(np.zeros(3, np.float32)), device.put(np.zeros(3, np.int32))
    best_of_rows[(1,)](device.put(x), values, places, width, num_warps=8)
    np.testing.assert_array_equal(device.get(values), [np.nan, -np.inf, 2])
    np.testing.assert_array_equal(device.get(places), [0, 7, 20])
