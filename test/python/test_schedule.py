"""Loops of many products, and the producer on addresses that come from memory."""

import re

import numpy as np
import pytest

import despina
import despina.language as tl

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def hopper(device, monkeypatch):
    if device.is_gpu and not any(model in despina.gpus()[0] for model in ("H100", "H200", "H800")):
        pytest.skip("needs a Hopper GPU or the simulator")
    monkeypatch.setenv("DESPINA_ARCH", "sm_90a")


def integers(*shape):
    return rng.integers(-2, 3, shape).astype(np.float16)


def said(kernel, words):
    return sum(words in remark.text for remark in kernel.remarks)


@despina.jit
def segments(x, starts, out, WIDTH: tl.constexpr):
    """Each program's rows times themselves. It stores no more rows than it has."""
    first, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, WIDTH)[None, :]
    total = tl.zeros((WIDTH, WIDTH), tl.float32)
    for start in range(0, end - first, 64):
        rows = tl.load(x + (first + start + i) * WIDTH + j, mask=start + i < end - first)
        total = tl.dot(rows.T, rows, total)
    at = tl.program_id(0) * WIDTH * WIDTH + j.T * WIDTH + j
    tl.store(out + at, total, mask=j.T < end - first)


def test_loaded_lengths_come_by_tma_and_touch_nothing_beyond(device):
    starts = np.array([0, 1, 1, 65, 200, 264, 301], np.int32)
    x, out = integers(301, 64), device.put(np.full((6, 64, 64), 77, np.float32))
    kernel = segments[(6,)](device.put(x), device.put(starts), out, 64)
    for got, first, end in zip(device.get(out), starts, starts[1:]):
        rows = x[first:end].astype(np.float32)
        np.testing.assert_array_equal(got, np.where(np.arange(64)[:, None] < len(rows), rows.T @ rows, 77))
    assert said(kernel, "TMA copy") == 2 and not said(kernel, "not a TMA copy")


@despina.jit
def paged(a, b, table, out, count, HOW: tl.constexpr):
    if HOW == "after a wait":
        tl.extra.cuda.gdc_wait()
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for trip in range(count):
        rows = tl.load(table + trip * 64 + (i if HOW == "gathered" else 0)) + (0 if HOW == "gathered" else i)
        total = tl.dot(tl.load(a + (trip * 64 + i) * 64 + j), tl.load(b + rows * 64 + j), total)
    if HOW == "before an atomic":
        total += tl.atomic_add(out + 4096, 1.0)
    tl.store(out + i * 64 + j, total)


@pytest.mark.parametrize("how", ["pages", "gathered", "after a wait", "before an atomic"])
@pytest.mark.parametrize("count", [0, 2, 19])
def test_a_producer_follows_a_table(device, how, count):
    a, b, table = integers(19, 64, 64), integers(300, 64), rng.integers(0, 236, (19, 64), np.int32)
    out = device.put(np.zeros(4097, np.float32))
    kernel = paged[(1,)](device.put(a), device.put(b), device.put(table), out, count, how)
    rows = table if how == "gathered" else table[:, :1] + np.arange(64)
    expected = (a[:count].astype(np.float32) @ b[rows[:count]]).sum(0)
    np.testing.assert_array_equal(device.get(out)[:4096].reshape(64, 64), expected)
    assert said(kernel, "TMA copy, in a ring") == (1 if how == "gathered" else 2)
    assert said(kernel, "copied by the producer") == (how == "gathered")


@despina.jit
def gradients(q, g, k, v, shift, dk, dv, length, N: tl.constexpr, D: tl.constexpr):
    n, m, d = tl.arange(0, N)[:, None], tl.arange(0, 32), tl.arange(0, D)[None, :]
    keys, values = tl.load(k + n * D + d), tl.load(v + n * D + d)
    for_keys, for_values = tl.zeros((N, D), tl.float32), tl.zeros((N, D), tl.float32)
    for start in range(0, length, 32):
        at = (start + m[:, None]) * D + d
        queries, slopes = tl.load(q + at), tl.load(g + at)
        p = tl.clamp(tl.dot(keys, queries.T) - tl.load(shift + start + m)[None, :], -2, 2)
        p = tl.where(start + m[None, :] >= n, p, 0)
        for_values += tl.dot(p.to(tl.float16), slopes)
        for_keys += tl.dot((p * tl.dot(values, slopes.T)).to(tl.float16), queries)
    tl.store(dk + n * D + d, for_keys)
    tl.store(dv + n * D + d, for_values)


@pytest.mark.parametrize(("n", "d", "threads"), [(64, 64, 256), (128, 128, 384)])
@pytest.mark.parametrize("length", [0, 32, 64, 352])
def test_four_products_overlap_on_warps_that_do_not_spill(device, n, d, threads, length):
    q, g, k, v = integers(352, d), integers(352, d), integers(n, d), integers(n, d)
    shift = integers(352).astype(np.float32)
    dk, dv = (device.put(np.ones((n, d), np.float32)) for _ in range(2))
    kernel = gradients[(1,)](*map(device.put, (q, g, k, v, shift)), dk, dv, length, n, d)
    q, g, k, v = (x.astype(np.float32) for x in (q[:length], g[:length], k, v))
    p = np.triu(np.clip(k @ q.T - shift[:length], -2, 2))
    np.testing.assert_array_equal(device.get(dv), p @ g)
    np.testing.assert_array_equal(device.get(dk), (p * (v @ g.T)) @ q)
    assert re.search(r"wgmma\.wait_group\S* [1-9]", kernel.asm["ptx"])
    assert kernel.metadata.threads == threads and said(kernel, "copied by the producer")


@despina.jit
def masked_scores(x, out, first, limit, count):
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for trip in range(count):
        tile = tl.load(x + (trip * 64 + i) * 64 + j)
        total += tl.where(first + trip * 64 + j - i < limit, tl.dot(tile, tile), 0.5)
    tl.store(out + i * 64 + j, total)


@pytest.mark.parametrize(("first", "limit"), [(0, 128), (0, 127), (2**31 - 100, 2**31 - 1), (5 - 2**31, 3)])
def test_a_mask_is_skipped_only_where_it_is_true_everywhere(device, first, limit):
    x, out = integers(4, 64, 64), device.put(np.zeros((64, 64), np.float32))
    kernel = masked_scores[(1,)](device.put(x), out, first, limit, 4)
    index = (first + np.arange(256).reshape(4, 1, 64) - np.arange(64)[:, None]).astype(np.int32)
    np.testing.assert_array_equal(
        device.get(out), np.where(index < limit, x.astype(np.float32) @ x, 0.5).sum(0)
    )
    assert said(kernel, "true everywhere")


@despina.jit
def weights(q, out, scale, EXP: tl.constexpr):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    scores = tl.dot(tl.load(q + at), tl.load(q + at).T) * scale
    tl.store(out + at, EXP(scores - tl.max(scores, 1, keep_dims=True)).to(tl.float16))


@pytest.mark.parametrize("scale", [0.1, 0.47, 1234.567, 3.3e9])
@pytest.mark.parametrize("exp", [tl.exp, tl.exp2])
def test_a_softmax_is_one_at_its_maximum_at_any_scale(device, scale, exp):
    q, out = integers(64, 64), device.put(np.zeros((64, 64), np.float16))
    kernel = weights[(1,)](device.put(q), out, scale, exp)
    scores = q.astype(np.float32) @ q.T * np.float32(scale)
    expected = (np.exp if exp is tl.exp else np.exp2)(scores - scores.max(1, keepdims=True))
    np.testing.assert_allclose(device.get(out), expected, rtol=1e-3, atol=1e-7)
    assert (device.get(out).max(1) == 1).all() and said(kernel, "in one step with the subtraction")


@despina.jit
def shifted(x, out, length):
    j = tl.arange(0, 32)
    for step in range(length - 1, -1, -1):
        before = tl.load(x + (step - 1) * 32 + j) if step > 0 else tl.full((32,), 9, tl.float32)
        tl.store(out + step * 32 + j, before)


def test_a_load_in_a_branch_runs_ahead_and_only_when_taken(device):
    x, out = integers(40, 32).astype(np.float32), device.put(np.zeros((41, 32), np.float32))
    kernel = shifted[(1,)](device.put(x), out, 41, num_warps=1)
    np.testing.assert_array_equal(device.get(out), np.vstack([np.full(32, 9), x]))
    assert said(kernel, "pipelined with")


@despina.jit
def scaled(a, b, scales, out, K):
    m, n = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        k = start + n
        part = tl.dot(tl.load(a + m[:, None] * K + k[None, :]), tl.load(b + k[:, None] * 64 + n[None, :]))
        total += part * tl.load(scales + m * (K // 64) + start // 64)[:, None]
    tl.store(out + m[:, None] * 64 + n[None, :], total)


def test_scales_come_through_the_producer_of_blocks_that_share_loads(device):
    programs, trips = 301, 3
    a, b = integers(programs * 64, trips, 64), integers(trips, 64, 64)
    scales, out = (
        integers(programs * 64, trips).astype(np.float32),
        device.put(np.zeros((programs * 64, 64), np.float32)),
    )
    kernel = scaled[(programs,)](*map(device.put, (a, b, scales)), out, trips * 64)
    expected = (a * scales[..., None]).reshape(-1, trips * 64) @ b.reshape(-1, 64)
    np.testing.assert_array_equal(device.get(out), expected)
    assert "multicast" in kernel.asm["ptx"] and said(kernel, "copied by the producer")


@despina.jit
def unrelated(x, out, count):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    fixed = tl.load(x + at)
    first, second = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.float32)
    for trip in range(count):
        first += 2 * tl.clamp(tl.dot(tl.load(x + trip * 4096 + at), fixed), -9, 9)
        second = tl.dot(fixed, tl.load(x + (trip + 1) * 4096 + at), -second)
    tl.store(out + at, first - second)


@pytest.mark.parametrize("count", [1, 4])
def test_sums_that_need_nothing_of_each_other(device, count):
    x, out = integers(5, 64, 64), device.put(np.zeros((64, 64), np.float32))
    unrelated[(1,)](device.put(x), out, count)
    x = x.astype(np.float32)
    second = sum((-1) ** (count - trip) * x[0] @ x[trip] for trip in range(1, count + 1))
    np.testing.assert_array_equal(device.get(out), 2 * np.clip(x[:count] @ x[0], -9, 9).sum(0) - second)


@despina.jit
def running_sums(x, out):
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
    at = (tl.program_id(0) * 64 + i) * 32 + j
    once = tl.dot((i >= i.T).to(tl.float16), tl.load(x + at))
    tl.store(out + at, tl.dot(once.to(tl.float16), tl.load(x + j * 32 + j.T)))


def test_an_lhs_that_every_program_shares_outlasts_its_product(device, monkeypatch):
    monkeypatch.setenv("DESPINA_CROWDING", "crowded")
    x, out = integers(600, 64, 32), device.put(np.zeros((600, 64, 32), np.float32))
    kernel = running_sums[(600,)](device.put(x), out)
    np.testing.assert_array_equal(device.get(out), x.astype(np.float32).cumsum(1) @ x[0, :32].T)
    assert kernel.metadata.persistent and "shfl.sync.idx" in kernel.asm["ptx"]


@despina.jit
def grams(x, out, rows, K):
    i, k = tl.arange(0, 16)[:, None], tl.arange(0, 32)[None, :]
    own, mixed = tl.zeros((16, 16), tl.float32), tl.zeros((16, 16), tl.float32)
    for start in range(0, K, 32):
        upper = tl.load(x + i * K + start + k)
        own += tl.dot(upper, upper.T)
        if rows > 16:
            mixed += tl.dot(tl.load(x + (16 + i) * K + start + k), upper.T)
    tl.store(out + i * 16 + i.T, own + mixed)


@pytest.mark.parametrize("rows", [16, 32])
def test_an_operand_in_a_branch_runs_ahead_and_only_when_taken(device, rows):
    x, out = integers(rows, 96), device.put(np.zeros((16, 16), np.float32))
    kernel = grams[(1,)](device.put(x), out, rows, 96, num_warps=1)
    np.testing.assert_array_equal(device.get(out), (np.float32(x) @ x[:16].T).reshape(-1, 16, 16).sum(0))
    assert said(kernel, "pipelined with") == 2


@despina.jit
def decayed(x, out):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    identity = (at // 16 == at % 16).to(tl.bfloat16)
    weights = tl.exp(tl.load(x + at)).to(tl.bfloat16)
    tl.store(out + at, weights.to(tl.float32))
    tl.store(out + 256 + at, tl.dot(identity, identity))


def test_an_exponential_beside_a_product_keeps_its_whole_range(device):
    x, out = np.float32([*np.linspace(-91, 88.5, 252), 0, 89, -np.inf, np.nan]), np.zeros(512, np.float32)
    out = device.put(out)
    assert "ex2.approx.ftz" in decayed[(1,)](device.put(x), out).asm["ptx"]
    got = device.get(out)
    np.testing.assert_allclose(got[:252], np.exp(np.float64(x[:252])), rtol=2**-8, atol=2**-133)
    np.testing.assert_array_equal(got[252:256], [1, np.inf, 0, np.nan])


def test_blocks_do_not_persist_over_lengths_from_memory(device):
    x, starts = integers(301 * 8, 64), np.arange(302, dtype=np.int32) * 8
    out = np.zeros((301, 64, 64), np.float32)
    kernel = segments.warmup(*map(device.put, (x, starts, out)), 64, grid=(301,))
    assert said(kernel, "TMA copy") and not said(kernel, "persistent")


@despina.jit
def narrowed(a, b, bias, out, count):
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for trip in range(count):
        at = (trip * 64 + i) * 64 + j
        total = tl.dot((tl.load(a + at) * 2).to(tl.float16), tl.load(b + at).to(tl.float16), total)
    at = (tl.program_id(0) * 64 + i) * 64 + j
    tl.store(out + at, total + tl.load(bias + at))


@pytest.mark.parametrize("count", [0, 2, 7])
def test_operands_that_are_worked_on_first_come_through_the_producer(device, count):
    a, b = (integers(7, 64, 64).astype(np.float32) for _ in "ab")
    bias, out = integers(5, 64, 64), device.put(np.zeros((5, 64, 64), np.float16))
    kernel = narrowed[(5,)](device.put(a), device.put(b), device.put(bias), out, count)
    np.testing.assert_array_equal(device.get(out), (2 * a[:count] @ b[:count]).sum(0) + bias)
    assert said(kernel, "TMA copy, in a ring") == 3
    assert not said(kernel, "changes layout")


def test_two_blocks_with_shallow_rings_go_before_one_with_deep_ones(device, monkeypatch):
    monkeypatch.setenv("DESPINA_CROWDING", "ordinary")
    a, b, bias = np.ones((128, 64), np.float32), np.ones((128, 64), np.float32), integers(64, 64)
    out = device.put(np.zeros((64, 64), np.float16))
    kernel = narrowed[(1,)](device.put(a), device.put(b), device.put(bias), out, 2, num_stages=5)
    np.testing.assert_array_equal(device.get(out), 256 + bias)
    assert said(kernel, "TMA copy, in a ring") and kernel.metadata.shared <= 113 << 10


@despina.jit
def two_stores(a, out, count, APART: tl.constexpr):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for trip in range(count):
        x = tl.load(a + trip * 4096 + at)
        total = tl.dot(x, x, total)
        tl.store(out + trip * 8192 + at, total)
        tl.store(out + trip * 8192 + APART + at, -total)


@pytest.mark.parametrize(
    ("apart", "copies"), [(4096, 2), (0, 0), (2048, 0), (6144, 0), (8192, 0), (12288, 2)]
)
def test_stores_to_one_array_are_tma_copies_only_if_they_never_meet(device, apart, copies):
    a, expected = integers(5, 64, 64), np.zeros(7 * 8192, np.float32)
    out = device.put(expected.copy())
    kernel = two_stores[(1,)](device.put(a), out, 5, apart)
    for trip, total in enumerate(np.cumsum(a.astype(np.float32) @ a, 0)):
        expected[trip * 8192 :][:4096] = total.ravel()
        expected[trip * 8192 + apart :][:4096] = -total.ravel()
    np.testing.assert_array_equal(device.get(out), expected)
    assert sum(remark.text == "TMA copy" for remark in kernel.remarks) == copies
    # Only the end of the kernel waits for the latest copy.
    assert kernel.asm["ptx"].count("wait_group.read 0") == (copies > 0)


@despina.jit
def times_weights(a, w, out, count):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    for trip in range(count):
        product = tl.dot(tl.load(a + trip * 4096 + at), tl.load(w + at), input_precision="tf32x3")
        tl.store(out + trip * 4096 + at, product)


def test_the_terms_of_an_operand_share_one_fence(device):
    a, w = integers(3, 64, 64).astype(np.float32), integers(64, 64).astype(np.float32)
    out = device.put(np.zeros_like(a))
    kernel = times_weights[(1,)](device.put(a), device.put(w), out, 3)
    np.testing.assert_array_equal(device.get(out), a @ w)
    assert kernel.asm["ptx"].count("fence.proxy.async") == 1


@despina.jit
def tallied(a, sums, total, out, count, rows, SEM: tl.constexpr, READS: tl.constexpr):
    row = tl.arange(0, 64)
    at = row[:, None] * 64 + row[None, :]
    whole = tl.zeros((64, 64), tl.float32)
    for trip in range(count):
        x = tl.load(a + (tl.program_id(0) * count + trip) * 4096 + at)
        product = tl.dot(x, x)
        whole += product
        tl.atomic_add(sums + trip * 64 + row, tl.sum(product, 1), mask=row < rows, sem=SEM)
    if READS:
        whole += tl.load(sums + row)[:, None]
    tl.store(out + tl.program_id(0) * 4096 + at, whole)
    tl.atomic_add(total, tl.sum(whole))


@pytest.mark.parametrize("count", [0, 2, 5])
@pytest.mark.parametrize(
    ("programs", "sem", "reads", "posted"),
    [(9, "acq_rel", False, 2), (9, "release", False, 2), (9, "relaxed", False, 0), (1, "acq_rel", True, 0)],
)
def test_a_spare_warp_makes_the_atomics_that_nothing_waits_for(device, count, programs, sem, reads, posted):
    a = integers(programs, max(count, 1), 64, 64)
    sums, total, out = (device.put(np.zeros(n, np.float32)) for n in ((5, 64), 1, (programs, 64, 64)))
    kernel = tallied[(programs,)](device.put(a), sums, total, out, count, 50, sem, reads)
    products = (a.astype(np.float32) @ a)[:, :count]
    expected = np.zeros((5, 64), np.float32)
    expected[:count, :50] = products.sum((0, 3))[:, :50]
    whole = products.sum(1) + reads * expected[0][:, None]
    np.testing.assert_array_equal(device.get(sums), expected)
    np.testing.assert_array_equal(device.get(out), whole)
    assert device.get(total)[0] == whole.sum()
    assert sum("posted to a spare warp" in remark.text for remark in kernel.remarks) == posted


@despina.jit
def publish(a, out, flags, count):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    for trip in range(count):
        x = tl.load(a + trip * 4096 + at)
        tl.store(out + trip * 4096 + at, tl.dot(x, x))
        tl.atomic_add(flags + trip, 1, sem="release")


def test_a_posted_atomic_still_releases(device):
    a = integers(3, 64, 64)
    out, flags = device.put(np.zeros(a.shape, np.float32)), device.put(np.zeros(3, np.int32))
    kernel = publish[(1,)](device.put(a), out, flags, 3)
    np.testing.assert_array_equal(device.get(out), a.astype(np.float32) @ a)
    assert list(device.get(flags)) == [1, 1, 1]
    assert said(kernel, "posted to a spare warp") and "red.release.gpu" in kernel.asm["ptx"]


@despina.jit
def doubled_product(a, b, out, count):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for trip in range(count):
        total = tl.dot(tl.load(a + trip * 4096 + at) * 2, tl.load(b + trip * 4096 + at), total)
    tl.store(out + at, total)


def test_a_slot_that_threads_read_is_released_while_a_product_runs(device):
    a, b, out = integers(9, 64, 64), integers(9, 64, 64), device.put(np.zeros((64, 64), np.float32))
    kernel = doubled_product[(1,)](device.put(a), device.put(b), out, 9)
    np.testing.assert_array_equal(device.get(out), (2 * a.astype(np.float32) @ b).sum(0))
    steps = re.findall(r"wgmma\.commit|fence\.proxy|wgmma\.wait", kernel.asm["ptx"])
    assert steps[:3] == ["wgmma.commit", "fence.proxy", "wgmma.wait"]


@despina.jit
def widened_product(a, b, out, count):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for trip in range(count):
        wide = tl.load(b + trip * 4096 + at).to(tl.float32)
        total = tl.dot(tl.load(a + trip * 4096 + at), wide, total, input_precision="tf32")
    tl.store(out + at, total)


def test_a_computed_operand_is_turned_by_vectors(device):
    a, b = integers(3, 64, 64).astype(np.float32), integers(3, 64, 64)
    out = device.put(np.zeros((64, 64), np.float32))
    kernel = widened_product[(1,)](device.put(a), device.put(b), out, 3)
    np.testing.assert_array_equal(device.get(out), (a @ b).sum(0))
    assert not re.search(r"st\.shared\.[bf]32", kernel.asm["ptx"])


@despina.jit
def lower_blocks(a, out, count):
    m, n = tl.program_id(0) // 4, tl.program_id(0) % 4
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    if n > m:
        tl.store(out + tl.program_id(0) * 4096 + at, total - 1)
        return
    for trip in range(count):
        total = tl.dot(
            tl.load(a + (trip * 4 + m) * 4096 + at), tl.load(a + (trip * 4 + n) * 4096 + at), total
        )
    tl.store(out + tl.program_id(0) * 4096 + at, total)


def test_the_gpu_shares_out_programs_that_work_below_a_diagonal(device, monkeypatch):
    monkeypatch.setenv("DESPINA_CROWDING", "ordinary")
    a, out = integers(3, 4, 64, 64), device.put(np.zeros((4, 4, 64, 64), np.float32))
    kernel = lower_blocks[(16,)](device.put(a), out, 3)
    products = (a[:, :, None].astype(np.float32) @ a[:, None]).sum(0)
    np.testing.assert_array_equal(device.get(out), np.where(np.tri(4)[..., None, None], products, -1))
    assert said(kernel, "a producer") and not said(kernel, "persistent")
    assert sum(remark.text == "TMA copy" for remark in kernel.remarks) == 1
