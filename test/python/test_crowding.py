"""A launch gets code for how full it leaves the GPU, and the same bits from any of it."""

import numpy as np
import pytest

import despina
import despina.language as tl

CROWDINGS = ["alone", "sparse", "ordinary", "crowded"]


@despina.jit
def number():
    return (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)


@despina.jit
def _chain(a1, b1, a2, b2):
    return a1 * a2, b1 * a2 + b2


@despina.jit
def row_work(x, gains, out, moments, width, BLOCK: tl.constexpr):
    row, j = number(), tl.arange(0, BLOCK)
    values = tl.load(x + row * width + j, j < width)
    centred = tl.where(j < width, values - tl.sum(values) / width, 0.0)
    variance = tl.sum(centred * centred) / width
    _, filtered = tl.associative_scan((tl.sigmoid(values), centred), 0, _chain)
    result = filtered * tl.rsqrt(variance + 1e-5) * tl.load(gains + j, j < width) + tl.cumsum(values, 0)
    tl.store(out + row * width + j, result, j < width)
    tl.store(moments + row, variance)


@despina.jit
def long_rows(x, gains, out, moments, width, BLOCK: tl.constexpr):
    total = 0.0
    for start in range(0, width, BLOCK):
        j = start + tl.arange(0, BLOCK)
        piece = tl.load(x + number() * width + j, j < width)
        total = total * 0.9 + tl.sum(piece * tl.load(gains + j, j < width))
        tl.store(out + number() * width + j, piece * total, j < width)
    tl.store(moments + number(), total)


@pytest.mark.parametrize("grid", [(37,), (3, 2, 3)])
@pytest.mark.parametrize(
    ("kernel", "width", "block", "warps"),
    [
        (row_work, 128, 128, 1),
        (row_work, 100, 100, 4),
        (row_work, 197, 256, 2),
        (row_work, 512, 512, 8),
        (row_work, 5, 8, 1),
        (long_rows, 2000, 256, 1),
        (long_rows, 999, 128, 4),
    ],
)
def test_every_crowding_gives_the_same_bits(device, monkeypatch, kernel, width, block, warps, grid):
    rows, random = np.prod(grid), np.random.default_rng(0)
    x, gains = (
        random.normal(size=(rows, width)).astype(np.float32),
        random.normal(size=width).astype(np.float32),
    )
    results, packed = [], []
    for crowding in CROWDINGS:
        monkeypatch.setenv("DESPINA_CROWDING", crowding)
        # The last row of each belongs to no program.
        outputs = [device.put(np.full(shape, 7, np.float32)) for shape in [(rows + 1, width), rows + 1]]
        compiled = kernel[grid](device.put(x), device.put(gains), *outputs, width, block, num_warps=warps)
        results.append([device.get(output) for output in outputs])
        packed.append(compiled.metadata.programs_per_block > 1)
    assert packed == [False, False, False, True]
    for result in results:
        np.testing.assert_equal(result, results[2])
    out, moments = results[2]
    assert (out[-1] == 7).all() and moments[-1] == 7
    if kernel is row_work:
        np.testing.assert_allclose(moments[:-1], x.var(1), rtol=1e-5)


@despina.jit
def count_and_mark(counter, marks, table, limit):
    tl.atomic_add(counter, 1)
    pid = tl.program_id(0)
    if pid >= limit:
        return
    # The table may be read only by the programs that get here.
    mark = tl.load(table + 1000 * (limit == 0)) if pid % 3 == 0 else -pid
    tl.store(marks + pid * 4 + tl.arange(0, 4), mark)


@pytest.mark.parametrize("limit", [0, 1, 40])
def test_programs_that_share_a_block_keep_their_own_branches(device, monkeypatch, limit):
    monkeypatch.setenv("DESPINA_CROWDING", "crowded")
    counter, marks = device.put(np.zeros(1, np.int32)), device.put(np.full((45, 4), 5, np.int32))
    compiled = count_and_mark[(45,)](counter, marks, device.put(np.int32([9])), limit, num_warps=1)
    assert compiled.metadata.programs_per_block == 32
    want = [5 if pid >= limit else -pid if pid % 3 else 9 for pid in range(45)]
    np.testing.assert_array_equal(device.get(marks), np.repeat(want, 4).reshape(45, 4))
    assert device.get(counter)[0] == 45


def test_an_axis_that_the_kernel_ignores_still_repeats_it(device, monkeypatch):
    monkeypatch.setenv("DESPINA_CROWDING", "crowded")
    counter, marks = device.put(np.zeros(1, np.int32)), device.put(np.zeros(4, np.int32))
    for grid in [(5,), (5, 7)]:
        count_and_mark[grid](counter, marks, marks, 0)
    assert device.get(counter)[0] == 5 + 35


@despina.jit
def double(x, BLOCK: tl.constexpr):
    at = x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(at, 2 * tl.load(at))


@despina.jit
def sum_down(x, out, rows):
    total = tl.zeros((128,), tl.float32)
    for row in range(rows):
        total += tl.load(x + row * 128 + tl.arange(0, 128))
    tl.store(out + tl.program_id(0) * 128 + tl.arange(0, 128), total)


def test_only_a_kernel_that_can_gain_is_compiled_for_a_new_grid(device):
    x = device.put(np.ones(1024, np.float32))
    grids = [(1,), (20,), (5000,), (100_000,)]
    assert len({double.warmup(x, 1024, grid=grid).asm["ptx"] for grid in grids}) == 1
    out = device.put(np.ones(1024, np.float32))
    copies = ["cp.async" in sum_down.warmup(x, out, 8, grid=grid).asm["ptx"] for grid in grids]
    assert copies == [True, True, False, False]


def test_the_simulator_keeps_programs_apart_unless_told(monkeypatch):
    x = np.ones(9000 * 32 - 1, np.float32)
    with pytest.raises(despina.KernelFault, match=r"in program \(8999, 0, 0\) of"):
        double[(9000,)](x, 32, num_warps=1)
    monkeypatch.setenv("DESPINA_CROWDING", "crowded")
    with pytest.raises(despina.KernelFault, match=r"in program \(8992, 0, 0\) or one of the next 31 of"):
        double[(9000,)](x, 32, num_warps=1)


@pytest.mark.gpu
def test_a_gpu_packs_a_large_grid_by_itself(device):
    x = device.put(np.arange(100_003 * 32, dtype=np.int32))
    assert double[(100_003,)](x, 32).metadata.programs_per_block > 1
    np.testing.assert_array_equal(device.get(x), 2 * np.arange(100_003 * 32))


def test_a_wrong_crowding_is_named(monkeypatch):
    monkeypatch.setenv("DESPINA_CROWDING", "busy")
    with pytest.raises(ValueError, match="DESPINA_CROWDING holds 'busy', but must be alone, sparse"):
        double[(1,)](np.ones(32, np.float32), 32)


def test_grid_too_large_to_number_is_not_packed(monkeypatch):
    @despina.jit
    def kernel(out):
        tl.store(out + tl.program_id(0) + 1, 1)

    monkeypatch.setenv("DESPINA_CROWDING", "crowded")
    with pytest.raises(despina.KernelFault, match="out-of-bounds"):
        kernel[(65535, 65535)](np.zeros(1))


@despina.jit
def decayed(a, b, gates, out, count):
    i, j, k = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :], tl.arange(0, 32)
    own = tl.load(gates + i)
    total = tl.dot(tl.load(b + i * 128 + i.T), tl.load(b + i * 64 + j))
    for trip in range(count):
        weights = tl.load(a + (trip * 128 + i) * 32 + k) * tl.exp(own - tl.load(gates + trip * 32 + k))
        total = tl.dot(weights.to(tl.float16), tl.load(b + (trip * 32 + k[:, None]) * 64 + j), total)
    tl.store(out + tl.program_id(0) * 64 + j, tl.sum(total, 0, keep_dims=True))


@pytest.mark.parametrize("warps", [2, 4])
def test_the_warps_that_the_model_chooses_do_not_follow_the_grid(device, monkeypatch, warps):
    random, results = np.random.default_rng(0), []
    given = [random.normal(size=(128, 128)).astype(dtype) for dtype in (np.float32, np.float16, np.float32)]
    for crowding in CROWDINGS:
        monkeypatch.setenv("DESPINA_CROWDING", crowding)
        out = device.put(np.zeros((3, 64), np.float32))
        compiled = decayed[(3,)](*map(device.put, given), out, 4, num_warps=warps)
        chosen = [remark.text for remark in compiled.remarks if remark.text.startswith("runs on")]
        results.append((chosen, device.get(out)))
    assert results[2][0] or warps == 4
    for result in results:
        np.testing.assert_equal(result, results[2])
