"""TMA, the producer warp, persistent blocks and overlapped products, from plain source."""

import numpy as np
import pytest

import despina
import despina.language as tl

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def hopper(monkeypatch, device):
    if device.is_gpu and not any(model in despina.gpus()[0] for model in ("H100", "H200", "H800")):
        pytest.skip("needs a Hopper GPU or the simulator")
    monkeypatch.setenv("DESPINA_ARCH", "sm_90a")


def integers(*shape, dtype=np.float16):
    return rng.integers(-3, 4, shape).astype(dtype)


def bulk_loads(kernel):
    return "shared::cluster.global.tile" in kernel.asm["ptx"]


@despina.jit
def masked(a, b, out, M, N, K, row_a, row_b, BM: tl.constexpr, BN: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        lhs = tl.load(a + m * row_a + k[None, :], mask=(m < M) & (k[None, :] < K))
        total += tl.dot(lhs, tl.load(b + k[:, None] * row_b + n, mask=(k[:, None] < K) & (n < N)))
    tl.store(out + m * N + n, total, mask=(m < M) & (n < N))


@despina.jit
def advancing(a, b, out, M, N, K, row_a, row_b, BM: tl.constexpr, BN: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.arange(0, 32)
    lhs = a + (m % M)[:, None] * row_a + k[None, :]
    rhs = b + k[:, None] * row_b + tl.max_contiguous(tl.multiple_of(tl.where(n < N, n, 0), 8), 8)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for trip in range(tl.cdiv(K, 32)):
        left = K - trip * 32
        total = tl.dot(tl.load(lhs, mask=k[None, :] < left), tl.load(rhs, mask=k[:, None] < left), total)
        lhs += 32
        rhs += 32 * row_b
    tl.store(out + m[:, None] * N + n[None, :], total, mask=(m[:, None] < M) & (n[None, :] < N))


@despina.jit
def blocks(a, b, out, M, N, K, row_a, row_b, BM: tl.constexpr, BN: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    lhs = tl.make_block_ptr(a, (M, K), (row_a, 1), (m, 0), (BM, 32), (1, 0))
    rhs = tl.make_block_ptr(b, (K, N), (row_b, 1), (0, n), (32, BN), (1, 0))
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, 32):
        total += tl.dot(tl.load(lhs, boundary_check=(0, 1)), tl.load(rhs, boundary_check=(0, 1)))
        lhs, rhs = tl.advance(lhs, (0, 32)), tl.advance(rhs, (32, 0))
    tl.store(tl.make_block_ptr(out, (M, N), (N, 1), (m, n), (BM, BN), (1, 0)), total, boundary_check=(0, 1))


@despina.jit
def descriptors(a, b, out, M, N, K, row_a, row_b, BM: tl.constexpr, BN: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    lhs = tl.make_tensor_descriptor(a, (M, K), (row_a, 1), (BM, 32))
    rhs = tl.make_tensor_descriptor(b, (K, N), (row_b, 1), (32, BN))
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, 32):
        total += tl.dot(lhs.load([m, k]), rhs.load([k, n]))
    tl.make_tensor_descriptor(out, (M, N), (N, 1), (BM, BN)).store([m, n], total)


def multiply(device, kernel, m, n, k, tile=(64, 64), gap=8, **options):
    """The rows are followed by infinities, which a copy that ignored its bounds would bring in."""
    a, b = np.full((m, k + gap), np.inf, np.float16), np.full((k + 1, n + gap), np.inf, np.float16)
    a[:, :k], b[:k, :n] = integers(m, k), integers(k, n)
    out = device.put(np.full((m, n), 77, np.float32))
    grid = despina.cdiv(m, tile[0]), despina.cdiv(n, tile[1])
    compiled = kernel[grid](device.put(a), device.put(b), out, m, n, k, k + gap, n + gap, *tile, **options)
    np.testing.assert_array_equal(device.get(out), a[:, :k].astype(np.float64) @ b[:k, :n])
    return compiled


@pytest.mark.parametrize("kernel", [masked, advancing, blocks, descriptors], ids=lambda k: k.fn.__name__)
def test_each_spelling_becomes_bulk_copies(device, kernel):
    assert bulk_loads(multiply(device, kernel, 192, 128, 72))
    assert bulk_loads(multiply(device, kernel, 100, 72, 40))


@pytest.mark.parametrize(("tile", "warps"), [((64, 64), 4), ((128, 96), 8), ((64, 128), 8)])
def test_every_trip_count(device, tile, warps):
    for trips in (0, 1, 2, 3, 8, 9, 17):
        compiled = multiply(device, masked, 136, 136, max(32 * trips - 8, 0), tile, num_warps=warps)
        # Narrow panels take a view with extents, and none of those can be zero.
        assert bulk_loads(compiled) == (trips > 0 or tile[1] != 96)


def test_blocks_run_many_programs_and_an_odd_number(device):
    assert "multicast" in multiply(device, masked, 64 * 19, 64 * 15, 40).asm["ptx"]


@pytest.mark.parametrize("gap", [1, 2, 4])
def test_unaligned_rows_take_another_way(device, gap):
    assert not bulk_loads(multiply(device, masked, 72, 72, 72, gap=gap))


@pytest.mark.parametrize(
    "disabled", ["warpgroups", "copy-engine", "bulk-stores", "persist", "multicast", "overlap-dots"]
)
def test_products_agree_without_each_pass(device, monkeypatch, disabled):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    multiply(device, masked, 200, 136, 136, (128, 64), num_warps=8)


def test_rows_before_the_pointer_are_read_and_not_zeroed(device):
    @despina.jit
    def kernel(a, b, out, shift, K):
        m, n = tl.arange(0, 64)[:, None] + tl.program_id(0) * shift, tl.arange(0, 64)[None, :]
        total = tl.zeros((64, 64), tl.float32)
        for start in range(0, K, 32):
            k = start + tl.arange(0, 32)
            total += tl.dot(
                tl.load(a + (m + 64) * K + k[None, :], mask=m < 64), tl.load(b + k[:, None] * 64 + n)
            )
        tl.store(out + (tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]) * 64 + n, total)

    a, b = integers(128, 64), integers(64, 64)
    out = device.put(np.zeros((2, 64, 64), np.float32))
    kernel[(2,)](device.put(a), device.put(b), out, -24, 64)
    np.testing.assert_array_equal(device.get(out), np.stack([a[64:], a[40:104]]).astype(np.float64) @ b)


def test_batches_and_a_tile_that_is_also_summed(device):
    @despina.jit
    def kernel(a, b, out, K, batch_a, batch_b):
        m, n = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
        total, sums = tl.zeros((64, 32), tl.float32), tl.zeros((64, 1), tl.float32)
        for start in range(0, K, 32):
            k = start + tl.arange(0, 32)
            lhs = tl.load(a + tl.program_id(0) * batch_a + m * K + k[None, :])
            total += tl.dot(lhs, tl.load(b + tl.program_id(1) * batch_b + n * K + k[:, None]))
            sums += tl.sum(lhs.to(tl.float32), 1, keep_dims=True)
        tl.store(out + ((tl.program_id(0) * 2 + tl.program_id(1)) * 64 + m) * 32 + n, total - sums)

    a, b = integers(3, 64, 96), integers(2, 32, 96)
    out = device.put(np.zeros((3, 2, 64, 32), np.float32))
    assert bulk_loads(kernel[(3, 2)](device.put(a), device.put(b), out, 96, 64 * 96, 32 * 96))
    np.testing.assert_array_equal(device.get(out), np.einsum("amk,bnk->abmn", a.astype(np.float64), b - 1))


@despina.jit
def attention(q, k, v, out, keys, scale, D: tl.constexpr, BM: tl.constexpr, CAUSAL: tl.constexpr):
    m, d = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, D)[None, :]
    queries = tl.load(q + m * D + d)
    top, weight = tl.full((BM, 1), -1e30, tl.float32), tl.full((BM, 1), 1.0, tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BM if CAUSAL else keys, 32):
        n = start + tl.arange(0, 32)[:, None]
        score = tl.dot(queries, tl.load(k + n * D + d, mask=n < keys).T) * scale
        if CAUSAL is not None:
            score = tl.where(n.T <= m if CAUSAL else n.T < keys, score, -1e30)
        higher = tl.maximum(top, tl.max(score, 1, keep_dims=True))
        p, decay = tl.exp(score - higher), tl.exp(top - higher)
        total = tl.dot(p.to(tl.float16), tl.load(v + n * D + d, mask=n < keys), total * decay)
        top, weight = higher, weight * decay + tl.sum(p, 1, keep_dims=True)
    tl.store(out + m * D + d, total / weight)


def attend(device, rows, keys, width, warps, causal, scale=0.125):
    q, k, v = (rng.normal(size=(count, width)).astype(np.float16) for count in (rows, keys + 1, keys + 1))
    out = device.put(np.full((rows, width), np.nan, np.float32))
    arrays = device.put(q), device.put(k), device.put(v), out
    compiled = attention[(rows // (16 * warps),)](
        *arrays, keys, scale, width, 16 * warps, causal, num_warps=warps
    )
    p = np.exp(q.astype(np.float64) @ k[:keys].T * scale)
    p = np.tril(p) if causal else p
    np.testing.assert_allclose(device.get(out), p / p.sum(1, keepdims=True) @ v[:keys], atol=2e-3)
    return compiled


@pytest.mark.parametrize(("width", "warps"), [(64, 4), (96, 8)])
def test_a_second_product_runs_one_trip_late(device, width, warps):
    for keys in (0, 8, 32, 40, 96, 328):
        compiled = attend(device, 128, keys, width, warps, causal=False)
    assert "wgmma.wait_group.sync.aligned 1" in compiled.asm["ptx"]
    assert ("bar.arrive" in compiled.asm["ptx"]) == (warps == 8)


@pytest.mark.parametrize("disabled", ["", "rotate-dots", "take-turns"])
def test_long_programs_are_paired_with_short_ones(device, monkeypatch, disabled):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    assert bulk_loads(attend(device, 128 * 5, 128 * 5, 32, 8, causal=True))


def test_a_fault_in_a_persistent_block_names_the_program():
    a, b, out = integers(64 * 11, 64), integers(64, 64), np.zeros((64 * 12, 64), np.float32)
    with pytest.raises(despina.KernelFault, match=r"program \(11, 0, 0\)"):
        masked[(12,)](a, b, out, 64 * 12, 64, 64, 64, 64, 64, 64)


@pytest.mark.parametrize("scale", [0.125, 0.0, -1.0])
def test_a_scale_of_any_sign_under_a_maximum(device, scale):
    attend(device, 64, 96, 32, 4, causal=None, scale=scale)


@pytest.mark.parametrize("rows", [128, 100])
def test_rows_that_wrap_around_and_are_stored(device, rows):
    @despina.jit
    def kernel(a, b, out, M, trips):
        m, n = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
        total = tl.zeros((64, 32), tl.float32)
        for trip in range(tl.load(trips), 0, -1):
            k = tl.arange(0, 32)
            total += tl.dot(
                tl.load(a + m % M * 32 + k[None, :]), tl.load(b + k[:, None] * 32 + n + 1024 * trip)
            )
        tl.store(out + m * 32 + n, total)

    a, b = integers(rows, 32), integers(4, 32, 32)
    out = device.put(np.zeros((128, 32), np.float32))
    kernel[(2,)](device.put(a), device.put(b), out, rows, device.put(np.int32([3])))
    np.testing.assert_array_equal(device.get(out), a[np.arange(128) % rows].astype(np.float64) @ b[1:].sum(0))


def test_a_loop_whose_length_is_in_memory(device):
    @despina.jit
    def kernel(a, b, out, trips):
        m, n = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
        total = tl.zeros((64, 32), tl.float32)
        for trip in range(tl.load(trips + tl.program_id(0))):
            rhs = tl.load(b + (trip * 32 + tl.arange(0, 32)[:, None]) * 32 + n)
            total += tl.dot(tl.load(a + m * 160 + trip * 32 + n), rhs)
        tl.store(out + (tl.program_id(0) * 64 + m) * 32 + n, total)

    a, b, trips = integers(64, 160), integers(160, 32), np.int32([5, 0, 2])
    out = device.put(np.ones((3, 64, 32), np.float32))
    assert bulk_loads(kernel[(3,)](device.put(a), device.put(b), out, device.put(trips)))
    want = [a[:, : 32 * count].astype(np.float64) @ b[: 32 * count] for count in trips]
    np.testing.assert_array_equal(device.get(out), want)


def test_windows_that_one_program_stores_overlap_in_order(device):
    @despina.jit
    def kernel(a, b, out, trips):
        m, n = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
        for trip in range(trips):
            total = tl.dot(tl.load(a + (trip * 64 + m) * 64 + n), tl.load(b + m * 64 + n))
            tl.store(out + (trip * 24 + m) * 64 + n, total)

    a, b, want = integers(4, 64, 64), integers(64, 64), np.zeros((136, 64))
    out = device.put(np.zeros((136, 64), np.float32))
    assert "bulk_group" in kernel[(1,)](device.put(a), device.put(b), out, 4).asm["ptx"]
    for trip in range(4):
        want[trip * 24 : trip * 24 + 64] = a[trip].astype(np.float64) @ b
    np.testing.assert_array_equal(device.get(out), want)
