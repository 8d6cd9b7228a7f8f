"""Kernels whose programs each go a long way through memory, a piece at a time."""

import despina
import despina.language as tl


@despina.jit
def matvec(matrix, vector, out, height, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS,), tl.float32)
    for start in range(0, width, BLOCK):
        j = start + tl.arange(0, BLOCK)[None, :]
        piece = tl.load(matrix + i[:, None] * width + j, (i[:, None] < height) & (j < width), 0.0)
        total += tl.sum(piece.to(tl.float32) * tl.load(vector + j, j < width, 0.0), 1)
    tl.store(out + i, total, i < height)


@despina.jit
def moving_average(x, out, length, width, BLOCK: tl.constexpr, UNROLL: tl.constexpr):
    """A recurrence along the middle axis of a batch."""
    j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    state = tl.zeros((BLOCK,), tl.float32)
    for t in tl.range(length, loop_unroll_factor=UNROLL):
        at = (tl.program_id(1) * length + t) * width + j
        state = 0.5 * (state + tl.load(x + at, j < width))
        tl.store(out + at, state, j < width)


@despina.jit
def softmax_in_pieces(x, out, width, BLOCK: tl.constexpr):
    row = tl.program_id(0) * width
    top, total = float("-inf"), 0.0
    for start in range(0, width, BLOCK):
        j = start + tl.arange(0, BLOCK)
        piece = tl.load(x + row + j, j < width, float("-inf")).to(tl.float32)
        higher = tl.maximum(top, tl.max(piece))
        total = total * tl.exp(top - higher) + tl.sum(tl.exp(piece - higher))
        top = higher
    for start in range(0, width, BLOCK):
        j = start + tl.arange(0, BLOCK)
        piece = tl.load(x + row + j, j < width).to(tl.float32)
        tl.store(out + row + j, tl.exp(piece - top) / total, j < width)


@despina.jit
def layer_norm_backward(standard, d_out, d_x, height, width, BLOCK: tl.constexpr):
    """For rows whose variance was one."""
    j = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0), height, tl.num_programs(0)):
        y = tl.load(standard + row * width + j, j < width, 0.0).to(tl.float32)
        d = tl.load(d_out + row * width + j, j < width, 0.0).to(tl.float32)
        tl.store(d_x + row * width + j, d - (tl.sum(d) + y * tl.sum(d * y)) / width, j < width)


@despina.jit
def paged_decoding(q, keys, values, places, out, length, FEATURES: tl.constexpr, KEYS: tl.constexpr):
    """Attention of one query, to rows that lie anywhere in two tables."""
    head, d = tl.program_id(0), tl.arange(0, FEATURES)
    query = tl.load(q + head * FEATURES + d).to(tl.float32) / FEATURES**0.5
    top, total, mixed = float("-inf"), 0.0, tl.zeros((FEATURES,), tl.float32)
    for start in range(0, length, KEYS):
        n = start + tl.arange(0, KEYS)
        at = tl.load(places + head * length + n, n < length, 0)[:, None] * FEATURES + d[None, :]
        key = tl.load(keys + at, n[:, None] < length, 0.0)
        scores = tl.where(n < length, tl.sum(query[None, :] * key, 1), float("-inf"))
        value = tl.load(values + at, n[:, None] < length, 0.0)
        higher = tl.maximum(top, tl.max(scores))
        weights, fading = tl.exp(scores - higher), tl.exp(top - higher)
        mixed = mixed * fading + tl.sum(weights[:, None] * value, 0)
        total, top = total * fading + tl.sum(weights), higher
    tl.store(out + head * FEATURES + d, mixed / total)


@despina.jit
def scatter_add(x, owners, out, height, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    """Adds each row of `x` to the row of `out` that owns it."""
    j = tl.arange(0, WIDTH)
    for i in range(tl.program_id(0) * ROWS, tl.minimum(tl.program_id(0) * ROWS + ROWS, height)):
        tl.atomic_add(out + tl.load(owners + i) * WIDTH + j, tl.load(x + i * WIDTH + j).to(tl.float32))
