"""Which integers are exact beside a large array. Its pages cost nothing until they are touched."""

import numpy as np
import pytest

import despina
import despina.language as tl

FAR = 2**31 + 2**20  # A multiple of every block here.


def large(size=FAR + 4096):
    return np.zeros(size, np.int8)


@despina.jit
def observe(x, out, block, n):
    at = block * 64 + tl.arange(0, 64)
    tl.store(x + at, 1)
    tl.store(out, tl.max(at))
    tl.store(out + 1, (block * 64).to(tl.int64))
    tl.store(out + 2, tl.abs(-64 * block))
    tl.store(out + 3, tl.sum(tl.where(block * 64 + tl.arange(0, 64) < n, 1, 0)))
    tl.store(out + 4, 1 if (block + 1) * 64 > n else 2)
    tl.store(out + 5, tl.min(at >> 3))
    tl.store(out + 6, (block * 64) % 1000)
    trips = 0
    for _ in range(block * 64, n):
        trips += 1
    tl.store(out + 7, trips)


def test_index_is_exact_wherever_it_goes():
    x, out = large(), np.zeros(8)
    observe[(1,)](x, out, FAR // 64, FAR + 5)
    assert x[FAR : FAR + 65].sum() == 64
    assert out.tolist() == [FAR + 63, FAR, FAR, 5, 1, FAR >> 3, FAR % 1000, 5]


@despina.jit
def fill_the_end(x, first, n, BLOCK: tl.constexpr):
    for block in range(first, tl.cdiv(n, BLOCK)):
        at = block * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + at, 1, mask=at < n)


@pytest.mark.parametrize("n", [2**31 - 1, 2**31 - 100, 2**31])
def test_block_that_overhangs_the_largest_int32(n):
    x = large(n)
    fill_the_end[(1,)](x, n // 768 - 1, n, 768)
    assert x[-2000:].sum() == 768 + n % 768


@despina.jit
def look_up(table, keys, out, slots, pitch, HASHES: tl.constexpr):
    lane = tl.arange(0, 8)
    row = tl.load(keys + lane)
    if HASHES:
        row = tl.abs(row * 1000003 % slots)
    tl.store(out + lane, tl.load(table + row * pitch + lane))


@pytest.mark.parametrize("hashes", [False, True])
def test_loaded_row_is_exact_and_its_hash_wraps(hashes):
    slots, pitch = 65563, 32768
    keys = np.int32([3, 65562, 65540, 40000, 9, 65536, 51111, 2])
    rows = np.abs(np.fmod(keys * np.int32(1000003), slots)) if hashes else keys
    table, out = large(slots * pitch), np.zeros(8, np.int8)
    table[rows.astype(np.int64) * pitch + np.arange(8)] = np.arange(1, 9)
    look_up[(1,)](table, keys, out, slots, pitch, hashes)
    assert out.tolist() == list(range(1, 9))


@despina.jit
def scramble(x, out, factor, HOW: tl.constexpr):
    lane = tl.arange(0, 8)
    tl.store(x if HOW == "apart" else x + lane, 1)
    mixed = lane * factor
    if HOW == "bits":
        mixed ^= mixed >> 13
    tl.store(out + lane, mixed % 1001)


@pytest.mark.parametrize(("how", "factor"), [("apart", 10**9), ("bits", 10**9), ("either", 77777)])
def test_hash_of_a_range_wraps(how, factor):
    out, mixed = np.zeros(8, np.int32), np.arange(8, dtype=np.int32) * np.int32(factor)
    scramble[(1,)](large(), out, factor, how)
    np.testing.assert_array_equal(out, np.fmod(mixed ^ (mixed >> 13) if how == "bits" else mixed, 1001))


def test_overflow_that_may_be_an_index_or_a_hash_is_a_fault():
    with pytest.raises(despina.KernelFault, match=r"(?s)index of a large array or a hash.*lane \* factor"):
        scramble[(1,)](large(), np.zeros(8, np.int32), 10**9, "either")
