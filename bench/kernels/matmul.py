"""Matrix products: one for operands of any strides and type, and one for packed weights."""

import despina
import despina.language as tl


@despina.jit
def matmul(
    a, b, bias, c, M, N, K, a_row, a_column, b_row, b_column,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    """With a `bias`, the result is gelu(a @ b + bias). The grid's second axis is the batch."""
    # Neighbouring programs work in a band of tile rows, so that they share operands in the cache.
    BAND: tl.constexpr = 8
    band, place = tl.program_id(0) // (BAND * tl.cdiv(N, BN)), tl.program_id(0) % (BAND * tl.cdiv(N, BN))
    rows = tl.minimum(BAND, tl.cdiv(M, BM) - band * BAND)
    i = (band * BAND + place % rows) * BM + tl.arange(0, BM)[:, None]
    j = place // rows * BN + tl.arange(0, BN)[None, :]
    k = tl.arange(0, BK)
    a += tl.program_id(1) * M * K + i * a_row + k[None, :] * a_column
    b += tl.program_id(1) * K * N + k[:, None] * b_row + j * b_column

    total = tl.zeros((BM, BN), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for done in range(0, K, BK):
        left = tl.load(a, (i < M) & (k[None, :] < K - done), 0.0)
        right = tl.load(b, (k[:, None] < K - done) & (j < N), 0.0)
        total = tl.dot(left, right, total, out_dtype=total.dtype)
        a += BK * a_column
        b += BK * b_row
    if bias is not None:
        z = total + tl.load(bias + j, j < N)
        total = z * tl.sigmoid(1.5957691216 * (z + 0.044715 * z * z * z))
    tl.store(c + tl.program_id(1) * M * N + i * N + j, total, (i < M) & (j < N))


@despina.jit
def matmul_int4(a, packed, scales, c, N, K, M: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Eight rows of weights share a word, and 128 a scale. The tiles must divide N and K."""
    i, j = tl.arange(0, M)[:, None], tl.program_id(0) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((M, BN), tl.float32)
    for done in range(0, K, BK):
        k = done + tl.arange(0, BK)
        levels = (tl.load(packed + (k // 8)[:, None] * N + j) >> (k % 8 * 4)[:, None] & 15) - 8
        weights = levels.to(tl.bfloat16) * tl.load(scales + (k // 128)[:, None] * N + j)
        total = tl.dot(tl.load(a + i * K + k[None, :]), weights, total)
    tl.store(c + i * N + j, total)
