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
