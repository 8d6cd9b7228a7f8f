"""Dots in every layout that they can get, and the accuracy of split float32 products."""

import numpy as np
import pytest

import despina
import despina.language as tl

rng = np.random.default_rng(0)


@despina.jit
def matrix(pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr, TRANSPOSED: tl.constexpr = False):
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    return pointer + (columns * ROWS + rows if TRANSPOSED else rows * COLUMNS + columns)


@despina.jit
def product(
    a,
    b,
    out,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    PRECISION: tl.constexpr = None,
    A_T: tl.constexpr = False,
    B_T: tl.constexpr = False,
):
    lhs, rhs = tl.load(matrix(a, M, K, A_T)), tl.load(matrix(b, K, N, B_T))
    tl.store(matrix(out, M, N), tl.dot(lhs, rhs, input_precision=PRECISION))


def multiply(device, a, b, precision=None, transposed=(False, False), **options):
    (m, k), n = a.shape, b.shape[1]
    out = device.put(np.full((m, n), 77, np.int32 if a.dtype == np.int8 else np.float32))
    operands = [device.put(x.T if flip else x) for x, flip in zip((a, b), transposed)]
    kernel = product[(1,)](*operands, out, m, n, k, precision, *transposed, **options)
    return device.get(out), kernel.asm["ptx"]


@pytest.mark.parametrize("transposed", [(False, False), (True, True)])
@pytest.mark.parametrize(
    ("shape", "dtype", "warps"),
    [
        ((64, 8, 16), np.float16, 4),
        ((192, 96, 48), np.float16, 4),
        ((64, 128, 32), np.float16, 8),
        ((64, 320, 16), np.float16, 4),
        ((128, 24, 96), np.float16, 16),
        ((64, 40, 24), np.float32, 4),
        ((128, 48, 96), np.int8, 8),
    ],
)
def test_warpgroup_products(device, monkeypatch, shape, dtype, warps, transposed):
    monkeypatch.setenv("DESPINA_ARCH", "sm_90a")
    m, n, k = shape
    a, b = rng.integers(-4, 5, (m, k)).astype(dtype), rng.integers(-4, 5, (k, n)).astype(dtype)
    got, ptx = multiply(device, a, b, "tf32", transposed, num_warps=warps)
    np.testing.assert_array_equal(got, a.astype(np.float64) @ b)
    assert "wgmma" in ptx or "sm_90a" not in ptx


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 2), (5, 9, 33), (40, 20, 6)])
def test_padding_never_reaches_a_product(device, shape, dtype):
    m, n, k = shape
    a, b = rng.integers(-4, 5, (m, k)).astype(dtype), rng.integers(-4, 5, (k, n)).astype(dtype)
    np.testing.assert_array_equal(multiply(device, a, b)[0], a.astype(np.float64) @ b)


@pytest.mark.parametrize(
    ("precision", "bound"),
    [(None, 4e-7), ("ieee", 4e-7), ("bf16x6", 4e-7), ("tf32x3", 8e-7), ("bf16x3", 2e-5), ("tf32", 2e-3)],
)
def test_float32_precisions(device, arch, precision, bound):
    a, b = rng.normal(size=(64, 64)).astype(np.float32), rng.normal(size=(64, 32)).astype(np.float32)
    want = a.astype(np.float64) @ b
    assert np.abs(multiply(device, a, b, precision)[0] - want).max() / np.abs(want).max() < bound


def test_the_default_keeps_every_bit_of_an_operand(device, arch):
    a = (rng.normal(size=(64, 16)) * 10.0 ** rng.integers(-20, 30, (64, 16))).astype(np.float32)
    a[0, :2] = np.finfo(np.float32).max, np.finfo(np.float32).min
    np.testing.assert_array_equal(multiply(device, a, np.eye(16, dtype=np.float32))[0], a)


@pytest.mark.parametrize("precision", [None, "tf32x3", "bf16x3"])
def test_split_products_keep_infinities_and_nans(device, arch, precision):
    a, b = np.ones((64, 16), np.float32), np.ones((16, 16), np.float32)
    a[0, 0], a[1, 0], a[2, 0], a[3, :2] = np.inf, -np.inf, np.nan, (np.inf, -np.inf)
    b[0, 1:4] = 0, -1.001, 1.001
    with np.errstate(invalid="ignore"):
        want = (a[:, :, None] * b).sum(1)
    np.testing.assert_allclose(multiply(device, a, b, precision)[0], want, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_one_product_feeds_the_next_in_registers(device, arch, dtype):
    @despina.jit
    def chain(x, u, v, out):
        hidden = tl.maximum(tl.dot(tl.load(matrix(x, 64, 64)), tl.load(matrix(u, 64, 32, True))), 0)
        tl.store(matrix(out, 64, 16), tl.dot(hidden.to(x.dtype.element_ty), tl.load(matrix(v, 32, 16, True))))

    x, u, v = (rng.integers(-2, 3, shape).astype(dtype) for shape in [(64, 64), (32, 64), (16, 32)])
    out = device.put(np.zeros((64, 16), np.float32))
    kernel = chain[(1,)](device.put(x), device.put(u), device.put(v), out)
    np.testing.assert_array_equal(device.get(out), np.maximum(x.astype(np.float64) @ u.T, 0) @ v.T)
    assert "shfl" not in kernel.asm["ptx"]
