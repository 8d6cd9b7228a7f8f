"""Loads, stores and atomics: wide accesses must touch exactly what narrow ones would."""

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def windows(x, out, low, high, N: tl.constexpr):
    i = tl.arange(0, N)
    inside = (i >= low) & (i < high)
    tl.store(out + i, tl.load(x + i, mask=inside, other=7))
    tl.store(out + 512 + i, tl.load(x + i, mask=i % 3 != 1))
    tl.store(out + 1024 + i, tl.load(x + i), mask=inside)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("n", [512, 301])
def test_masks_that_end_inside_a_vector(device, dtype, n):
    x = (np.arange(n) % 100 + 10).astype(dtype)
    i = np.arange(n)
    for low, high in [(0, n), (3, n - 6), (37, 38), (5, 2)]:
        out = device.put(np.full((3, 512), -1, dtype))
        windows[(1,)](device.put(x), out, low, high, n, num_warps=1)
        want = np.full((3, 512), -1, dtype)
        inside = (i >= low) & (i < high)
        want[:, :n] = np.where(inside, x, 7), np.where(i % 3 != 1, x, 0), np.where(inside, x, -1)
        np.testing.assert_array_equal(device.get(out), want)


@despina.jit
def corner(x, out, rows, cols, R: tl.constexpr, C: tl.constexpr, BY_COLUMN: tl.constexpr):
    r, c = tl.arange(0, R)[:, None], tl.arange(0, C)[None, :]
    at = c * 64 + r if BY_COLUMN else r * 64 + c
    inside = (r < rows) & (c < cols)
    tl.store(out + at, tl.load(x + at, mask=inside) + 1, mask=inside)


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("shape", [(64, 64), (50, 22), (3, 5)])
def test_a_masked_corner(device, shape, by_column):
    x = np.arange(64 * 64).reshape(64, 64).astype(np.int16)
    out = device.put(np.zeros_like(x))
    corner[(1,)](device.put(x), out, 45, 19, *shape, by_column)
    rows, cols = min(45, shape[0]), min(19, shape[1])
    kept = np.s_[:cols, :rows] if by_column else np.s_[:rows, :cols]
    want = np.zeros_like(x)
    want[kept] = x[kept] + 1
    np.testing.assert_array_equal(device.get(out), want)


@despina.jit
def add_to(total, x, seen, n, N: tl.constexpr, KEEP: tl.constexpr):
    i = tl.arange(0, N)
    old = tl.atomic_add(total + i, tl.load(x + i), mask=i < n)
    if KEEP:
        # Every thread that holds a copy of `old` takes part in this sum.
        tl.store(seen + i, tl.sum(old[:, None] + tl.zeros((N, 64), old.dtype), 1))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
@pytest.mark.parametrize(("size", "keep"), [(1024, False), (5, True), (32, True)])
def test_each_element_is_added_once(device, arch, dtype, size, keep):
    x = (np.arange(size) % 5).astype(dtype)
    start = (np.arange(size) % 3).astype(dtype)
    total, seen = device.put(start), device.put(np.zeros(size, dtype))
    n = max(size - 16, 4)
    add_to[(1,)](total, device.put(x), seen, n, size, keep)
    np.testing.assert_array_equal(device.get(total), start + x * (np.arange(size) < n))
    if keep:
        np.testing.assert_array_equal(device.get(seen)[:n], 64 * start[:n])


def test_bfloat16_sums_from_many_programs(device, arch):
    total = device.put(np.zeros(256, np.uint16), tl.bfloat16)
    ones = device.put(np.full(256, 0x3F80, np.uint16), tl.bfloat16)
    add_to[(6,)](total, ones, None, 256, 256, False, num_warps=1)
    np.testing.assert_array_equal(device.get(total), 0x40C0)


@despina.jit
def take_ticket(counter, out):
    ticket = tl.atomic_add(counter, 1)
    tl.store(out + ticket * 256 + tl.arange(0, 256), ticket)


@pytest.mark.parametrize("warps", [1, 8])
def test_every_warp_sees_a_scalar_result(device, warps):
    out = device.put(np.full((5, 256), -1, np.int32))
    take_ticket[(5,)](device.put(np.zeros(1, np.int32)), out, num_warps=warps)
    np.testing.assert_array_equal(device.get(out), np.arange(5).repeat(256).reshape(5, 256))


@despina.jit
def count_trips(out, start, stop, step):
    trips = 0
    for _ in range(start, stop, step):
        trips += 1
    tl.store(out, trips)


@pytest.mark.parametrize("bounds", [(2**31 - 10, 2**31 - 1, 4), (-(2**31), 3 - 2**31, 7), (5, 5, 3)])
def test_a_loop_near_the_end_of_its_type(device, bounds):
    out = device.put(np.zeros(1, np.int32))
    count_trips[(1,)](out, *bounds)
    assert device.get(out)[0] == len(range(*bounds))
