"""Loads that run ahead of their loop. Small integers keep every product exact."""

import numpy as np
import pytest

import despina
import despina.language as tl

rng = np.random.default_rng(0)


def integers(*shape, dtype=np.float16):
    return rng.integers(-3, 4, shape).astype(dtype)


@despina.jit(do_not_specialize=["trips"])
def product(a, b, out, trips, depth, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, B_T: tl.constexpr):
    m, n = tl.arange(0, M), tl.arange(0, N)
    total = tl.zeros((M, N), out.dtype.element_ty)
    for trip in range(trips):
        k = trip * K + tl.arange(0, K)
        lhs = tl.load(a + m[:, None] * depth + k[None, :], mask=k[None, :] < depth)
        if B_T:
            rhs = tl.load(b + n[:, None] * depth + k[None, :], mask=k[None, :] < depth).T
        else:
            rhs = tl.load(b + k[:, None] * N + n[None, :], mask=k[:, None] < depth)
        total = tl.dot(lhs, rhs, total, out_dtype=out.dtype.element_ty)
    tl.store(out + m[:, None] * N + n[None, :], total)


def check_product(device, shape, dtype, transposed, trip_counts, **options):
    m, n, k = shape
    for trips in trip_counts:
        # The arrays end inside the last trip, so the simulator sees any copy that reads too far.
        depth = max(trips * k - 16, 16)
        a, b = integers(m, depth, dtype=dtype), integers(depth, n, dtype=dtype)
        out = device.put(
            np.ones((m, n), np.int32 if dtype == np.int8 else np.promote_types(dtype, np.float32))
        )
        arrays = device.put(a), device.put(b.T if transposed else b), out
        kernel = product[(1,)](*arrays, trips, depth, m, n, k, transposed, **options)
        expected = a.astype(np.float64) @ b.astype(np.float64) * (trips > 0)
        np.testing.assert_array_equal(device.get(out), expected, f"{trips} trips")
    return kernel.asm["ptx"]


@pytest.mark.parametrize("stages", [2, 3, 4])
def test_every_trip_count(device, arch, stages):
    ptx = check_product(device, (32, 64, 64), np.float16, False, range(stages + 3), num_stages=stages)
    assert f"cp.async.wait_group {stages - 2}" in ptx
    assert "ldmatrix.sync.aligned.m8n8.x4.trans" in ptx


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_warpgroup_operands_without_the_copy_engine(device, monkeypatch, dtype):
    monkeypatch.setenv("DESPINA_DISABLE", "copy-engine")
    for stages in (2, 4):
        check_product(device, (64, 64, 64), dtype, False, [0, 1, 2, 6], num_stages=stages)


@pytest.mark.parametrize(
    ("shape", "dtype", "transposed", "warps"),
    [
        ((24, 40, 48), np.float16, True, 2),
        ((16, 16, 32), np.float16, False, 8),
        ((32, 32, 64), np.int8, True, 4),
        ((32, 32, 64), np.int8, False, 4),
        ((32, 16, 32), np.float32, False, 1),
        ((64, 96, 80), np.float32, True, 8),
        ((100, 4, 64), np.float32, True, 8),
        ((16, 16, 32), np.float64, False, 4),
    ],
)
def test_shapes_and_types(device, shape, dtype, transposed, warps):
    check_product(device, shape, dtype, transposed, [4], num_warps=warps)


def test_stages_are_lowered_to_fit(device, monkeypatch):
    monkeypatch.setenv("DESPINA_ARCH", "sm_86")
    ptx = check_product(device, (64, 64, 128), np.float16, False, [4], num_stages=9)
    assert "cp.async.wait_group 1" in ptx


@despina.jit(do_not_specialize=["count"])
def gathered_product(a, b, rows, out, count):
    i = tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for trip in range(count):
        picked = tl.load(rows + trip * 64 + i)
        lhs = tl.load(a + picked[:, None] * 64 + i[None, :])
        rhs = tl.load(b + tl.load(rows + trip * 64) * 64 + (i // 2)[:, None] * 64 + i[None, :])
        total = tl.dot(lhs, rhs, total)
    tl.store(out + i[:, None] * 64 + i[None, :], total)


@pytest.mark.parametrize("stages", [2, 4])
def test_addresses_that_are_themselves_loaded(device, arch, stages):
    a, b = integers(50, 64), integers(82, 64)
    for count in (0, 1, 5):
        rows = rng.integers(0, 50, (max(count, 1), 64), np.int32)
        out = device.put(np.ones((64, 64), np.float32))
        arrays = device.put(a), device.put(b), device.put(rows), out
        kernel = gathered_product[(1,)](*arrays, count, num_stages=stages)
        terms = [a[r].astype(float) @ b[r[0] + np.arange(64) // 2] for r in rows[:count]]
        np.testing.assert_array_equal(device.get(out), sum(terms, np.zeros((64, 64))))
    assert "cp.async.cg" in kernel.asm["ptx"]


@despina.jit(do_not_specialize=["start", "stop", "step"])
def running_max(x, out, n, start, stop, step, BLOCK: tl.constexpr, STAGES: tl.constexpr):
    top = tl.full((BLOCK,), -100.0, tl.float32)
    for i in tl.range(start, stop, step, num_stages=STAGES):
        at = (i - start) // step * BLOCK + tl.arange(0, BLOCK)
        top = tl.maximum(top, tl.load(x + at, mask=at < n, other=-50.0) + tl.max(top) * 0)
    tl.store(out + tl.arange(0, BLOCK), top)


@pytest.mark.parametrize(
    ("block", "stages", "crowding", "copies"),
    [
        (256, None, "ordinary", False),
        (256, None, "sparse", True),
        (2048, None, "sparse", True),
        (2048, 2, "ordinary", True),
        (2048, 4, "ordinary", True),
    ],
)
def test_loads_that_feed_no_dot(device, monkeypatch, block, stages, crowding, copies):
    monkeypatch.setenv("DESPINA_CROWDING", crowding)
    most = 2**31 - 1
    short = [(0, 0, 1), (3, 4, 1), (-2, 8, 2), (most - 5, most, 2), (0, most, most - 1)]
    for bounds in [*short, (0, 6, 1), (most - 50, most, 3)]:
        trips = len(range(*bounds))
        x = integers(max(trips * block - 48, 16), dtype=np.float32) - 10
        out = device.put(np.zeros(block, np.float32))
        kernel = running_max[(1,)](device.put(x), out, x.size, *bounds, block, stages)
        padded = np.concatenate([x, np.full(48, -50)])[: trips * block].reshape(trips, block)
        np.testing.assert_array_equal(device.get(out), padded.max(0, initial=-100), str(bounds))
    assert ("cp.async" in kernel.asm["ptx"]) == copies


@despina.jit
def two_products_for_each_block(q, k, v, out, blocks, trips):
    i = tl.arange(0, 32)
    square = i[:, None] * 32 + i[None, :]
    for block in range(blocks):
        lhs = tl.load(q + block * 1024 + square)
        total = tl.zeros((32, 32), tl.float32)
        for trip in range(trips + block):
            score = tl.dot(lhs, tl.load(k + trip * 1024 + square).T)
            total = tl.dot(score.to(tl.float16), tl.load(v + trip * 1024 + square), total)
        tl.store(out + block * 1024 + square, total.T)


def test_a_ring_starts_afresh_in_an_outer_loop(device, arch):
    q, k, v = integers(3, 32, 32), integers(4, 32, 32), integers(4, 32, 32)
    out = device.put(np.zeros((3, 32, 32), np.float32))
    two_products_for_each_block[(1,)](device.put(q), device.put(k), device.put(v), out, 3, 2, num_warps=2)
    expected = [sum(q[b].astype(float) @ k[t].T @ v[t] for t in range(2 + b)).T for b in range(3)]
    np.testing.assert_array_equal(device.get(out), expected)


@despina.jit
def column_by_column(x, out, rows, PITCH: tl.constexpr, STEP: tl.constexpr):
    """Row j of `x`, times sixteen numbers, is summed into column j."""
    i, k = tl.arange(0, 16), tl.arange(0, 128)
    x += tl.program_id(0) * 16 * 128
    for j in range(0, min(rows, 16), STEP):
        row = tl.load(x + j * 128 + k, mask=k < 100, other=0)
        sums = tl.sum(row[None, :] * (i[:, None] + 1), 1)
        tl.store(out + tl.program_id(0) * 16 * 32 + i * PITCH + j, sums)


@pytest.mark.parametrize("rows", [0, 5, 16, 99])
@pytest.mark.parametrize(
    ("pitch", "step", "meets"), [(16, 1, False), (15, 1, True), (15, 2, False), (14, 2, True)]
)
def test_a_short_loop_asks_for_its_rows_at_once_and_waits_only_where_columns_meet(
    device, monkeypatch, rows, pitch, step, meets
):
    monkeypatch.setenv("DESPINA_CROWDING", "ordinary")
    monkeypatch.setenv("DESPINA_ARCH", "sm_90a")
    monkeypatch.setenv("DESPINA_DISABLE", "stage-rows")
    x, expected = (
        np.arange(3 * 16 * 128, dtype=np.float32).reshape(3, 16, 128) % 7,
        np.zeros((3, 512), np.float32),
    )
    out = device.put(expected.copy())
    kernel = column_by_column[(3,)](device.put(x), out, rows, pitch, step)
    for j in range(0, min(rows, 16), step):
        expected[:, np.arange(16) * pitch + j] = x[:, j, :100].sum(1, keepdims=True) * np.arange(1, 17)
    np.testing.assert_array_equal(device.get(out), expected)
    assert kernel.asm["ptx"].count("prefetch.global") == 1
    assert ("bar.sync" in kernel.asm["ptx"] or "barrier.sync" in kernel.asm["ptx"]) == meets


@despina.jit
def pairwise(x, gates, out, first, count, columns, N: tl.constexpr):
    """Each row of a block against those of its rows that lie from `first`, up to `count` of them."""
    i, k = tl.arange(0, 16), tl.arange(0, N)
    block = tl.program_id(0) * 16 * N
    own = tl.load(x + block + i[:, None] * N + k[None, :]).to(tl.float32)
    total = tl.zeros((16, N), tl.float32)
    for j in range(max(first, 0), min(count, 16)):
        row = tl.load(x + block + j * N + k, mask=k < columns + j, other=3).to(tl.float32)
        gate = tl.load(gates + tl.program_id(0) * 256 + i * 16 + j)
        total += gate[:, None] * (own - row[None, :])
    tl.store(out + block + i[:, None] * N + k[None, :], total)


@pytest.mark.parametrize("width", [1, 24, 64])
@pytest.mark.parametrize(("first", "count"), [(0, 16), (0, 0), (3, 11), (9, 4), (-2, 40)])
def test_a_short_loop_reads_its_rows_from_shared_memory(device, width, first, count):
    random = np.random.default_rng(0)
    x = random.integers(-4, 5, (3, 16, width)).astype(np.float16)
    gates = random.integers(-2, 3, (3, 16, 16)).astype(np.float32)
    out = device.put(np.zeros(x.shape, np.float32))
    kernel = pairwise[(3,)](device.put(x), device.put(gates), out, first, count, 10, width)
    trips = np.arange(max(first, 0), min(count, 16))
    rows = np.where(np.arange(width) < 10 + trips[:, None], x[:, trips], 3)
    expected = (gates[:, :, trips, None] * (x[:, :, None] - rows[:, None])).sum(2)
    np.testing.assert_array_equal(device.get(out), expected)
    assert width == 1 or sum("rows of all trips" in remark.text for remark in kernel.remarks) == 2
