"""Kernels of the kinds that models are served and trained with: their addresses come from memory."""

import despina
import despina.language as tl


@despina.jit
def experts(x, weights, order, owners, out, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Each BM rows, in the given order, meet their own expert's weights."""
    rows = tl.load(order + tl.program_id(1) * BM + tl.arange(0, BM))[:, None]
    n = tl.program_id(0) * BN + tl.arange(0, BN)[None, :]
    weights += tl.load(owners + tl.program_id(1)) * N * K
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(x + rows * K + k[None, :], k[None, :] < K, 0.0)
        total += tl.dot(left, tl.load(weights + n * K + k[:, None], (k[:, None] < K) & (n < N), 0.0))
    tl.store(out + rows * N + n, total, n < N)


@despina.jit
def chunks(q, k, v, out, D: tl.constexpr):
    """Causal linear attention within each chunk of 64 steps."""
    i = tl.arange(0, 64)[:, None]
    at = (tl.program_id(0) * 64 + i) * D + tl.arange(0, D)[None, :]
    scores = tl.where(i >= i.T, tl.dot(tl.load(q + at), tl.load(k + at).T), 0)
    tl.store(out + at, tl.dot(scores.to(v.dtype.element_ty), tl.load(v + at)))


@despina.jit
def gated_scores(q, k, gates, out, count, D: tl.constexpr):
    """Within each block of 16 steps, the product of each query with each key, decayed by their gates."""
    first, i, d = tl.program_id(0) * 16, tl.arange(0, 16), tl.arange(0, D)
    at, live = (first + i[:, None]) * D + d[None, :], first + i < count
    queries, own = tl.load(q + at, live[:, None]), tl.load(gates + at, live[:, None])
    for j in range(min(count - first, 16)):
        key, gate = tl.load(k + (first + j) * D + d).to(tl.float32), tl.load(gates + (first + j) * D + d)
        scores = tl.sum(queries * key[None, :] * tl.exp2(own - gate[None, :]), 1)
        tl.store(out + (first + i) * 16 + j, scores, live)


@despina.jit
def head_energies(x, w, out, heads, rows, width):
    """The squared length of each row of each head's projection, added up over blocks of 128 columns."""
    i, j, k = (
        tl.program_id(1) * 64 + tl.arange(0, 64),
        tl.program_id(0) * 128 + tl.arange(0, 128),
        tl.arange(0, 64),
    )
    for head in range(heads):
        y = tl.dot(
            tl.load(x + (head * rows + i[:, None]) * 64 + k[None, :]),
            tl.load(w + (head * 64 + k[:, None]) * width + j[None, :]),
        )
        tl.atomic_add(out + head * rows + i, tl.sum(y * y, 1))


@despina.jit
def decay_backward(x, out, length, width, BLOCK: tl.constexpr):
    """A decaying sum from the last step to the first, times the step before."""
    column = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    first = tl.program_id(1) * length * width + column
    total = tl.zeros((BLOCK,), tl.float32)
    for step in range(length - 1, -1, -1):
        at = first + step * width
        total = 0.5 * total + tl.load(x + at, column < width)
        before = tl.load(x + at - width, column < width).to(tl.float32) if step > 0 else tl.zeros_like(total)
        tl.store(out + at, total * before, column < width)
