"""Indices known at run time, and assignments to parts of tiles."""

import numpy as np
import pytest

import despina
import despina.language as tl

s_ = np.s_


@pytest.mark.parametrize(
    ("shape", "index", "value_shape"),
    [
        ((10, 12), s_[3], (12,)),
        ((10, 12), s_[-1, 2], ()),
        ((10, 12), s_[:, 3:7], (10, 4)),
        ((10, 12), s_[:, 4:8], (1, 4)),
        ((16, 32), s_[8:, 16:], (8, 16)),
        ((16, 32), s_[..., 1::2], (16, 16)),
        ((16, 32), s_[1::3, ::-5], (5, 7)),
        ((9,), s_[::-1], (9,)),
        ((4, 4, 4), s_[:, None, 2, 1:], (4, 1, 1)),
        ((4, 4, 4), s_[1:3], (1, 1, 1, 4)),
        ((5, 3), s_[...], (5, 1)),
    ],
    ids=str,
)
def test_assignment_is_numpys(check, shape, index, value_shape):
    @despina.jit
    def kernel(x, v, PARTS: tl.constexpr):
        before = x
        x[tuple(slice(*p) if isinstance(p, tuple) else ... if p == "..." else p for p in PARTS)] = v
        return x, before

    parts = tuple(
        (p.start, p.stop, p.step) if isinstance(p, slice) else "..." if p is ... else p
        for p in np.index_exp[index]
    )
    x, v = check.sample(shape, "int32"), check.sample(value_shape, "int32")
    want = x.copy()
    want[index] = v
    check(kernel, [x, v], [want, x], parts)


@despina.jit
def pick(x, i, j):
    return x[i], x[:, j], x[i, j], x[j.to(tl.int64) - x.shape[1]][::2]


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((7, 5), "float32"),
        ((64, 64), "float32"),
        ((40, 33), "int8"),
        ((16, 16), "float64"),
        ((300, 8), "bool"),
    ],
    ids=str,
)
def test_reading_at_run_time(check, warps, shape, dtype):
    x = check.sample(shape, dtype)
    for i, j in (0, shape[1] - 1), (shape[0] - 1, 0), (-3, 3):
        wants = [x[i], x[:, j], x[i, j], x[j - shape[1]][::2]]
        check(pick, [x, np.int32(i), np.uint8(j)], wants, warps=warps)


def test_writing_at_run_time(check, warps):
    @despina.jit
    def kernel(x, i):
        x[i], x[0] = x[0], x[i]
        x[:, -i] *= 2
        x[i][2:5] += x[3, 4 * i : 4 * (i + 1) - 1]
        x[i + 1 : i + 3] -= x[:2]
        x[i % 3 * i : i % 3 * i + 2] = 5
        return x

    x = check.sample((9, 20), "float32")
    for i in 1, 4:
        want = x.copy()
        want[[i, 0]] = want[[0, i]]
        want[:, -i] *= 2
        want[i][2:5] += want[3, 4 * i : 4 * i + 3]
        want[i + 1 : i + 3] -= want[:2].copy()
        want[i % 3 * i : i % 3 * i + 2] = 5
        check(kernel, [x, np.int32(i)], [want], warps=warps)


def test_a_tile_too_large_for_registers(check):
    @despina.jit
    def kernel(x, i):
        x[i] += x[i + 1]
        x[:, 5:300] = x[:, 6:301]
        return x

    x = check.sample((200, 512), "float32")
    want = x.copy()
    want[77] += want[78]
    want[:, 5:300] = want[:, 6:301].copy()
    check(kernel, [x, np.int32(77)], [want])


@pytest.mark.parametrize("size", [16, 24, 64])
@pytest.mark.parametrize("known", [True, False], ids=["unrolled", "rolled"])
def test_triangular_solve(check, size, known):
    @despina.jit
    def invert(a, n, KNOWN: tl.constexpr):
        for i in range(1, a.shape[0] if KNOWN else n):
            a[i] += a[i] @ a
        return a

    lower = np.tril(check.sample((size, size), "float32"), -1) / 16
    want = np.linalg.inv(np.eye(size) - lower.astype("float64")) - np.eye(size)
    check(invert, [lower, np.int32(size)], [want.astype("float32")], known, rtol=1e-4, atol=1e-5)


def test_a_value_takes_the_tiles_type(check):
    @despina.jit
    def kernel(x, y, flags):
        x[0] = 0.1
        x[1:] += y
        flags[::2] = False
        return x, flags

    x, y, flags = check.sample(6, "float16"), check.sample(5, "float32"), np.ones(5, bool)
    want = np.concatenate([[0.1], x[1:] + y]).astype("float16")
    check(kernel, [x, y, flags], [want, np.arange(5) % 2 == 1])


def test_an_index_is_evaluated_once(device):
    @despina.jit
    def kernel(counter, out):
        x = tl.arange(0, 4)
        x[tl.atomic_add(counter, 1)] += 10
        tl.store(out + tl.arange(0, 4), x)

    counter, out = device.put(np.ones(1, "int32")), device.put(np.zeros(4, "int32"))
    kernel[(1,)](counter, out)
    assert (device.get(counter).tolist(), device.get(out).tolist()) == ([2], [0, 11, 2, 3])


@despina.jit
def reach(out, i, HOW: tl.constexpr):
    x = tl.arange(0, 6)
    if HOW == "write":
        x[i] = 1
    elif HOW == "slice":
        x[:2] = x[i : i + 2]
    elif HOW == "read":
        x += x[i]
    elif i < 6 and x[i] > 0:
        x += 1
    tl.store(out, x.sum())


@pytest.mark.parametrize(
    ("how", "index"),
    [("read", 6), ("read", -7), ("read", 2**32 + 1), ("write", 6), ("slice", 5), ("slice", -1)],
)
def test_an_index_out_of_range_stops_the_program(how, index):
    with pytest.raises(despina.KernelFault, match="out of range for a length of 6"):
        reach[(1,)](np.zeros(1, "int32"), index, how)


@pytest.mark.parametrize(("index", "total"), [(5, 21), (6, 15)])
def test_and_guards_an_index(device, index, total):
    out = device.put(np.zeros(1, "int32"))
    reach[(1,)](out, index, "guarded")
    assert device.get(out)[0] == total


def test_an_assignment_that_a_later_trip_or_a_dead_branch_reads(check):
    @despina.jit
    def kernel(x, SHOW: tl.constexpr):
        total, spare = 0, x
        for i in range(3):
            total += x[0]
            if i == 5:
                continue
            x[0] += 1
        spare[0] = 0
        if SHOW:
            print(spare)
        return total

    check(kernel, [np.arange(5, 9, dtype="int32")], [np.int32(18)], False)
