"""Matrix products, and what is made of them."""

from __future__ import annotations

import math
from typing import Any

import torch

from .._builder import Builder, Value, broadcast_shapes
from .._sizes import Size, Unsupported, likely, same
from .reductions import exponentials
from .registry import aten, replaced, rule

# Past this many multiply-adds, a product's own speed matters more than what it fuses with.
LARGE_PRODUCT = 10**8


def check_factors(dtype: torch.dtype, multiply_adds: Size) -> None:
    if not dtype.is_floating_point:
        raise Unsupported("it multiplies integers")
    if dtype == torch.float64 and likely(multiply_adds) > LARGE_PRODUCT:
        raise Unsupported("its library is faster in float64")


def allows_tf32(g: Builder, dtype: torch.dtype, setting: Any) -> bool:
    return dtype == torch.float32 and g.device.type == "cuda" and setting.fp32_precision == "tf32"


def matmul(g: Builder, a: Value, b: Value, dtype: torch.dtype) -> Value:
    """Of matrices, or of batches of them that broadcast."""
    batch = broadcast_shapes([Value(g, "", x.shape[:-2], dtype) for x in (a, b)])
    shape = [*batch, a.shape[-2], b.shape[-1]]
    check_factors(a.dtype, math.prod(shape) * a.shape[-1])
    *outer, i, j, k = g.variables(len(shape) + 1)
    reads = [a[a.broadcast([*outer, i, k])], b[b.broadcast([*outer, k, j])]]
    return g.reduce(
        "sum", reads, shape, a.shape[-1:], dtype, tf32=allows_tf32(g, a.dtype, torch.backends.cuda.matmul)
    )


@rule(aten.mm, aten.bmm, aten.mv, aten.dot)
def mm(g: Builder, a: Value, b: Value, *_: Any) -> Value:
    a = a.reshape([1, *a.shape]) if a.rank == 1 else a
    return matmul(g, a, b.reshape([*b.shape, 1]) if b.rank == 1 else b, g.result.dtype)


@rule(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def addmm(g: Builder, bias: Value, a: Value, b: Value, *, beta: Any = 1, alpha: Any = 1) -> Value:
    product = mm(g, a, b)
    product = product.reshape(g.result.shape) if b.rank == 1 else product
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


def _for_each_head(x: Value, heads: Size) -> Value:
    """Several heads of queries may share one of keys."""
    dim = x.rank - 3
    return x.view(
        replaced(x.shape, dim, heads), lambda i: replaced(i, dim, i[dim] // (heads // x.shape[dim]))
    )


def _attention(
    g: Builder,
    q: Value,
    k: Value,
    v: Value,
    bias: Value | None,
    dropout: float,
    causal: bool,
    scale: float | None,
) -> list[Value]:
    """The operator's definition. Its other results are for its library's backward pass."""
    if dropout:
        raise Unsupported("its library draws the dropout")
    if causal and likely(k.shape[-2]) > 512 and g.device.type == "cuda":
        raise Unsupported("its library skips the blocks that a causal mask hides")
    if q.rank > 2:
        k, v = (_for_each_head(x, q.shape[-3]) for x in (k, v))
    keys = k.view([*k.shape[:-2], k.shape[-1], k.shape[-2]], lambda i: [*i[:-2], i[-1], i[-2]])
    wide = q.widen().dtype
    factor = g.constant(q.shape[-1], wide).apply("rsqrt") if scale is None else scale
    scores = matmul(g, q, keys, wide) * factor
    if bias is not None:
        scores = g.where(bias, scores, -math.inf) if bias.dtype == torch.bool else scores + bias.to(wide)
    if causal:
        i = g.variables(scores.rank)
        scores = g.choose([i[-2] - i[-1]], scores[i], g.constant(-math.inf, wide)[()], scores.shape, wide)
    peak, _, terms, total = exponentials(scores, [scores.rank - 1], "max")
    mixed = matmul(g, terms.to(v.dtype), v, wide) * (1 / total)
    return [mixed if bias is None else g.where(peak.eq(-math.inf), 0, mixed)]


@rule(aten._scaled_dot_product_flash_attention_for_cpu)
def attention_for_cpu(
    g: Builder,
    q: Value,
    k: Value,
    v: Value,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value]:
    return _attention(g, q, k, v, attn_mask, dropout_p, is_causal, scale)


@rule(aten._scaled_dot_product_flash_attention.default)
def flash_attention(
    g: Builder,
    q: Value,
    k: Value,
    v: Value,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    debug: bool = False,
    *,
    scale: float | None = None,
) -> list[Value]:
    if is_causal and not same(q.shape[-2], k.shape[-2]):
        raise Unsupported("its library aligns a causal mask at the far corner")
    return _attention(g, q, k, v, None, dropout_p, is_causal, scale)


@rule(aten._scaled_dot_product_efficient_attention, aten._scaled_dot_product_cudnn_attention)
def biased_attention(
    g: Builder,
    q: Value,
    k: Value,
    v: Value,
    bias: Value | None,
    for_backward: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    debug: bool = False,
    *,
    scale: float | None = None,
) -> list[Value]:
    return _attention(g, q, k, v, bias, dropout_p, is_causal, scale)
