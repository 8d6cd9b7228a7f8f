"""Loops over the rows of a tile, and the masked sums that they make."""

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def below_the_diagonal(start, weights, rows, out, length):
    i, d = tl.arange(0, 16)[:, None], tl.arange(0, 32)[None, :]
    total = tl.load(start + i * 32 + d)
    for j in range(min(16, length)):
        total += tl.where(i >= j, tl.load(weights + i * 16 + j) * tl.load(rows + j * 32 + d), 0.0)
    tl.store(out + i * 32 + d, total)


def walk(device, start, weights, rows, length):
    out = device.put(np.ones((16, 32), np.float32))
    arrays = (device.put(np.float32(x)) for x in (start, weights, rows))
    kernel = below_the_diagonal[(1,)](*arrays, out, length, num_warps=1)
    assert "unrolled for when it runs to its tile's end" in kernel.explain()
    return device.get(out)


@pytest.mark.parametrize("length", [-2, 0, 5, 15, 16, 100])
def test_a_masked_sum_takes_nothing_from_behind_its_mask(device, length):
    rng, trips = np.random.default_rng(0), np.clip(length, 0, 16)
    start, weights, rows = (rng.integers(-3, 4, shape) for shape in ((16, 32), (16, 16), (16, 32)))
    hidden = np.where(np.tri(16), weights, np.nan)
    want = start + np.tril(weights)[:, :trips] @ rows[:trips]
    np.testing.assert_array_equal(walk(device, start, hidden, rows, length), want)


@pytest.mark.parametrize("length", [7, 16])
def test_a_masked_sum_still_adds_its_zeros(device, length):
    got = walk(device, np.full((16, 32), -0.0), np.full((16, 16), -0.0), np.ones((16, 32)), length)
    # Only a row that no trip masks adds nothing but negative zeros.
    assert np.signbit(got).all(1).tolist() == np.signbit(got).any(1).tolist()
    assert np.signbit(got[:, 0]).tolist() == [row >= length - 1 for row in range(16)]
