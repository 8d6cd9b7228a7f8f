"""Kernels that touch each element once and combine nothing."""

import despina
import despina.language as tl


@despina.jit
def saxpy(x, y, out, alpha, size, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < size
    tl.store(out + i, alpha * tl.load(x + i, inside) + tl.load(y + i, inside), inside)


@despina.jit
def swiglu(gate, up, out, size, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < size
    g = tl.load(gate + i, inside).to(tl.float32)
    tl.store(out + i, g * tl.sigmoid(g) * tl.load(up + i, inside), inside)


@despina.jit
def dropout(x, out, seed, p, size, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < size
    kept = tl.rand(seed, i) >= p
    tl.store(out + i, tl.where(kept, tl.load(x + i, inside) / (1 - p), 0.0), inside)


@despina.jit
def transpose(x, out, height, width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    j = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = (i < height) & (j < width)
    tl.store(out + j * height + i, tl.load(x + i * width + j, inside), inside)


@despina.jit
def rotary(x, cos, sin, out, length, HEADS: tl.constexpr, HALF: tl.constexpr):
    """Turns each pair (d, d + HALF) of one token's heads by its position's angle."""
    token = tl.program_id(0)
    d = tl.arange(0, HALF)[None, :]
    c = tl.load(cos + token % length * HALF + d).to(tl.float32)
    s = tl.load(sin + token % length * HALF + d).to(tl.float32)
    at = (token * HEADS + tl.arange(0, HEADS)[:, None]) * 2 * HALF + d
    a, b = tl.load(x + at), tl.load(x + at + HALF)
    tl.store(out + at, a * c - b * s)
    tl.store(out + at + HALF, a * s + b * c)


@despina.jit
def gather_rows(table, picks, out, count, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    j = tl.arange(0, BLOCK)[None, :]
    row = tl.load(picks + i, i < count)[:, None]
    inside = (i < count)[:, None] & (j < width)
    tl.store(out + i[:, None] * width + j, tl.load(table + row * width + j, inside), inside)


@despina.jit
def split_heads(x, out, size, length, heads, features, BLOCK: tl.constexpr):
    """Swaps the middle two of four axes."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    token, head = i // features % length, i // (features * length) % heads
    batch = i // (features * length * heads)
    source = ((batch * length + token) * heads + head) * features + i % features
    tl.store(out + i, tl.load(x + source, i < size), i < size)


@despina.jit
def dequantize(packed, scales, out, size, GROUP: tl.constexpr, BLOCK: tl.constexpr):
    """Two numbers to a byte, the low one first, and one scale to a group."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < size
    level = (tl.load(packed + i // 2, inside).to(tl.int32) >> (i % 2 * 4)) & 15
    tl.store(out + i, (level - 8) * tl.load(scales + i // GROUP, inside), inside)
