"""Kernels that reduce or scan the rows or the columns of a matrix."""

import despina
import despina.language as tl


@despina.jit
def load_row(x, row, width, fill, BLOCK: tl.constexpr):
    j = tl.arange(0, BLOCK)
    return tl.load(x + row * width + j, j < width, fill).to(tl.float32)


@despina.jit
def store_row(x, row, width, values, BLOCK: tl.constexpr):
    j = tl.arange(0, BLOCK)
    tl.store(x + row * width + j, values, j < width)


@despina.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    logits = load_row(x, tl.program_id(0), width, float("-inf"), BLOCK)
    weights = tl.exp(logits - tl.max(logits))
    store_row(out, tl.program_id(0), width, weights / tl.sum(weights), BLOCK)


@despina.jit
def layer_norm(x, gain, bias, out, width, BLOCK: tl.constexpr):
    values = load_row(x, tl.program_id(0), width, 0.0, BLOCK)
    centred = tl.where(tl.arange(0, BLOCK) < width, values - tl.sum(values) / width, 0.0)
    standard = centred * tl.rsqrt(tl.sum(centred * centred) / width + 1e-5)
    result = standard * load_row(gain, 0, width, 0.0, BLOCK) + load_row(bias, 0, width, 0.0, BLOCK)
    store_row(out, tl.program_id(0), width, result, BLOCK)


@despina.jit
def rms_norm(x, gain, out, width, BLOCK: tl.constexpr):
    values = load_row(x, tl.program_id(0), width, 0.0, BLOCK)
    scale = tl.rsqrt(tl.sum(values * values) / width + 1e-5)
    store_row(out, tl.program_id(0), width, values * scale * load_row(gain, 0, width, 0.0, BLOCK), BLOCK)


@despina.jit
def rms_norm_backward(x, gain, d_out, d_x, d_gain, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """Each program leaves its rows' share of the gain's gradient in a row of `d_gain`."""
    g = load_row(gain, 0, width, 0.0, BLOCK)
    share = tl.zeros((BLOCK,), tl.float32)
    for row in range(tl.program_id(0) * ROWS, (tl.program_id(0) + 1) * ROWS):
        values = load_row(x, row, width, 0.0, BLOCK)
        d = load_row(d_out, row, width, 0.0, BLOCK)
        scale = tl.rsqrt(tl.sum(values * values) / width + 1e-5)
        along = tl.sum(d * g * values) / width
        store_row(d_x, row, width, scale * (d * g - values * (scale * scale * along)), BLOCK)
        share += d * values * scale
    store_row(d_gain, tl.program_id(0), width, share, BLOCK)


@despina.jit
def cross_entropy(logits, labels, loss, width, BLOCK: tl.constexpr):
    row = logits + tl.program_id(0) * width
    top, total = float("-inf"), 0.0
    for start in range(0, width, BLOCK):
        j = start + tl.arange(0, BLOCK)
        piece = tl.load(row + j, j < width, float("-inf")).to(tl.float32)
        higher = tl.maximum(top, tl.max(piece))
        total = total * tl.exp(top - higher) + tl.sum(tl.exp(piece - higher))
        top = higher
    chosen = tl.load(row + tl.load(labels + tl.program_id(0))).to(tl.float32)
    tl.store(loss + tl.program_id(0), top + tl.log(total) - chosen)


@despina.jit
def running_sum(x, out, width, BLOCK: tl.constexpr):
    store_row(
        out, tl.program_id(0), width, tl.cumsum(load_row(x, tl.program_id(0), width, 0.0, BLOCK)), BLOCK
    )


@despina.jit
def row_argmax(x, out, width, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0), tl.argmax(load_row(x, tl.program_id(0), width, float("-inf"), BLOCK), 0))


@despina.jit
def column_moments(x, sums, squares, height, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    j = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    first = tl.zeros((ROWS, COLUMNS), tl.float32)
    second = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, height, ROWS):
        i = start + tl.arange(0, ROWS)[:, None]
        values = tl.load(x + i * width + j[None, :], (i < height) & (j[None, :] < width), 0.0).to(tl.float32)
        first += values
        second += values * values
    tl.store(sums + j, tl.sum(first, 0), j < width)
    tl.store(squares + j, tl.sum(second, 0), j < width)
