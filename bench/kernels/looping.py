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
