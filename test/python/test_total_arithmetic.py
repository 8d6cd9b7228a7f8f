"""Every operation has one value for any operands, and integers wrap wherever the passes reason."""

import numpy as np
import pytest

import despina
import despina.language as tl

LOWEST, HIGHEST = -(2**31), 2**31 - 1
INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]


def wrap(value, dtype=np.int32):
    limits = np.iinfo(dtype)
    return (value - limits.min) % 2**limits.bits + limits.min


def edges(dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, limits.max, -1, 0, 1, 7, limits.bits, limits.bits - 1]
    return [wrap(value, dtype) for value in values]


def quotient(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@despina.jit
def binary(a_ptr, b_ptr, out):
    at = tl.arange(0, 64)
    a, b = tl.load(a_ptr + at), tl.load(b_ptr + at)
    tl.store(out + at, a // b)
    tl.store(out + 64 + at, a % b)
    tl.store(out + 128 + at, a << b)
    tl.store(out + 192 + at, a >> b)
    tl.store(out + 256 + at, tl.where(b != 0, a // b, 9))
    tl.store(out + 320 + at, a % b, mask=b != 0)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_division_and_shifts_at_the_edges(device, dtype):
    pairs = [(a, b) for a in edges(dtype) for b in edges(dtype)]
    bits = np.iinfo(dtype).bits
    formulas = [
        quotient,
        lambda a, b: a - quotient(a, b) * b,
        lambda a, b: a << b if 0 <= b < bits else 0,
        lambda a, b: a >> (b if 0 <= b < bits else bits),
        lambda a, b: quotient(a, b) if b else 9,
        lambda a, b: a - quotient(a, b) * b if b else 5,
    ]
    out = device.put(np.full((6, 64), 5, dtype))
    binary[(1,)](*(device.put(side) for side in np.array(pairs, dtype).T), out)
    assert device.get(out).tolist() == [[wrap(f(*pair), dtype) for pair in pairs] for f in formulas]


@despina.jit
def by_argument(out, scalars, first, divisor):
    at = tl.arange(0, 64)
    tl.store(out + at, (first + at) // divisor)
    tl.store(out + 64 + at, (first + at) % divisor)
    tl.store(out + 128 + at, at // divisor)
    tl.store(scalars + at // (first % divisor + 64), first // divisor)


@pytest.mark.parametrize(("first", "divisor"), [(32, 0), (-16, 0), (LOWEST, -1), (0, LOWEST)])
def test_reciprocal_from_the_host_agrees_with_division(device, first, divisor):
    out, scalars = device.put(np.zeros((3, 64), np.int32)), device.put(np.full(2, 5, np.int32))
    by_argument[(1,)](out, scalars, first, divisor)
    assert device.get(out).tolist() == [
        [wrap(quotient(first + at, divisor)) for at in range(64)],
        [wrap(first + at - quotient(first + at, divisor) * divisor) for at in range(64)],
        [quotient(at, divisor) for at in range(64)],
    ]
    assert device.get(scalars)[0] == wrap(quotient(first, divisor))


@despina.jit
def cast_twice(x, narrow, wide):
    at = tl.arange(0, 8)
    value = tl.load(x + at).to(narrow.dtype.element_ty)
    tl.store(narrow + at, value)
    tl.store(wide + at, value.to(tl.float64))


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_cast_out_of_range_has_one_value(device, source, dtype):
    x = np.array([100.9, 300, -300, 7e4, 1e30, -1e30, np.inf, np.nan], source)
    narrow, wide = device.put(np.zeros(8, dtype)), device.put(np.zeros(8))
    cast_twice[(1,)](device.put(x), narrow, wide)
    assert device.get(narrow)[0] == 100
    np.testing.assert_array_equal(device.get(wide), device.get(narrow).astype(np.float64))


@despina.jit
def unrolled(out, start, stop, STEP: tl.constexpr, FACTOR: tl.constexpr):
    trips = 0
    for i in tl.range(start, stop, STEP, loop_unroll_factor=FACTOR):
        tl.store(out + trips, i, mask=trips < 16)
        trips += 1
    tl.store(out + 16, trips)


@pytest.mark.parametrize("factor", [2, 3])
@pytest.mark.parametrize(
    "bounds",
    [(HIGHEST - 11, HIGHEST, 2), (HIGHEST - 13, HIGHEST, 2), (LOWEST, HIGHEST, 2**30), (9, 3, 2)],
)
def test_unrolled_loop_makes_pythons_trips(device, bounds, factor):
    out = device.put(np.zeros(17, np.int32))
    unrolled[(1,)](out, *bounds, factor)
    got = device.get(out).tolist()
    assert got[: got[16]] == list(range(*bounds))


@despina.jit
def walk(out, x, n, a, b, STEP: tl.constexpr):
    total = 0
    for _ in range(0, n, STEP):
        total += tl.load(x)
        x += (a + b) * STEP
    tl.store(out, total)


@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.parametrize(("a", "b"), [(2, 0), (LOWEST + 2, LOWEST)])
def test_pointer_step_wraps_before_it_is_extended(device, a, b, step):
    out = device.put(np.zeros(1, np.int32))
    walk[(1,)](out, device.put(np.arange(64, dtype=np.int32)), 3 * step, a, b, step)
    assert device.get(out)[0] == 6 * step


@despina.jit
def masked_sum(out, x, shift, n, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(out, tl.sum(tl.load(x + at, mask=at + shift < n, other=0)))


@pytest.mark.parametrize("shift", [3, HIGHEST - 40000])
def test_mask_of_a_long_row_wraps(device, shift):
    x, out = np.arange(65536, dtype=np.int32) % 7, device.put(np.zeros(1, np.int32))
    masked_sum[(1,)](out, device.put(x), shift, 1000, len(x))
    assert device.get(out)[0] == x[wrap(np.arange(len(x)) + shift) < 1000].sum()


@despina.jit
def masked_product(a, b, out, shift, low, high, K):
    row, k = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 32):
        at = start + k
        left = tl.load(a + row[:, None] * K + at, mask=(at + shift < high) & (at >= low))
        total = tl.dot(left, tl.load(b + at[:, None] * 64 + row), total)
    tl.store(out + row[:, None] * 64 + row, total)


@pytest.mark.parametrize(
    ("shift", "low", "high"), [(16, 16, 96), (HIGHEST - 47, 0, HIGHEST - 15), (0, -4096, 80)]
)
def test_mask_that_becomes_a_view_keeps_its_meaning(device, shift, low, high):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in [(64, 96), (96, 64)])
    out = device.put(np.zeros((64, 64), np.float32))
    masked_product[(1,)](device.put(a), device.put(b), out, shift, low, high, 96)
    at = np.arange(96)
    np.testing.assert_array_equal(device.get(out), a * ((wrap(at + shift) < high) & (at >= low)) @ b)


def test_a_sum_with_a_term_that_is_known_to_be_zero_keeps_its_sign(device):
    @despina.jit
    def is_even(out):
        i = tl.arange(0, 512)
        tl.store(out + i, tl.where(i % 2 - 1 < 0, 1, 0))

    out = device.put(np.zeros(512, np.int32))
    is_even[(1,)](out)
    np.testing.assert_array_equal(device.get(out), 1 - np.arange(512) % 2)


@pytest.mark.parametrize("step", [2**28, 2**31 - 1])
@pytest.mark.parametrize(("start", "stop"), [(-285335384, 2130583720), (-(2**31), 2**31 - 1)])
def test_a_constant_range_that_is_longer_than_an_int32(device, start, stop, step):
    @despina.jit
    def kernel(out, step, START: tl.constexpr, STOP: tl.constexpr, STEP: tl.constexpr):
        total = tl.full((), 0, tl.int64)
        for i in range(START, STOP, step):
            total = total * 3 + i
        for i in range(START, STOP, STEP):
            total += i
        tl.store(out, total)

    out = device.put(np.zeros(1, np.int64))
    kernel[(1,)](out, step, start, stop, step)
    trips = range(start, stop, step)
    assert device.get(out)[0] == sum(i * (3**power + 1) for power, i in enumerate(reversed(trips)))
