"""Tiles too large for registers. On one warp that starts past 4,096 elements, or 8,192 with dots.

Whole numbers keep sums exact in any order.
"""

import os
import subprocess
from unittest import mock

import numpy as np
import pytest

import despina
import despina.language as tl

rng = np.random.default_rng(0)
FILLER = 77


@pytest.fixture(autouse=True)
def keep_warps(monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "add-warps")


def integers(*shape, low=-3, high=3, dtype=np.float32):
    return rng.integers(low, high + 1, shape).astype(dtype)


def run(device, kernel, *arguments, grid=1, warps=1):
    """Launches a kernel that must be tiled, and returns its arrays."""
    placed = [device.put(a) if isinstance(a, np.ndarray) else a for a in arguments]
    with mock.patch.dict(os.environ, DESPINA_DISABLE=os.environ.get("DESPINA_DISABLE", "") + ",choose-warps"):
        compiled = kernel[(grid,)](*placed, num_warps=warps)
    assert "scf.for" in compiled.asm["scheduled"]
    return [device.get(p) for p, a in zip(placed, arguments) if isinstance(a, np.ndarray)]


def blank(*shape, dtype=np.float32):
    return np.full(shape, FILLER, dtype)


@despina.jit(do_not_specialize=["columns"])
def softmax(x, out, columns, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + c
    row = tl.load(x + at, mask=c < columns, other=-float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, weights / tl.sum(weights, 0), mask=c < columns)


@pytest.mark.parametrize("columns", [1, 7, 255, 257, 773, 5001, 8189, 8192])
def test_rows_of_any_length_and_alignment(device, columns):
    x = rng.standard_normal((8, columns)).astype(np.float16)
    _, out = run(device, softmax, x, blank(8 * columns + 8), columns, 8192, grid=8)
    want = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(out[:-8].reshape(x.shape), want / want.sum(1, keepdims=True), rtol=1e-5)
    assert (out[-8:] == FILLER).all()


def test_code_does_not_grow_with_the_tile(device):
    x, out = device.put(integers(100)), device.put(blank(100))
    small, large = (softmax[(1,)](x, out, 100, block).asm["ptx"] for block in (1 << 15, 1 << 20))
    assert ".local" not in large
    assert large.count("\n") <= small.count("\n") * 1.05


def test_tiled_and_whole_agree(device, monkeypatch):
    x = integers(2, 5001)
    results = []
    for disabled in ("", "add-warps", "add-warps,tile-large"):
        monkeypatch.setenv("DESPINA_DISABLE", disabled)
        out = device.put(blank(2, 5001))
        compiled = softmax[(2,)](device.put(x), out, 5001, 5001, num_warps=1)
        assert ("scf.for" in compiled.asm["scheduled"]) == (disabled == "add-warps")
        assert ("tile.num_warps = 32" in compiled.asm["scheduled"]) == (disabled == "")
        results.append(device.get(out))
    np.testing.assert_allclose(results[1:], [results[0]] * 2, rtol=1e-5)


@despina.jit(do_not_specialize=["n"])
def statistics(x, out, n, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + c, mask=c < n, other=2)
    out += 4 * tl.program_id(0)
    total = tl.sum(row, 0)
    tl.store(out + 1, tl.sum(row * row, 0) + tl.min(row, 0))
    tl.store(out + 2, tl.sum(row * c, 0))
    tl.store(out + 3, tl.argmax(row, 0))
    tl.store(out, total)


@pytest.mark.parametrize("n", [0, 3, 130, 2999, 5003])
def test_masked_elements_count_in_reductions(device, n):
    x = integers(3, n, low=-9, high=1, dtype=np.int32)
    if n > 1000:
        x[:, [n - 1, 300]] = 5
    _, out = run(device, statistics, np.append(x, np.int32(0)), blank(3, 4, dtype=np.int32), n, 5003, grid=3)
    rows = np.pad(x, ((0, 0), (0, 5003 - n)), constant_values=2)
    want = [rows.sum(1), (rows * rows).sum(1) + rows.min(1), rows @ np.arange(5003), rows.argmax(1)]
    np.testing.assert_array_equal(out.T, want)


@despina.jit
def shifted_copy(source, target, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(target + at, tl.load(source + at) + 1)


@pytest.mark.parametrize("n", [5000, 60000])
def test_overlapping_arguments_read_before_they_write(device, n):
    start = integers(n + 4, high=99)
    both = device.put(start)
    shifted_copy[(1,)](both[:n], both[4:], n, num_warps=1)
    np.testing.assert_array_equal(device.get(both), np.concatenate([start[:4], start[:n] + 1]))


def test_a_tile_outlives_stores_to_its_array(device):
    @despina.jit
    def kernel(x, out, N: tl.constexpr):
        at = tl.arange(0, N)
        old = tl.load(x + at)
        tl.store(x + at, tl.flip(old, 0))
        for _ in range(2):
            tl.store(x + at, tl.load(x + at) + old)
        tl.store(out + at, old)

    start = integers(6000, high=99)
    x, out = run(device, kernel, start, blank(6000), 6000)
    np.testing.assert_array_equal(x, start[::-1] + 2 * start)
    np.testing.assert_array_equal(out, start)


@pytest.mark.parametrize("trips", [0, 3])
def test_large_tiles_pass_through_loops_and_branches(device, trips):
    @despina.jit
    def kernel(x, out, trips, N: tl.constexpr):
        at = tl.arange(0, N)
        a = tl.load(x + at)
        b = tl.zeros((N,), tl.float32)
        for trip in range(trips):
            a, b = a + b, a
            if trip == 1:
                b = b[::-1] * tl.max(a, 0)
        to = out + 4 + at
        while trips > 0:
            to = tl.where(at % 2 == 0, to + 1, to - 1)
            trips -= 1
        tl.store(to, a - b)

    a, b = integers(4400), np.zeros(4400, np.float32)
    _, out = run(device, kernel, a, blank(4400 + 8), trips, 4400)
    for trip in range(trips):
        a, b = a + b, a
        if trip == 1:
            b = b[::-1] * a.max()
    want = blank(4400 + 8)
    at = np.arange(4400)
    want[4 + at + np.where(at % 2, -trips, trips)] = a - b
    np.testing.assert_array_equal(out, want)


@despina.jit
def compose(scale_a, shift_a, scale_b, shift_b):
    return scale_a * scale_b, shift_a * scale_b + shift_b


@pytest.mark.parametrize("reverse", [False, True])
def test_scans_carry_their_total(device, reverse):
    @despina.jit
    def kernel(scales, shifts, states, sums, total, n, N: tl.constexpr, REVERSE: tl.constexpr):
        at = tl.arange(0, N)
        shift = tl.load(shifts + at)
        _, state = tl.associative_scan((tl.load(scales + at), shift), 0, compose, reverse=REVERSE)
        tl.store(states + at, state)
        running = tl.cumsum(shift, 0, reverse=REVERSE)
        tl.store(sums + at, running, mask=at < n)
        tl.store(total, tl.sum(running, 0))

    n, size = 1500, 4999
    scales, shifts = integers(size, low=0, high=1) * 2 - 1, integers(size)
    *_, states, sums, total = run(
        device, kernel, scales, shifts, blank(size), blank(size), blank(1), n, size, reverse
    )
    order = slice(None, None, -1 if reverse else 1)
    want, state = [], 0
    for scale, shift in zip(scales[order], shifts[order]):
        want.append(state := state * scale + shift)
    running = shifts[order].cumsum()[order]
    np.testing.assert_array_equal(states, want[order])
    np.testing.assert_array_equal(sums, np.where(np.arange(size) < n, running, FILLER))
    assert total[0] == running.sum()


@pytest.mark.parametrize("rows, columns", [(3, 3001), (700, 13), (90, 301), (5000, 2)])
def test_two_dimensions(device, rows, columns):
    @despina.jit
    def kernel(x, centred, transposed, by_column, total, R: tl.constexpr, C: tl.constexpr):
        r, c = tl.arange(0, R), tl.arange(0, C)
        tile = tl.load(x + r[:, None] * C + c[None, :], mask=r[:, None] < R - 1, other=1.0)
        tl.store(centred + r[:, None] * C + c[None, :], tile - tl.max(tile, 1)[:, None])
        tl.store(transposed + c[:, None] * R + r[None, :], tl.cumsum(tile, 0).T)
        tl.store(by_column + c, tl.sum(tile, 0))
        tl.store(total, tl.sum(tile))

    x = integers(rows, columns)
    outputs = blank(rows, columns), blank(columns, rows), blank(columns), blank(1)
    _, centred, transposed, by_column, total = run(device, kernel, x, *outputs, rows, columns)
    x[-1] = 1
    np.testing.assert_array_equal(centred, x - x.max(1, keepdims=True))
    np.testing.assert_array_equal(transposed, x.cumsum(0).T)
    np.testing.assert_array_equal(by_column, x.sum(0))
    assert total[0] == x.sum()


def test_elements_change_places(device):
    @despina.jit
    def kernel(x, picks, mixed, gathered, few, counts, N: tl.constexpr):
        at = tl.arange(0, N)
        row = tl.load(x + at)
        even, odd = tl.split(tl.reshape(row, (N // 2, 2)))
        tl.store(mixed + at, tl.cat(odd, even, can_reorder=True) + tl.interleave(odd, even))
        tl.store(gathered + at, tl.gather(row, tl.load(picks + at), 0))
        tl.store(few + tl.arange(0, 10), row[5:5005:500])
        tl.store(counts + tl.arange(0, 8), tl.histogram(row, 8))

    n = 9000
    x, picks = integers(n, low=0, high=7, dtype=np.int32), integers(n, low=0, high=n - 1, dtype=np.int32)
    outputs = [blank(size, dtype=np.int32) for size in (n, n, 10, 8)]
    *_, mixed, gathered, few, counts = run(device, kernel, x, picks, *outputs, n)
    np.testing.assert_array_equal(
        mixed, np.concatenate([x[1::2], x[::2]]) + x.reshape(-1, 2)[:, ::-1].ravel()
    )
    np.testing.assert_array_equal(gathered, x[picks])
    np.testing.assert_array_equal(few, x[5:5005:500])
    np.testing.assert_array_equal(counts, np.bincount(x))


def test_an_atomic_updates_each_element_once(device):
    @despina.jit
    def kernel(x, out, n, N: tl.constexpr):
        at = tl.arange(0, N)
        old = tl.atomic_add(x + at, at, mask=at < n)
        tl.store(out + at, old - tl.max(tl.where(at < n, old, -9), 0), mask=at < n)

    start, at = integers(5000, dtype=np.int32), np.arange(5000)
    x, out = run(device, kernel, start, blank(5000, dtype=np.int32), 4321, 5000)
    np.testing.assert_array_equal(x, start + at * (at < 4321))
    np.testing.assert_array_equal(out, np.where(at < 4321, start - start[:4321].max(), FILLER))


@despina.jit
def product(a, b, out, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    m, n, k = tl.arange(0, M), tl.arange(0, N), tl.arange(0, K)
    lhs = tl.load(a + m[:, None] * K + k[None, :]) + 1
    rhs = tl.load(b + k[:, None] * N + n[None, :])
    tl.store(out + m[:, None] * N + n[None, :], tl.dot(lhs, rhs))


@pytest.mark.parametrize(
    "m, n, k, warps", [(64, 32, 1000, 4), (130, 150, 72, 1), (2, 600, 48, 1), (256, 160, 128, 4)]
)
def test_products_of_any_size(device, arch, m, n, k, warps):
    a, b = integers(m, k, dtype=np.float16), integers(k, n, dtype=np.float16)
    *_, out = run(device, product, a, b, blank(m, n), m, n, k, warps=warps)
    np.testing.assert_array_equal(out, (a + 1).astype(np.float32) @ b)


def test_a_large_product_feeds_a_reduction_and_a_product(device):
    @despina.jit
    def kernel(q, k, out, S: tl.constexpr):
        d, s = tl.arange(0, 16), tl.arange(0, S)
        square = d[:, None] * 16 + d[None, :]
        keys = tl.load(k + s[:, None] * 16 + d[None, :])
        score = tl.dot(tl.load(q + square), keys.T)
        weights = (score == tl.max(score, 1)[:, None]).to(tl.float16)
        tl.store(out + square, tl.dot(weights, keys))

    q, k = integers(16, 16, dtype=np.float16), integers(1000, 16, dtype=np.float16)
    *_, out = run(device, kernel, q, k, blank(16, 16), 1000)
    score = q.astype(np.float32) @ k.T
    np.testing.assert_array_equal(out, (score == score.max(1, keepdims=True)) @ k.astype(np.float32))


def test_what_cannot_be_tiled_names_the_size_that_fits(device):
    @despina.jit
    def kernel(x):
        tl.device_print("x", tl.load(x + tl.arange(0, 1 << 16)))

    with pytest.raises(despina.CompilationError, match=r"(?s)the 4096 that fit.*device_print"):
        kernel[(1,)](device.put(blank(1 << 16)), num_warps=1)


@despina.jit
def two_layers(x, first, second, out, trips, WIDTH: tl.constexpr):
    c = tl.arange(0, WIDTH)
    w1, w2 = tl.load(first + c[:, None] * WIDTH + c), tl.load(second + c[:, None] * WIDTH + c)
    for trip in range(trips):
        at = (trip * 16 + tl.arange(0, 16))[:, None] * WIDTH + c
        tl.store(out + at, tl.dot(tl.dot(tl.load(x + at), w1), w2))


def test_weights_that_fit_in_shared_memory_only_one_at_a_time(device, arch):
    x, first, second = integers(32, 128), integers(128, 128), integers(128, 128)
    arrays = [device.put(a) for a in (x, first, second, np.zeros_like(x))]
    compiled = two_layers[(1,)](*arrays, 2, 128, num_warps=8)
    np.testing.assert_array_equal(device.get(arrays[3]), x @ first @ second)
    if arch == "sm_80":
        assert [remark.text for remark in compiled.remarks if remark.kind == "given up"] == [
            "loads stay in their loops, as shared memory has no room"
        ]


@despina.jit
def smooth(x, out, STEPS: tl.constexpr):
    row = tl.load(x + tl.arange(0, 40000))
    for _ in tl.static_range(STEPS):
        row = row[:-2] ^ (row[1:-1] + row[2:])
    tl.store(out + tl.arange(0, 40000 - 2 * STEPS), row)


def test_slices_of_slices_do_not_multiply(device):
    want = np.arange(40000, dtype=np.int32)
    x, out = device.put(want), device.put(np.zeros(39968, np.int32))
    smooth[(1,)](x, out, 16, num_warps=1)
    for _ in range(16):
        want = want[:-2] ^ (want[1:-1] + want[2:])
    np.testing.assert_array_equal(device.get(out), want)


@despina.jit
def count(x, out, BINS: tl.constexpr):
    values = tl.load(x + tl.arange(0, 512))
    tl.store(out + tl.arange(0, BINS), tl.histogram(values, BINS, mask=values != 5))


@pytest.mark.parametrize("bins", [40000, 70001])
def test_histogram_of_more_bins_than_registers_hold(device, bins):
    x = np.int32([-1, 0, 5, 7, bins - 1, bins, 7, 39999] * 64)
    out = device.put(np.ones(bins, np.int32))
    count[(1,)](device.put(x), out, bins)
    counted = x[(x >= 0) & (x < bins) & (x != 5)]
    np.testing.assert_array_equal(device.get(out), np.bincount(counted, minlength=bins))


def test_the_tool_fits_a_kernel_as_the_jit_does(arch, build_folder):
    compiled = two_layers.warmup(*(integers(128, 128) for _ in range(4)), 2, 128, num_warps=8)
    command = [build_folder / "bin/despina-opt", "-", "--emit", "ptx"]
    assert subprocess.check_output(command, input=compiled.asm["tile"], text=True) == compiled.asm["ptx"]
