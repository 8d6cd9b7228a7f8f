"""Attention and its gradients, a block of queries or of keys at a time.

A head has D features, held in a tile of DP: the next power of two for a compiler that needs one.
`scale` includes log2(e), and `log_total` is each query's log2 of its sum of weights.
"""

import despina
import despina.language as tl


@despina.jit
def rows_of(x, start, length, ROWS: tl.constexpr, D: tl.constexpr, DP: tl.constexpr):
    """Pointers to some rows of this program's head, and which of them exist."""
    i, d = start + tl.arange(0, ROWS)[:, None], tl.arange(0, DP)[None, :]
    inside = i < length
    if DP != D:
        inside &= d < D
    return x + (tl.program_id(1) * length + i) * D + d, inside


@despina.jit
def load_rows(x, start, length, ROWS: tl.constexpr, D: tl.constexpr, DP: tl.constexpr):
    at, inside = rows_of(x, start, length, ROWS, D, DP)
    return tl.load(at, inside, 0.0)


@despina.jit
def forward(
    q, k, v, out, log_total, length, scale,
    CAUSAL: tl.constexpr, D: tl.constexpr, DP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    first = tl.program_id(0) * BM
    i = first + tl.arange(0, BM)
    queries = load_rows(q, first, length, BM, D, DP)
    top = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    mixed = tl.zeros((BM, DP), tl.float32)

    # Every query sees the keys before `clear`. The rest, up to `end`, need a mask.
    end = tl.minimum(first + BM, length) if CAUSAL else length
    clear = (first if CAUSAL else length) // BN * BN
    for masked in tl.static_range(2):
        for start in range(clear if masked else 0, end if masked else clear, BN):
            scores = tl.dot(queries, load_rows(k, start, length, BN, D, DP).T) * scale
            if masked:
                j = start + tl.arange(0, BN)[None, :]
                scores = tl.where(j <= i[:, None] if CAUSAL else j < length, scores, float("-inf"))
            higher = tl.maximum(top, tl.max(scores, 1))
            weights, decay = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher)
            values = load_rows(v, start, length, BN, D, DP)
            mixed = tl.dot(weights.to(values.dtype), values, mixed * decay[:, None])
            top, total = higher, total * decay + tl.sum(weights, 1)

    at, inside = rows_of(out, first, length, BM, D, DP)
    tl.store(at, mixed / total[:, None], inside)
    tl.store(log_total + tl.program_id(1) * length + i, top + tl.log2(total), i < length)


@despina.jit
def backward_queries(
    q, k, v, d_out, log_total, offset, d_q, length, scale,
    D: tl.constexpr, DP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    """`offset` is each query's dot product of its output and that output's gradient."""
    first = tl.program_id(0) * BM
    i = first + tl.arange(0, BM)
    queries, d_mixed = load_rows(q, first, length, BM, D, DP), load_rows(d_out, first, length, BM, D, DP)
    logs = tl.load(log_total + tl.program_id(1) * length + i, i < length, 0.0)
    offsets = tl.load(offset + tl.program_id(1) * length + i, i < length, 0.0)
    gradient = tl.zeros((BM, DP), tl.float32)
    for start in range(0, length, BN):
        keys, values = load_rows(k, start, length, BN, D, DP), load_rows(v, start, length, BN, D, DP)
        weights = tl.exp2(tl.dot(queries, keys.T) * scale - logs[:, None])
        d_scores = weights * (tl.dot(d_mixed, values.T) - offsets[:, None])
        gradient = tl.dot(d_scores.to(keys.dtype), keys, gradient)
    at, inside = rows_of(d_q, first, length, BM, D, DP)
    tl.store(at, gradient * (scale * 0.6931471806), inside)


@despina.jit
def backward_keys(
    q, k, v, d_out, log_total, offset, d_k, d_v, length, scale,
    D: tl.constexpr, DP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
):  # fmt: skip
    first = tl.program_id(0) * BM
    keys, values = load_rows(k, first, length, BM, D, DP), load_rows(v, first, length, BM, D, DP)
    d_keys, d_values = tl.zeros((BM, DP), tl.float32), tl.zeros((BM, DP), tl.float32)
    for start in range(0, length, BN):
        i = start + tl.arange(0, BN)
        queries, d_mixed = load_rows(q, start, length, BN, D, DP), load_rows(d_out, start, length, BN, D, DP)
        logs = tl.load(log_total + tl.program_id(1) * length + i, i < length, 0.0)
        offsets = tl.load(offset + tl.program_id(1) * length + i, i < length, 0.0)
        weights = tl.exp2(tl.dot(keys, queries.T) * scale - logs[None, :])
        d_values = tl.dot(weights.to(keys.dtype), d_mixed, d_values)
        d_scores = weights * (tl.dot(values, d_mixed.T) - offsets[None, :])
        d_keys = tl.dot(d_scores.to(keys.dtype), queries, d_keys)
    at, inside = rows_of(d_k, first, length, BM, D, DP)
    tl.store(at, d_keys * (scale * 0.6931471806), inside)
    at, inside = rows_of(d_v, first, length, BM, D, DP)
    tl.store(at, d_values, inside)
