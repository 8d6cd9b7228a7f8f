"""`despina.watch`."""

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def add(a, b):
    total = a + b
    return total


@despina.jit
def running_sum(x, out, trips):
    at = tl.arange(0, 3)[:, None] * 5 + tl.arange(0, 5)[None, :]
    program = tl.program_id(0) + 2 * tl.program_id(1)
    total = tl.zeros((3, 5), tl.float32)
    for trip in range(trips):
        total += tl.load(x + (program * trips + trip) * 15 + at)
    tl.store(out + program, tl.reduce(total, None, add))


def test_each_value_in_order(device):
    x = np.arange(4 * 3 * 15, dtype=np.float32).reshape(4, 3, 3, 5)
    there, out = device.put(x), device.put(np.zeros(4, np.float32))
    with despina.watch("total", "trip", program=(0, 1)) as seen:
        running_sum[(2, 2)](there, out, 3)
    np.testing.assert_array_equal(seen["total"], [np.zeros((3, 5)), *x[2].cumsum(0)])
    assert seen["trip"] == [0, 1, 2] and seen["trip"][0].shape == ()
    first = running_sum.starting_line_number
    assert seen.origins["total"] == [(__file__, first + line, (0, 1, 0)) for line in (4, 6, 6, 6)]
    np.testing.assert_array_equal(device.get(out), x.sum((1, 2, 3)))

    with despina.watch("program") as seen:
        running_sum[(2, 2)](there, out, 1)
        running_sum[(1,)](there, out, 1)
    running_sum[(2, 2)](there, out, 1)
    assert seen["program"] == [0, 1, 2, 3, 0]


def test_types_targets_and_helpers(device):
    @despina.jit
    def kernel(x):
        pointers = x + tl.arange(0, 3)
        half, (brain, odd) = tl.load(pointers), (tl.load(pointers).to(tl.bfloat16), tl.arange(0, 3) % 2 == 1)
        SIZE: tl.constexpr = 7
        tl.store(pointers, add(half, SIZE) + brain * odd)

    x = device.put(np.array([1, 2, 3], np.float16))
    with despina.watch("pointers", "half", "brain", "odd", "SIZE", "total") as seen:
        kernel[(1,)](x)
    assert np.diff(seen.pop("pointers")[0]).tolist() == [2, 2]
    assert {name: (value.dtype.name, value.tolist()) for name, (value,) in seen.items()} == {
        "half": ("float16", [1, 2, 3]),
        "brain": ("float32", [1, 2, 3]),
        "odd": ("bool", [False, True, False]),
        "SIZE": ("int32", 7),
        "total": ("float16", [8, 9, 10]),
    }


def test_accumulator_of_a_tuned_product(device):
    @despina.autotune([despina.Config({}, num_stages=stages) for stages in (3, 2)], key=[])
    @despina.jit
    def product(a, b, out, K):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        acc = tl.zeros((64, 64), tl.float32)
        for k in range(K):
            acc = tl.dot(tl.load(a + k * 4096 + at), tl.load(b + k * 4096 + at), acc)
        tl.store(out + at, acc)

    a, b = np.random.default_rng(0).integers(-2, 3, (2, 4, 64, 64)).astype(np.float16)
    with despina.simulation(check_configs=True), despina.watch("acc", program=0) as seen:
        product[(1,)](device.put(a), device.put(b), device.put(np.zeros((64, 64), np.float32)), 4)
    np.testing.assert_array_equal(seen["acc"][1:], (a @ b).cumsum(0))


def test_values_before_a_fault_are_kept():
    with pytest.raises(despina.KernelFault), despina.watch("trip") as seen:
        running_sum[(1,)](np.zeros(30, np.float32), np.zeros(1, np.float32), 3)
    assert seen["trip"] == [0, 1, 2]


def test_limit_and_misuse(device):
    x, out = device.put(np.ones(1500, np.float32)), device.put(np.zeros(1, np.float32))
    with pytest.warns(match="kept only"), despina.watch("total", megabytes=0.001) as seen:
        running_sum[(1,)](x, out, 100)
        running_sum[(1,)](x, out, 100)
    assert [tile.max() for tile in seen["total"]] == list(range(10)) and device.get(out) == 1500
    with pytest.warns(match="assigned to totl by any program"), despina.watch("totl"):
        running_sum[(1,)](x, out, 1)
        with pytest.raises(RuntimeError, match="another watch"), despina.watch("total"):
            pass
    with pytest.raises(ValueError, match="program ids"), despina.watch("total", program=-1):
        pass
