"""Kernels that chain reductions, small products and elementwise work."""

import despina
import despina.language as tl


@despina.jit
def normalized(pair, entry, live, C: tl.constexpr):
    x = tl.load(pair + entry[:, None] * C + tl.arange(0, C)[None, :], live[:, None], 0.0)
    centred = x - tl.sum(x, 1, keep_dims=True) / C
    return centred * tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / C + 1e-5)


@despina.jit
def dense_relu(x, weight, bias, IN: tl.constexpr, OUT: tl.constexpr):
    outputs = tl.arange(0, OUT)[None, :]
    w = tl.load(weight + outputs * IN + tl.arange(0, IN)[:, None])
    return tl.maximum(tl.dot(x, w, input_precision="tf32x3") + tl.load(bias + outputs), 0.0)


@despina.jit
def contact_map(
    pair, gain, shift, w1, b1, w2, b2, w3, b3, out, count, N,
    C: tl.constexpr, H: tl.constexpr, PAIRS: tl.constexpr,
):  # fmt: skip
    """The kernel of examples/contact_map.py, for an even N, as a loop over `count` pairs."""
    channel, hidden = tl.arange(0, C)[None, :], tl.arange(0, H)[None, :]
    for first in range(tl.program_id(0) * PAIRS, count, tl.num_programs(0) * PAIRS):
        number = first + tl.arange(0, PAIRS)
        live = number < count
        batch, fold, place = number // (N + 1) // (N // 2), number // (N + 1) % (N // 2), number % (N + 1)
        i = tl.where(place > fold, fold, N - 1 - fold)
        j = tl.where(place > fold, place - 1, N - 1 - place)
        ij, ji = (batch * N + i) * N + j, (batch * N + j) * N + i

        z = (normalized(pair, ij, live, C) + normalized(pair, ji, live, C)) / 2
        z = z * tl.load(gain + channel) + tl.load(shift + channel)
        z = dense_relu(dense_relu(z, w1, b1, C, H), w2, b2, H, H)
        contact = tl.sigmoid(tl.sum(z * tl.load(w3 + hidden), 1) + tl.load(b3))
        tl.store(out + ij, contact, live)
        tl.store(out + ji, contact, live)
