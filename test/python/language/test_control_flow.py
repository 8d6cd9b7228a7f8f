"""Branches, loops and early exits. Each function is also run by Python itself, for the answer."""

import itertools

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def branches(a, b, c):
    if a > b:
        x, y = a, 1
    elif (a == b and c > 0) or not c:
        x, y = c, 2
    else:
        x, y = b, 3
    return x * 100 + y * 10 + (a if 0 < b <= c else -1) + (c in (2, a))


@despina.jit
def early_returns(a, b, c):
    if a < 0:
        return 1
    if b > 0:
        if c > 0:
            return a + 2
        a += 10
    return a * 3


@despina.jit
def ranges(a, b, c):
    digits = 0
    if c != 0:
        for i in range(a, b, c):
            digits = digits * 7 + i
    for i in range(a, b, -2):
        digits += i
    for i in range(b, a):
        digits -= i * i
    return digits


@despina.jit
def break_and_continue(a, b, c):
    total = 0
    for i in range(6):
        if i == a:
            continue
        total += 1
        if i == b:
            total += 100
            break
        if i > c:
            if total > 3:
                continue
            total += 10
        total *= 2
    else:
        total = -total
    return total


@despina.jit
def return_from_a_nest(a, b, c):
    steps = 0
    for i in range(4):
        j = 0
        while True:
            j += 1
            if j > b:
                break
            if i * j == a + c:
                return steps * 100 + i * 10 + j
            steps += 1
    return -steps


@despina.jit
def exits_from_an_unrolled_loop(a, b, c):
    total = 0
    for i in (0, 1, 2, 3):
        if i == a:
            continue
        square = i * i
        if i == b:
            break
        if square == c + 4:
            return 99
        total += square + 1
    else:
        total += 1000
    return total


@despina.jit
def variables_outlive_their_loop(a, b, c):
    i: tl.constexpr = -5
    for i in range(a):
        if i == b:
            break
    while c < i:
        c += 2
    else:
        i *= 10
    return i + c


@despina.jit
def rotating_variables(a, b, c):
    constant = b
    pair = (b, c)
    for _ in range(a):
        constant = 7
        pair = (pair[1], pair[0] + 1)
    return constant * 100 + pair[0] * 10 + pair[1]


@despina.jit
def a_constant_that_changes(a, b, c, left=9):
    while left > a:
        left -= 4
    if b > c:
        left = 2
    return left


@despina.jit
def on_each_row(cases, out, FUNCTION: tl.constexpr):
    row = cases + 3 * tl.program_id(0)
    tl.store(out + tl.program_id(0), FUNCTION(tl.load(row), tl.load(row + 1), tl.load(row + 2)))


@pytest.mark.parametrize(
    "function",
    [
        branches,
        early_returns,
        ranges,
        break_and_continue,
        return_from_a_nest,
        exits_from_an_unrolled_loop,
        variables_outlive_their_loop,
        rotating_variables,
        a_constant_that_changes,
    ],
    ids=lambda function: function.__name__,
)
def test_as_python_does(device, function):
    cases = list(itertools.product([-3, 0, 1, 2, 5], repeat=3))
    out = device.put(np.zeros(len(cases), "int32"))
    on_each_row[(len(cases),)](device.put(np.int32(cases)), out, function, num_warps=1)
    assert device.get(out).tolist() == [function.fn(*case) for case in cases]


@pytest.mark.parametrize(
    "dtype, bounds",
    [
        ("int32", (-(2**31), 2**31 - 1, 2**30)),
        ("int32", (2**31 - 1, -(2**31), -(2**30))),
        ("int32", (5, 5, 0)),
        ("int32", (2**31 - 1, -(2**31), -(2**31))),
        ("int64", (-(2**63), 2**63 - 1, 2**62)),
        ("uint64", (2**63 - 2, 2**63 + 3, 2)),
        ("uint64", (0, 2**64 - 1, 2**63)),
        ("uint32", (2**31 - 1, 2**32 - 1, 2**29)),
        ("int64", (2**40, -(2**40), -(2**39))),
        ("uint8", (100, 255, 60)),
    ],
)
def test_ranges_at_the_edges_of_their_types(check, dtype, bounds):
    @despina.jit
    def count_and_last(start, stop, step):
        count, last = 0, start
        for i in range(start, stop, step):
            count, last = count + 1, i
        return count, last

    trips = range(*bounds) if bounds[2] else []
    check(
        count_and_last,
        np.array(bounds, dtype),
        [np.int32(len(trips)), np.array([bounds[0], *trips][-1], dtype)],
    )


@pytest.mark.parametrize("stop, want", [(3, 3), (-1, 77), (9, 5)])
def test_tiles_through_early_exits(device, stop, want, warps):
    @despina.jit
    def kernel(out, stop):
        at = out + tl.arange(0, 150)
        total = tl.zeros((150,), tl.float32)
        for i in range(5):
            if i == stop:
                break
            if tl.sum(total) > 0 and stop < 0:
                return
            total += 1
        tl.store(at, total)

    out = device.put(np.full(150, 77, "float32"))
    kernel[(1,)](out, stop, num_warps=warps)
    assert device.get(out).tolist() == [want] * 150


@pytest.mark.parametrize("options", [{}, {"STAGES": 4}, {"UNROLL": 3}, {"STAGES": 2, "UNROLL": 2}], ids=str)
def test_loop_options_change_nothing(check, device, options):
    @despina.jit
    def kernel(x, out, first, last, STAGES: tl.constexpr = None, UNROLL: tl.constexpr = None):
        i = tl.arange(0, 4)
        total = tl.zeros((4,), tl.int32)
        for outer in tl.range(2, flatten=True, warp_specialize=True, disable_licm=True):
            for row in tl.range(first, last, num_stages=STAGES, loop_unroll_factor=UNROLL):
                total += tl.sum(tl.load(x + row * 256 + tl.arange(0, 256).reshape(4, 64)), 1)
                tl.store(out + (outer * 8 + row) * 4 + i, total)

    x = check.sample((8, 4, 64), "int32", -9, 9)
    for first, last in [(0, 8), (2, 4), (3, 3), (5, 2)]:
        out = device.put(np.zeros((2, 8, 4), "int32"))
        kernel[(1,)](device.put(x), out, first, last, **options)
        want = np.zeros((2, 8, 4), "int32")
        want[:, first:last] = np.tile(x[first:last].sum(2), (2, 1)).cumsum(0).reshape(2, -1, 4)
        np.testing.assert_array_equal(device.get(out), want)


@pytest.mark.parametrize("trips", [0, 1, 2, 3])
def test_few_trips_known_at_compile_time(check, trips):
    @despina.jit
    def rotated(a, b, TRIPS: tl.constexpr):
        same = a
        for _ in range(TRIPS):
            a, b, same = b, a, tl.arange(0, 9)
        return a, b, same

    a, b = check.sample((2, 9), "int32")
    check(
        rotated,
        [a, b],
        [*((b, a) if trips % 2 else (a, b)), np.arange(9, dtype="int32") if trips else a],
        trips,
    )


def test_the_grid(device):
    @despina.jit
    def kernel(out):
        place = 0
        for axis in tl.static_range(3):
            place = place * tl.num_programs(axis) + tl.program_id(axis)
        tl.store(out + place, place)

    out = device.put(np.zeros(24, "int32"))
    kernel[(2, 3, 4)](out)
    assert device.get(out).tolist() == list(range(24))


@despina.jit(do_not_specialize=["start", "stop"])
def count_trips(out, start, stop, STEP: tl.constexpr, BREAKS: tl.constexpr):
    trips, last = 0, start
    for i in range(start, stop, STEP):
        trips += 1
        last = i
        if BREAKS and trips == 50:
            break
    tl.store(out, trips)
    tl.store(out + 1, last)


@pytest.mark.parametrize("step", [1, 3, 2**30, 2**31 - 1, -1, -2, -7])
@pytest.mark.parametrize("breaks", [False, True])
def test_a_constant_step_never_wraps_past_the_stop(device, step, breaks):
    most = 2**31 - 1
    ends = [-most - 1, -most + 8, -5, 0, 4, most - 8, most]
    for start, stop in itertools.product(ends, ends):
        trips = range(start, stop, step)
        if breaks or len(trips) < 20:
            trips = trips[:50]
            out = device.put(np.zeros(2, np.int32))
            count_trips[(1,)](out, start, stop, step, breaks)
            assert device.get(out).tolist() == [len(trips), trips[-1] if trips else start], (start, stop)


def test_more_trips_than_an_int32_counts(check):
    @despina.jit
    def third(start, stop, step):
        for i in range(start, stop, step):
            if i == start + 2 * step:
                return i
        return 0

    check(third, np.int32([2**31 - 1, -(2**31), -1]), [np.int32(2**31 - 3)])


@despina.jit
def forgets_to_return(n):
    if n > 0:
        return n


@despina.jit
def reads_its_counter(n):
    for i in range(n):
        pass
    return i + 1


@despina.jit
def steps_by(n):
    total = 0
    for _ in range(0, n * n + 1, n):
        total += 1
    return total - 1


@despina.jit
def on_a_number(out, n, FUNCTION: tl.constexpr):
    forgets_to_return(n)  # Nothing reads this result.
    tl.store(out, FUNCTION(n))


@pytest.mark.parametrize(
    "function, fault",
    [
        (forgets_to_return, "without a 'return'"),
        (reads_its_counter, "no trips"),
        (steps_by, "step .* is zero"),
    ],
)
def test_a_path_that_gives_no_value_faults(function, fault):
    out = np.zeros(1, "int32")
    on_a_number[(1,)](out, 3, function)
    assert out[0] == 3 and "trap;" in on_a_number.warmup(out, -1, function).asm["ptx"]
    with pytest.raises(despina.KernelFault, match=fault):
        on_a_number[(1,)](out, 0, function)


@pytest.mark.parametrize("trips", [0, 2])
def test_a_counter_keeps_a_wider_value_from_before_its_loop(check, trips):
    @despina.jit
    def last(n, i):
        for i in range(n):
            pass
        return i

    check(last, [np.int32(trips), np.int64(2**40)], [np.int64(1 if trips else 2**40)])
