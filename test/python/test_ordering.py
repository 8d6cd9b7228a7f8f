"""Accesses take effect in program order. The simulator's race checker reports a missing barrier."""

import numpy as np
import pytest

import despina
import despina.language as tl

N = tl.constexpr(256)


@despina.jit
def rotate_in_place(x, rounds):
    i = tl.arange(0, N)
    for _ in range(rounds):
        tl.store(x + i, tl.load(x + (i + 37) % N) + 1)


def test_each_trip_sees_the_last(device):
    x = device.put(np.arange(256, dtype=np.int32))
    rotate_in_place[(1,)](x, 5)
    np.testing.assert_array_equal(device.get(x), np.roll(np.arange(256), -5 * 37) + 5)


@despina.jit
def through_branches(x, out, flag):
    i = tl.arange(0, N)
    if flag > 2:
        tl.store(x + i, i * 2)
    while flag > 0:
        tl.store(x + flag, tl.load(x + N - flag))
        flag -= 1
    tl.store(out + i, tl.load(x + N - 1 - i))


@pytest.mark.parametrize("flag", [0, 2, 3])
def test_branches_and_while_loops(device, flag):
    x, out = device.put(np.arange(256, dtype=np.int32)), device.put(np.zeros(256, np.int32))
    through_branches[(1,)](x, out, flag)
    expected = np.arange(256) * (2 if flag > 2 else 1)
    expected[1 : flag + 1] = expected[::-1][:flag]
    np.testing.assert_array_equal(device.get(out), expected[::-1])


@despina.jit
def add_under_lock(lock, total):
    i = tl.arange(0, N)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    at = (i + tl.program_id(0) * 33) % N
    tl.store(total + at, tl.load(total + at) + at)
    tl.atomic_xchg(lock, 0)


def test_a_lock_covers_every_thread(device):
    total = device.put(np.zeros(256, np.int32))
    add_under_lock[(6,)](device.put(np.zeros(1, np.int32)), total)
    np.testing.assert_array_equal(device.get(total), 6 * np.arange(256))


@despina.jit
def copy_then_reverse(x, y, z, out):
    i = tl.arange(0, N)
    tl.store(y + i, tl.load(x + i))
    tl.store(out + i, tl.load(z + N - 1 - i))


def test_only_overlapping_arguments_need_a_barrier(device):
    x, y, z, out = (device.put(np.arange(256, dtype=np.int32) * n) for n in range(1, 5))
    assert "bar" not in copy_then_reverse[(1,)](x, y, z, out).asm["ptx"]
    np.testing.assert_array_equal(device.get(out), 3 * np.arange(256)[::-1])
    copy_then_reverse[(1,)](x, z, z, out)
    np.testing.assert_array_equal(device.get(out), np.arange(256)[::-1])


@despina.jit
def transpose_blocks(x, out, count, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    r, c = tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    for block in range(count):
        first = block * ROWS * COLUMNS
        tile = tl.load(x + first + r[:, None] * COLUMNS + c[None, :])
        tl.store(out + first + c[:, None] * ROWS + r[None, :], tile.T)


@pytest.mark.parametrize("stages", [1, 3])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((64, 64), np.float16), ((48, 80), np.float32), ((33, 70), np.bool_)]
)
def test_shared_memory_is_reused_by_every_trip(device, shape, dtype, stages):
    x = np.random.default_rng(0).integers(0, 2 if dtype == np.bool_ else 999, (4, *shape)).astype(dtype)
    out = device.put(np.zeros_like(x.mT))
    transpose_blocks[(1,)](device.put(x), out, 4, *shape, num_stages=stages)
    np.testing.assert_array_equal(device.get(out), x.mT)


@despina.jit
def transpose_pointers(x, out):
    i = tl.arange(0, 32)
    square = i[:, None] * 32 + i[None, :]
    pointers = x + tl.load(x + square)
    tl.store(out + square, tl.load(pointers.T.reshape(1024)[1:][::-1].reshape(33, 31)[:32, :1]) + square)


def test_pointers_move_like_other_elements(device):
    x = np.random.default_rng(0).permutation(1024).astype(np.int32)
    out = device.put(np.zeros((32, 32), np.int32))
    transpose_pointers[(1,)](device.put(x), out)
    moved = x.reshape(32, 32).T.reshape(1024)[1:][::-1].reshape(33, 31)[:32, :1]
    np.testing.assert_array_equal(device.get(out), x[moved] + np.arange(1024).reshape(32, 32))


@pytest.mark.parametrize("move", ["transpose", "shift"])
def test_a_move_in_several_rounds_reuses_its_scratch(device, move):
    @despina.jit
    def kernel(x, out, MOVE: tl.constexpr):
        at = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :]
        tile = tl.load(x + at)
        if MOVE == "transpose":
            tl.store(out + at, tl.trans(tile))
        else:
            tl.store(out + at[:127], tile[1:])

    x = np.arange(128 * 128, dtype=np.int64).reshape(128, 128)
    want = x.T if move == "transpose" else x[1:]
    out = device.put(np.zeros(want.shape, np.int64))
    assert 0 < kernel[(1,)](device.put(x), out, move, num_warps=16).metadata.shared <= x.nbytes // 2
    np.testing.assert_array_equal(device.get(out), want)


@despina.jit
def deep(out, n):
    at = out + tl.arange(0, 128)
    for _a in range(n):
        for _b in range(n):
            for _c in range(n):
                for _d in range(n):
                    tl.store(at, tl.flip(tl.load(at), 0) + 1)
            tl.store(out + 127 - tl.arange(0, 128), tl.load(at))
    for i in tl.static_range(300):
        tl.store(at + 128 * (i + 1), i)


def test_nested_loops_and_long_runs_of_stores_keep_their_order(device):
    out = device.put(np.arange(128 * 301, dtype=np.int32))
    deep[(1,)](out, 3)
    got = device.get(out).reshape(301, 128)
    np.testing.assert_array_equal(got[0], np.arange(128) + 81)
    assert (got[1:] == np.arange(300)[:, None]).all()
