"""The passes that rewrite index arithmetic and loops give the same results on and off."""

import numpy as np
import pytest

import despina
import despina.language as tl

OPTIONAL = "advance-pointers,unroll,bound-divisions,hoist,divide-by-invariants"


@pytest.fixture(params=["", OPTIONAL], ids=["on", "off"], autouse=True)
def passes(request, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", request.param)


def toward_zero(a, b):
    quotient = np.abs(a) // abs(b) * np.sign(a) * np.sign(b)
    return quotient, a - quotient * b


@despina.jit(do_not_specialize=["first", "last", "step", "stride"])
def walk(x, out, first, last, step, stride):
    lane = tl.arange(0, 32)
    steady, spreading, hopping = x + lane, lane, x + lane
    hashed = lane
    total = tl.zeros((32,), tl.int32)
    for i in range(first, last, step):
        for _ in tl.range(0, i, 2, loop_unroll_factor=3):
            total = total * 3 + tl.load(steady)
            steady += 2 * stride
        total += tl.load(x + spreading) - tl.load(hopping)
        spreading += lane
        hopping += i
        hashed -= 1234567891
    tl.store(out + lane, total + tl.load(steady) + tl.load(hopping))
    tl.store(out + 32 + lane, hashed + spreading)


@pytest.mark.parametrize("first, last, step", [(0, 0, 1), (5, 2, 1), (3, 4, 7), (1, 16, 3), (9, 0, -4)])
def test_values_that_a_loop_advances(device, first, last, step):
    x = np.random.default_rng(0).integers(-9, 9, 4096).astype(np.int32)
    out = device.put(np.zeros((2, 32), np.int32))
    walk[(1,)](device.put(x), out, first, last, step, 5)

    lane = np.arange(32, dtype=np.int32)
    steady, spreading, hopping, hashed, total = (lane.copy() for _ in range(5))
    total[:] = 0
    for i in range(first, last, step):
        for _ in range(0, i, 2):
            total = total * 3 + x[steady]
            steady += 10
        total += x[spreading] - x[hopping]
        spreading += lane
        hopping += i
        hashed -= np.int32(1234567891)
    np.testing.assert_array_equal(device.get(out), [total + x[steady] + x[hopping], hashed + spreading])


def test_a_loop_of_no_trips_loads_nothing(device):
    @despina.jit(do_not_specialize=["trips"])
    def kernel(x, out, trips, far):
        lane = tl.arange(0, 32)
        total = lane
        for i in range(trips):
            total = total * 2 + tl.load(x + far + lane) // trips
        tl.store(out + lane, total)

    x, out = device.put(np.full(32, 6, np.int32)), device.put(np.zeros(32, np.int32))
    kernel[(1,)](x, out, 0, 1 << 28)
    np.testing.assert_array_equal(device.get(out), np.arange(32))
    kernel[(1,)](x, out, 2, 0)
    np.testing.assert_array_equal(device.get(out), np.arange(32) * 4 + 9)


@despina.jit(do_not_specialize=["start", "scale", "divisor"])
def divide(out, start, scale, divisor):
    lane = tl.arange(0, 64)
    value = (start + tl.program_id(0) * 64 + lane) * scale
    at = out + tl.program_id(0) * 128 + lane
    tl.store(at, value // divisor)
    tl.store(at + 64, value % divisor)


@pytest.mark.parametrize(
    "start, scale, divisor",
    [(0, 1, 7), (5, 3, 1), (-70, 1, 16), (0, 1, -5), (0, 1103515245, 1000), (2**31 - 100, 1, 2**31 - 1)],
)
def test_division_when_signs_or_wrapping_break_the_bounds(device, start, scale, divisor):
    out = device.put(np.zeros((2, 2, 64), np.int32))
    divide[(2,)](out, start, scale, divisor)
    value = ((start + np.arange(128)) * scale).astype(np.int32).astype(np.int64).reshape(2, 64)
    np.testing.assert_array_equal(device.get(out), np.stack(toward_zero(value, divisor), 1))


@pytest.mark.parametrize("start", [32, -64])
def test_wrapped_addresses_of_either_sign(device, start):
    @despina.jit
    def kernel(x, out, start, n):
        lane = tl.arange(0, 512)
        tl.store(out + lane, tl.load(x + 64 + (start + lane) % n))

    x, out = np.arange(128, dtype=np.float32), device.put(np.zeros(512, np.float32))
    kernel[(1,)](device.put(x), out, start, 48)
    np.testing.assert_array_equal(device.get(out), x[64 + toward_zero(start + np.arange(512), 48)[1]])


@despina.jit
def mark_rows(x, seen, pitch, n):
    start = (tl.program_id(0) + 1) * pitch
    at = start + tl.arange(0, 32)
    for trip in range(2):
        tl.store(x + at, at // pitch + trip, mask=at < n)
        at += 32
    tl.store(seen + tl.program_id(0), start)


def test_offsets_past_two_billion_elements():
    """The pages of the array that are not touched cost nothing."""
    pitch = 2**30 + 64
    x, seen = np.zeros(2 * pitch + 40, np.int8), np.zeros(2, np.int64)
    with despina.simulation(check_races=False):
        mark_rows[(2,)](x, seen, pitch, x.size)
    np.testing.assert_array_equal(x[pitch - 1 : pitch + 65], [0] + [1] * 32 + [2] * 32 + [0])
    np.testing.assert_array_equal(x[2 * pitch - 1 :], [0] + [2] * 32 + [3] * 8)
    np.testing.assert_array_equal(seen, [pitch, 2 * pitch])


def test_a_grid_past_the_hardware_limits(device):
    @despina.jit
    def kernel(out):
        if tl.program_id(1) >= 65534:
            at = (tl.program_id(1) - 65534) * 2 + tl.program_id(0)
            tl.store(out + at, tl.program_id(1) * 10 + tl.program_id(0) + tl.program_id(2))

    out = device.put(np.zeros(6, np.int32))
    kernel[(2, 65537)](out, num_warps=1)
    np.testing.assert_array_equal(device.get(out), [655340, 655341, 655350, 655351, 655360, 655361])


@despina.jit
def unpack(packed, scales, out, rows, K: tl.constexpr, N: tl.constexpr, ALONG: tl.constexpr):
    k, j = tl.program_id(0) * K + tl.arange(0, K)[:, None], tl.arange(0, N)[None, :]
    at = j * (rows // 8) + k // 8 if ALONG else (k >> 3) * N + j
    levels = tl.load(packed + at, k < rows, -1) >> (k % 8 * 4) & 15
    tl.store(out + k * N + j, levels * tl.load(scales + k // 32 * N + j // 4, k < rows, 2))


@pytest.mark.parametrize("disabled", ["", "shrink-loads"])
@pytest.mark.parametrize("along", [False, True])
@pytest.mark.parametrize(("depth", "width"), [(64, 32), (24, 12), (8, 5), (4, 1)])
def test_loads_of_packed_weights(device, monkeypatch, disabled, along, depth, width):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    rows, random = 80, np.random.default_rng(0)
    packed, scales = (random.integers(2**31, size=(n, width), dtype=np.int32) for n in (rows // 8, 3))
    programs = despina.cdiv(rows, depth) + 1
    out = device.put(np.zeros((programs * depth, width), np.int32))
    weights = device.put(packed.T if along else packed)
    compiled = unpack[(programs,)](weights, device.put(scales), out, rows, depth, width, along)

    k = np.arange(rows)[:, None]
    want = np.full(out.shape, 15 * 2)
    want[:rows] = (packed[k[:, 0] // 8] >> (k % 8 * 4) & 15) * scales[k // 32, np.arange(width) // 4]
    np.testing.assert_array_equal(device.get(out), want.astype(np.int32))
    assert ("share an address" in compiled.explain()) == (not disabled)
