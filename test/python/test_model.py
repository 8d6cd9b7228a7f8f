"""The table of targets, and what the compiler's model says of a kernel."""

import re

import numpy as np
import pytest

import despina
import despina.language as tl
from despina import _native


@despina.jit
def product(a, b, out, K, M: tl.constexpr, N: tl.constexpr, STEP: tl.constexpr):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, STEP)
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, K, STEP):
        total += tl.dot(tl.load(a + m * K + start + k[None, :]), tl.load(b + (start + k[:, None]) * N + n))
    tl.store(out + m * N + n, total)


@despina.jit
def powers(x, n):
    at = tl.arange(0, 2048)
    value = tl.load(x + at)
    for _ in range(n):
        value = tl.exp2(tl.exp2(value))
    tl.store(x + at, value)


def operands(m, n, k):
    a, b = (np.random.default_rng(0).integers(-2, 3, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    return a, b, np.zeros((m, n), np.float32)


@pytest.mark.parametrize("target", [target["name"] for target in _native.targets()])
def test_each_target_multiplies(monkeypatch, target):
    monkeypatch.setenv("DESPINA_ARCH", target)
    a, b, out = operands(128, 128, 192)
    kernel = product[(1,)](a, b, out, 192, 128, 128, 64, num_warps=8)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b)
    assert f".target {target}" in kernel.asm["ptx"]
    assert ("wgmma" in kernel.asm["ptx"]) == (target == "sm_90a")


@pytest.mark.parametrize(
    ("capability", "target"), [(80, "sm_80"), (87, "sm_86"), (90, "sm_90a"), (103, "sm_103a"), (130, "sm_89")]
)
def test_a_gpu_gets_the_latest_target_that_it_runs(capability, target):
    assert _native.target_for(capability)["name"] == target


def test_explain_says_what_bounds_a_loop():
    explained = powers.warmup(np.zeros(2048, np.float32), 9).explain()
    # 4096 exponentials, at 16 in a clock.
    nanoseconds = re.search(r"should take a multiprocessor (\d+) ns, bound by special functions", explained)
    assert 130 < int(nanoseconds[1]) < 170


def test_a_forecast_follows_the_arguments_and_the_grid():
    kernel = product.warmup(*operands(128, 128, 64), 64, 128, 128, 64, num_warps=8)

    def forecast(programs, k):
        return _native.forecast(kernel.asm["tile"], (programs, 1, 1), {"K": k}, 0, 132)

    assert forecast(132, 1 << 16)["shared"] == kernel.metadata.shared
    assert forecast(132, 1 << 17)["microseconds"] / forecast(132, 1 << 16)["microseconds"] == pytest.approx(
        2, 0.02
    )
    assert forecast(396, 1 << 16)["microseconds"] / forecast(132, 1 << 16)["microseconds"] == pytest.approx(
        3, 0.02
    )


@despina.jit
def row_sums(x, out, count, N: tl.constexpr):
    at = tl.arange(0, 4)[:, None] * N + tl.arange(0, N)[None, :]
    for step in range(count):
        tl.store(out + step * 4 + tl.arange(0, 4), tl.sum(tl.load(x + step * 4 * N + at), 1))


@pytest.mark.parametrize(("width", "threads"), [(64, 64), (1024, 128)])
def test_a_loop_of_thin_sums_takes_fewer_warps(width, threads):
    x, out = np.arange(12 * width, dtype=np.int32).reshape(12, width), np.zeros(12, np.int32)
    assert row_sums[(1,)](x, out, 3, width, num_warps=4).metadata.threads == threads
    np.testing.assert_array_equal(out, x.sum(1))
