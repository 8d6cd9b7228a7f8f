"""Kernels written with plain 32-bit offsets, on arrays of more than 2^31 elements."""

import pytest

import despina
import despina.language as tl

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    import torch

    if torch.cuda.mem_get_info()[0] < 20 << 30:
        pytest.skip("needs 20 GB of GPU memory")
    yield torch
    torch.cuda.empty_cache()


@despina.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@despina.jit
def softmax(x, out, pitch, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * pitch + column
    row = tl.load(x + at, column < columns, other=-float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, weights / tl.sum(weights, 0), column < columns)


@pytest.mark.parametrize("n", [2**31 + 1001, 2**32 + 4096])
def test_add(torch, n):
    x, y = (torch.randint(-50, 50, (n,), dtype=torch.int8, device="cuda") for _ in range(2))
    out = torch.full((n + 64,), 111, dtype=torch.int8, device="cuda")
    add[(despina.cdiv(n, 4096),)](x, y, out, n, 4096)
    assert torch.equal(out[:n], x.add_(y))
    assert (out[n:] == 111).all()


@pytest.mark.parametrize("columns", [4000, 50257])
def test_row_softmax(torch, columns):
    rows = 2**31 // columns + 1000
    x = torch.randn(rows, columns, dtype=torch.float16, device="cuda")
    out = torch.full_like(x, torch.nan, dtype=torch.float32)
    softmax[(rows,)](x, out, columns, columns, despina.next_power_of_2(columns))
    for got, part in zip(out.chunk(64), x.chunk(64), strict=True):
        torch.testing.assert_close(got, part.double().softmax(1).float(), rtol=1e-5, atol=0)
