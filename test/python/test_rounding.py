"""One value of the source is rounded one way, and products keep the precision that it names."""

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def below_the_top(x, out, scale, N: tl.constexpr, DIVIDES: tl.constexpr):
    at = tl.arange(0, N)
    y = tl.load(x + at) / scale if DIVIDES else tl.load(x + at) * scale
    tl.store(out + at, y - tl.max(y))


@pytest.mark.parametrize("divides", [False, True])
@pytest.mark.parametrize("n", [128, 65536])
def test_difference_from_the_maximum_is_zero_there(device, n, divides):
    x = np.random.default_rng(n).normal(0, 1e20, n).astype(np.float32)
    out = device.put(np.ones(n, np.float32))
    below_the_top[(1,)](device.put(x), out, 0.3, n, divides)
    assert device.get(out).max() == 0


def test_two_casts_round_twice(device):
    @despina.jit
    def narrow(x, out):
        tl.store(out, tl.load(x).to(tl.float32).to(tl.float16))

    out = device.put(np.zeros(1, np.float16))
    narrow[(1,)](device.put(np.float64([1 + 2**-11 + 2**-30])), out)
    assert device.get(out)[0] == 1


@despina.jit
def square_less_one(x, out, IS_STORED: tl.constexpr):
    square = tl.load(x) * tl.load(x)
    tl.store(out, square - 1)
    tl.store(out + 1, 1 - square)
    if IS_STORED:
        tl.store(out + 2, square)


@pytest.mark.parametrize(("is_stored", "want"), [(False, 2**-12 + 2**-26), (True, 2**-12)])
def test_product_is_fused_with_all_its_uses_or_none(device, is_stored, want):
    out = device.put(np.zeros(3, np.float32))
    square_less_one[(1,)](device.put(np.float32([1 + 2**-13])), out, is_stored)
    assert device.get(out)[:2].tolist() == [want, -want]


@despina.jit
def long_product(a, b, out, K, LIMIT: tl.constexpr):
    row, k = tl.arange(0, 64), tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        left, right = tl.load(a + row[:, None] * K + start + k), tl.load(b + row[:, None] * K + start + k)
        if LIMIT is None:
            total += tl.dot(left, right.T)
        else:
            total = tl.dot(left, right.T, total, max_num_imprecise_acc=LIMIT)
    tl.store(out + row[:, None] * 64 + row, total)


@pytest.mark.parametrize("limit", [None, 0, 32, 64, 256])
def test_fp8_products_are_summed_in_float32(device, limit):
    # One product of 448 by 448, and then ones, which 14 bits would lose.
    one, largest = 0x38, 0x7E
    a = np.zeros((64, 256), np.uint8)
    a[:, 0], a[:, 64::64] = largest, one
    out = device.put(np.zeros((64, 64), np.float32))
    long_product[(1,)](device.put(a, tl.float8e4nv), device.put(a, tl.float8e4nv), out, 256, limit)
    assert (device.get(out) == 448 * 448 + 3).all()


@despina.jit
def product(a, b, out, N: tl.constexpr, PRECISION: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at), input_precision=PRECISION))


def multiply(device, a, b, precision):
    out = device.put(np.zeros_like(a))
    product[(1,)](device.put(a), device.put(b), out, len(a), precision, num_warps=1)
    return device.get(out)


@pytest.mark.parametrize("n", [16, 64])
@pytest.mark.parametrize(("precision", "error"), [(None, 3e-7), ("tf32x3", 1e-6), ("bf16x3", 2e-5)])
def test_split_product_keeps_the_bits_of_any_normal_float(device, arch, n, precision, error):
    random = np.random.default_rng(1)
    exponents = random.choice([-123, -118, 0, 126], (n, n))
    a = np.ldexp(1 + random.random((n, n)), exponents).astype(np.float32)
    got = multiply(device, a, np.eye(n, dtype=np.float32), precision)
    np.testing.assert_allclose(got, a, rtol=error)


@pytest.mark.parametrize("precision", [None, "tf32x3", "bf16x3"])
def test_split_product_of_values_that_are_not_finite(device, arch, precision):
    a = np.ones((16, 16), np.float32)
    a.view(np.uint32)[:4, 0] = [0x7F800000, 0xFF800000, 0x7F800001, 0xFFFFFFFF]
    got = multiply(device, a, np.ones_like(a), precision)
    np.testing.assert_array_equal(got[:5, 3], [np.inf, -np.inf, np.nan, np.nan, 16])
