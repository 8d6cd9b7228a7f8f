"""Reductions, scans, sorting and histograms. Inputs are chosen so that padding would show."""

import numpy as np
import pytest

import despina
import despina.language as tl

CASES = [
    ((1,), 0, 4),
    ((1000,), 0, 4),
    ((2048,), 0, 8),
    ((32, 64), 0, 4),
    ((32, 64), 1, 1),
    ((5, 37), 0, 8),
    ((5, 37), -1, 4),
    ((70, 3), 0, 1),
    ((3, 6, 10), 1, 8),
]


@despina.jit
def reductions(x, AXIS: tl.constexpr):
    return (
        tl.sum(x, AXIS),
        tl.max(x, AXIS),
        tl.min(-x, AXIS, keep_dims=True),
        x.argmax(AXIS),
        (-x).argmin(AXIS),
    )


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("shape, axis, warps", [*CASES, ((4, 32), None, 4), ((5, 7, 3), None, 1)])
def test_along_each_axis(check, shape, axis, warps, dtype):
    x = check.sample(shape, dtype, -30, -1)
    first = np.int32(x.argmax(axis))
    wants = [x.sum(axis, dtype), x.max(axis), (-x).min(axis, keepdims=True), first, first]
    check(reductions, [x], wants, axis, warps=warps)


@pytest.mark.parametrize(
    "dtype, total, extreme",
    [
        ("bool", "uint32", "int32"),
        ("int8", "int32", "int32"),
        ("uint8", "uint32", "int32"),
        ("int16", "int32", "int32"),
        ("uint32", "uint32", "uint32"),
        ("int64", "int64", "int64"),
        ("uint64", "uint64", "uint64"),
        ("float16", "float16", "float32"),
        ("float64", "float64", "float64"),
    ],
)
def test_over_each_type(check, dtype, total, extreme):
    @despina.jit
    def reduced(x):
        return x.sum(1), x.cumsum(1), x.max(1), x.min(0), *tl.max(x, 1, return_indices=True)

    x = check.sample((6, 150), dtype, -9, 9) if "float" in dtype else check.sample((6, 150), dtype)
    wants = [x.sum(1, total), x.cumsum(1, total), x.max(1).astype(extreme), x.min(0).astype(extreme)]
    check(reduced, [x], [*wants, x.max(1), np.int32(x.argmax(1))])


def test_bfloat16(check):
    x = check.sample((4, 20), "float32", -9, -1)
    check(
        reductions,
        [x],
        [x.sum(1), x.max(1), -x.max(1)[:, None], x.argmax(1), x.argmax(1)],
        1,
        through=tl.bfloat16,
    )


def test_nan_never_wins(check, warps):
    @despina.jit
    def extremes(x):
        return x.max(1), x.argmax(1), x.argmin(1)

    x = check.sample((4, 100), "float32")
    x[:, ::3] = np.nan
    check(
        extremes,
        [x],
        [np.nanmax(x, 1), np.int32(np.nanargmax(x, 1)), np.int32(np.nanargmin(x, 1))],
        warps=warps,
    )


def test_bitwise_reductions_and_a_named_type(check, warps):
    @despina.jit
    def reduced(x):
        return tl.xor_sum(x, 1), tl.reduce_or(x & 0x101, 0), tl.reduce_or(x > 0, 1), tl.sum(x, dtype=tl.int64)

    x = check.sample((3, 90), "int32")
    wants = [
        np.bitwise_xor.reduce(x, 1),
        np.bitwise_or.reduce(x & 0x101, 0),
        (x > 0).any(1),
        x.sum(dtype="int64"),
    ]
    check(reduced, [x], wants, warps=warps)


@despina.jit
def count_and_range(count_a, low_a, high_a, count_b, low_b, high_b):
    # PyTorch's kernels ask for a scalar's type in this way.
    tl.static_assert((low_a + tl.zeros((1,), tl.int1)).dtype.is_floating())
    low = low_a
    if low_b < low_a:
        low = low_b
    return count_a + count_b + 1, low, max(high_a, high_b)


@pytest.mark.parametrize("shape, axis, warps", CASES)
def test_a_combiner_with_no_identity(check, shape, axis, warps):
    @despina.jit
    def reduced(x, AXIS: tl.constexpr):
        return tl.reduce((tl.zeros(x.shape, tl.int16), x, -x.to(tl.float64)), AXIS, count_and_range)

    x = check.sample(shape, "float32", 5, 99)
    joins = np.full_like(x.min(axis), shape[axis] - 1, "int16")
    check(reduced, [x], [joins, x.min(axis), -np.float64(x.min(axis))], axis, warps=warps)


@despina.jit
def compose(scale_a, shift_a, scale_b, shift_b):
    return scale_b * scale_a, scale_b * shift_a + shift_b


@despina.jit
def scans(scale, shift, AXIS: tl.constexpr, REVERSE: tl.constexpr):
    states = tl.associative_scan((scale, shift), AXIS, compose, REVERSE)[1]
    return states, tl.cumprod(scale, AXIS, REVERSE), tl.cumsum(shift.to(tl.float32), AXIS, REVERSE)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape, axis, warps", CASES)
def test_scans(check, shape, axis, warps, reverse):
    scale, shift = check.sample(shape, "int32") | 1, check.sample(shape, "int32", -9, 9)

    def in_order(x):
        return np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]

    states, products, sums = shift.copy(), scale.copy(), np.float32(shift)
    for i in range(1, shape[axis]):
        in_order(states)[i] += in_order(scale)[i] * in_order(states)[i - 1]
        in_order(products)[i] *= in_order(products)[i - 1]
        in_order(sums)[i] += in_order(sums)[i - 1]
    check(scans, [scale, shift], [states, products, sums], axis, reverse, warps=warps)


@pytest.mark.parametrize("shape, axis", [((100,), None), ((8, 8), 0), ((8, 8), 1), ((3, 50), -1)])
def test_softmax(check, shape, axis):
    x = check.sample(shape, "float32")
    weights = np.exp(np.float64(x))
    check(tl.softmax, [x], [np.float32(weights / weights.sum(axis or 0, keepdims=True))], axis, rtol=5e-6)


@pytest.mark.parametrize(
    "shape, axis, dtype, warps",
    [
        ((1,), 0, "float32", 4),
        ((256,), None, "float32", 4),
        ((100,), 0, "int64", 1),
        ((4, 32), 1, "float16", 8),
        ((3, 21), -1, "uint8", 4),
        ((10, 6), 0, "int32", 1),
    ],
)
def test_sort_and_topk(check, shape, axis, dtype, warps):
    @despina.jit
    def ordered(x, AXIS: tl.constexpr, K: tl.constexpr):
        return tl.sort(x, AXIS), tl.sort(x, AXIS, descending=True), tl.topk(x, K, AXIS)

    x = check.sample(shape, dtype)
    along = -1 if axis is None else axis
    k = min(shape[along], 5)
    falling = np.flip(np.sort(x, along), along)
    check(ordered, [x], [np.sort(x, along), falling, falling.take(range(k), along)], axis, k, warps=warps)


def test_sort_keeps_infinities_and_nan(check):
    x = np.float32([np.nan, 3, -np.inf, np.inf, -1, np.nan, 0])
    check(tl.sort, [x], [np.sort(x)])


def test_bitonic_merge(check):
    halves = np.sort(check.sample((3, 2, 16), "float32"))
    x = np.concatenate([halves[:, 0], halves[:, 1, ::-1]], 1)
    check(tl.bitonic_merge, [x], [np.sort(x)[:, ::-1]], None, True)


@pytest.mark.parametrize(
    "size, bins, dtype", [(8, 4, "int32"), (1024, 64, "int32"), (333, 10, "int64"), (50, 200, "uint8")]
)
def test_histogram(check, size, bins, dtype, warps):
    @despina.jit
    def counts(x, live, BINS: tl.constexpr):
        return tl.histogram(x, BINS), x.histogram(BINS, mask=live)

    x, live = check.sample(size, dtype, 0, bins + 2), check.sample(size, "bool")
    x[0] = np.iinfo(dtype).max // 2 + 1
    wants = [np.int32(np.bincount(x[keep & (x < bins)], minlength=bins)) for keep in (True, live)]
    check(counts, [x, live], wants, bins, warps=warps)


def test_histogram_of_values_that_many_threads_hold(check, warps):
    @despina.jit
    def counts(x):
        return tl.histogram(x.argmin(1), 40)

    x = check.sample((12, 40), "float32")
    check(counts, [x], [np.int32(np.bincount(x.argmin(1), minlength=40))], warps=warps)


@pytest.mark.parametrize(
    ("dtype", "result"), [("float16", "float32"), ("int8", "float32"), ("float64", "float64")]
)
def test_mean(check, dtype, result):
    @despina.jit
    def kernel(x):
        return tl.mean(x), x.mean(0), x.mean(-1, keep_dims=True)

    x = check.sample((6, 900), dtype, 90, 127)
    wants = [x.mean(dtype=result), x.mean(0, result), x.mean(-1, result, keepdims=True)]
    check(kernel, [x], wants, rtol=3e-7)


def test_scans_keep_bfloat16_and_widen_integers(check):
    @despina.jit
    def kernel(x, n):
        total = tl.cumsum(x.to(tl.bfloat16))
        tl.static_assert(total.dtype == tl.max(total, 0, return_indices=True)[0].dtype == tl.bfloat16)
        return total.to(tl.float32), tl.cumprod(n), n.cumprod(dtype=tl.int64)

    x, n = np.ones(1000, "float32"), np.full(8, 9, "int8")
    wants = [x.cumsum(), n.cumprod(dtype="int32"), n.cumprod(dtype="int64")]
    check(kernel, [x, n], wants, rtol=2**-8)


def test_the_least_values(check):
    @despina.jit
    def kernel(x):
        return tl.topk(x, 3, descending=False), tl.topk(x, 1, dim=0)

    x = check.sample((4, 20), "float32")
    check(kernel, [x], [np.sort(x)[:, :3], x.max(0, keepdims=True)])
