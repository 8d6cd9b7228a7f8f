"""Matrix products. Small whole numbers make every precision exact, so results are compared exactly."""

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def product(a, b, c):
    return tl.dot(a, b), tl.dot(
        a, b, c.to(tl.float64 if a.dtype.is_fp64() else tl.int32 if a.dtype.is_int() else tl.float32)
    )


SIZES = [(64, 64, 32, 4), (16, 8, 16, 1), (1, 1, 1, 4), (5, 19, 37, 1), (100, 24, 50, 8)]
TYPES = [tl.float16, tl.bfloat16, tl.float32, tl.float64, tl.float8e4nv, tl.float8e5, tl.int8]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("m, n, k, warps", SIZES)
def test_each_type_and_size(check, m, n, k, warps, dtype, arch):
    a, b, c = (check.sample(shape, "float32", -4, 4) for shape in [(m, k), (k, n), (m, n)])
    check(product, [a, b, c], [a @ b, a @ b + c], through=dtype, warps=warps)


@pytest.mark.parametrize("left, right", [("int8", "int8"), ("uint8", "uint8"), ("uint8", "int8")])
def test_the_whole_range_of_bytes(check, left, right, arch):
    a, b = check.sample((64, 64), left), check.sample((64, 16), right)
    check(tl.dot, [a, b], [np.int32(a) @ np.int32(b)])


@pytest.mark.parametrize("dtype", [tl.float16, tl.float32], ids=str)
@pytest.mark.parametrize(
    "batch, m, n, k, warps", [((4,), 16, 16, 16, 4), ((3,), 7, 20, 9, 8), ((2, 3), 16, 8, 16, 1)]
)
def test_batches(check, batch, m, n, k, warps, dtype):
    a, b, c = (check.sample((*batch, *shape), "float32", -4, 4) for shape in [(m, k), (k, n), (m, n)])
    check(product, [a, b, c], [a @ b, a @ b + c], through=dtype, warps=warps)


@pytest.mark.parametrize(
    "precision, bound",
    [(None, 5e-7), ("ieee", 5e-7), ("tf32x3", 2e-6), ("bf16x6", 5e-7), ("bf16x3", 3e-5), ("tf32", 2e-3)],
)
def test_float32_precisions(check, precision, bound, arch):
    a, b = check.sample((64, 64), "float32"), check.sample((64, 32), "float32")
    exact = np.float64(a) @ np.float64(b)
    check(tl.dot, [a, b], [np.float32(exact)], None, precision, atol=bound * np.abs(exact).max())


def test_a_float16_result(check):
    @despina.jit
    def halves(a, b, c):
        return tl.dot(a, b, c, out_dtype=tl.float16)

    a, b, c = check.sample((3, 16, 16), "float16", -4, 4)
    check(halves, [a, b, c], [a @ b + c])


@pytest.mark.parametrize("m, d", [(64, 32), (23, 10)])
def test_products_feed_each_other(check, m, d, warps, arch):
    @despina.jit
    def chained(q, k, v):
        scores = tl.dot(q, k.T).to(q.dtype)
        return tl.dot(scores, v), tl.dot(scores.T, v), tl.dot(v.T, scores + 1).sum(1)

    q, k, v = check.sample((3, m, d), "float32", -2, 2)
    scores = q @ k.T
    check(
        chained,
        [q, k, v],
        [scores @ v, scores.T @ v, (v.T @ (scores + 1)).sum(1)],
        through=tl.float16,
        warps=warps,
    )


def test_padding_that_became_infinite_stays_out(check):
    @despina.jit
    def of_reciprocals(a, b):
        return tl.dot((1 / a).to(tl.float16), (1 / b).to(tl.float16))

    a, b = 2 ** check.sample((5, 11), "float32", -1, 1), 2 ** check.sample((11, 6), "float32", -1, 1)
    check(of_reciprocals, [a, b], [(1 / a) @ (1 / b)])


def test_a_sum_of_products_is_not_a_dot(check):
    @despina.jit
    def by_hand(a, b):
        return tl.sum(a[:, None, :] * b[None, :, :], 2)

    a, b = check.sample((16, 16), "float32", 30000, 60000), check.sample((16, 16), "float32", 0, 7)
    check(by_hand, [a, b], [a @ b.T])


E2M1 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@pytest.mark.parametrize("packed_along_k", [True, False])
def test_dot_scaled(check, packed_along_k):
    @despina.jit
    def scaled(a, a_scale, b, b_scale, K_PACK: tl.constexpr):
        return tl.dot_scaled(a, a_scale, "e2m1", b.to(tl.float8e4nv), b_scale, "e4m3", lhs_k_pack=K_PACK)

    codes, b = check.sample((16, 64), "uint8", 0, 15), check.sample((64, 8), "float32", -4, 4)
    a_scale, b_scale = check.sample((16, 2), "uint8", 125, 129), check.sample((8, 2), "uint8", 125, 129)
    a = codes[:, ::2] | codes[:, 1::2] << 4 if packed_along_k else codes[::2] | codes[1::2] << 4
    left, right = (np.repeat(2 ** (np.float32(scale) - 127), 32, 1) for scale in (a_scale, b_scale))
    check(scaled, [a, a_scale, b, b_scale], [(E2M1[codes] * left) @ (b * right.T)], packed_along_k)


@pytest.mark.parametrize(
    "shapes",
    [((5, 7), (7, 3)), ((2, 1, 4, 8), (3, 8, 5)), ((6, 9), (9,)), ((9,), (2, 9, 4)), ((9,), (9,))],
    ids=str,
)
def test_the_matrix_operator_is_numpys(check, shapes):
    @despina.jit
    def kernel(a, b):
        return a @ b

    a, b = (check.sample(shape, "float16", -30, 30) for shape in shapes)
    check(kernel, [a, b], [np.float32(a) @ np.float32(b)])


def test_the_accumulator_gives_the_result_type(check):
    @despina.jit
    def kernel(a, c):
        return tl.dot(a, a, c)

    a, c = (check.sample((16, 16), "float16", -4, 4) for _ in range(2))
    check(kernel, [a, c], [a @ a + c])
