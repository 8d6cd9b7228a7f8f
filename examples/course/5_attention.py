"""Lesson 5: flash attention, which fuses two products and the softmax between them.

    out[i] = sum over j of softmax_j(q[i] . k[j] / sqrt(D)) v[j]

The scores would fill an S x S matrix, so they are never stored. A program takes a tile of queries
through the keys, and keeps three things for each: the `peak` score so far, the `mass` of the
weights exp(score - peak), and the weighted `total` of the values. When the peak rises, the other
two decay to match.
"""

import functools
import math

import torch

import despina
import despina.language as tl

LOG2_E = tl.constexpr(math.log2(math.e))


@despina.jit
def absorb(
    state, query, k, v, i, start, stop, S, KEYS: tl.constexpr, CAUSAL: tl.constexpr, EDGE: tl.constexpr
):
    """Takes in the keys from `start` to `stop`. Only at the `EDGE` are some of them hidden."""
    peak, mass, total = state
    D: tl.constexpr = query.shape[1]
    for first in range(start, stop, KEYS):
        j = first + tl.arange(0, KEYS)
        rows = j[:, None] * D + tl.arange(0, D)
        # The hardware's exponential is 2^x, so scores are kept in that base.
        score = tl.dot(query, tl.load(k + rows, mask=j[:, None] < S).T) * (LOG2_E / D**0.5)
        if EDGE:  # This is decided at compile time.
            score = tl.where(j <= i if CAUSAL else j < S, score, -math.inf)
        new_peak = tl.maximum(peak, tl.max(score, axis=1, keep_dims=True))
        weight, decay = tl.exp2(score - new_peak), tl.exp2(peak - new_peak)
        mass = mass * decay + tl.sum(weight, axis=1, keep_dims=True)
        total = tl.dot(weight.to(query.dtype), tl.load(v + rows, mask=j[:, None] < S), total * decay)
        peak = new_peak
    return peak, mass, total


@despina.jit
def attention_kernel(
    q, k, v, out, S, D: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr, CAUSAL: tl.constexpr
):
    head, first = tl.program_id(1) * S * D, tl.program_id(0) * QUERIES
    i = first + tl.arange(0, QUERIES)[:, None]
    rows = head + i * D + tl.arange(0, D)
    query = tl.load(q + rows, mask=i < S)

    zero = tl.zeros((QUERIES, 1), tl.float32)
    state = zero - math.inf, zero, tl.zeros((QUERIES, D), tl.float32)
    # Every one of these queries sees the keys before `edge`, and none sees those from `end`.
    edge = (first if CAUSAL else S) // KEYS * KEYS
    end = min(first + QUERIES, S) if CAUSAL else S
    state = absorb(state, query, k + head, v + head, i, 0, edge, S, KEYS, CAUSAL, False)
    _, mass, total = absorb(state, query, k + head, v + head, i, edge, end, S, KEYS, CAUSAL, True)
    tl.store(out + rows, total / mass, mask=i < S)


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, is_causal: bool = False) -> torch.Tensor:
    if q.ndim != 4 or not q.shape == k.shape == v.shape:
        raise ValueError(f"q, k and v must all be [B, heads, S, D], not {[list(t.shape) for t in (q, k, v)]}")
    B, heads, S, D = q.shape
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    out = torch.empty_like(q)
    attention_kernel[despina.cdiv(S, 128), B * heads](
        q, k, v, out, S, D, 128, 128, is_causal, num_warps=8, num_stages=2
    )
    return out


def main() -> None:
    device, shape = ("cuda", (4, 16, 4000, 128)) if despina.gpus() else ("cpu", (1, 2, 150, 64))
    q, k, v = torch.randn(3, *shape, device=device).half()
    reference = torch.nn.functional.scaled_dot_product_attention
    for is_causal in (False, True):
        want = reference(q.float(), k.float(), v.float(), is_causal=is_causal)
        torch.testing.assert_close(attention(q, k, v, is_causal).float(), want, atol=2e-3, rtol=2e-3)
        print(f"{'causal' if is_causal else 'full'} attention on {list(shape)} matches PyTorch's")
        if device == "cuda":
            for name, function in (("Despina", attention), ("PyTorch", reference)):
                ms = despina.testing.do_bench(functools.partial(function, q, k, v, is_causal=is_causal))
                print(f"{name}: {ms * 1e3:.0f} µs")


if __name__ == "__main__":
    main()
