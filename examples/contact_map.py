"""A protein contact-map head as one kernel.

From a pair tensor (B, N, N, C): LayerNorm over the channels, the average of entries (i, j) and
(j, i), a three-layer perceptron, and a sigmoid. It runs on the GPU if there is one, and otherwise
on the simulator. It needs only NumPy.
"""

import numpy as np

import despina
import despina.language as tl


@despina.jit
def normalized(pair, entry, live, C: tl.constexpr):
    x = tl.load(pair + entry[:, None] * C + tl.arange(0, C)[None, :], mask=live[:, None])
    centred = x - tl.sum(x, 1, keep_dims=True) / C
    return centred * tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / C + 1e-5)


@despina.jit
def dense_relu(x, weight, bias, OUT: tl.constexpr):
    inputs, outputs = tl.arange(0, x.shape[1]), tl.arange(0, OUT)
    w = tl.load(weight + outputs[None, :] * x.shape[1] + inputs[:, None])
    return tl.maximum(tl.dot(x, w) + tl.load(bias + outputs)[None, :], 0.0)


@despina.jit
def contact_map(
    pair, gain, shift, w1, b1, w2, b2, w3, b3, out, B, N,
    C: tl.constexpr, H: tl.constexpr, PAIRS: tl.constexpr,
):  # fmt: skip
    # Folding row i of the upper triangle onto row N - 1 - i gives rows of N + 1 pairs each.
    folds = (N + 1) // 2
    number = tl.program_id(0) * PAIRS + tl.arange(0, PAIRS)
    batch, fold, place = number // (N + 1) // folds, number // (N + 1) % folds, number % (N + 1)
    i = tl.where(place > fold, fold, N - 1 - fold)
    j = tl.where(place > fold, place - 1, N - 1 - place)
    live = (batch < B) & ((place > fold) | (i != fold))  # an odd N's middle row folds onto itself
    ij, ji = (batch * N + i) * N + j, (batch * N + j) * N + i

    channel = tl.arange(0, C)[None, :]
    z = (normalized(pair, ij, live, C) + normalized(pair, ji, live, C)) / 2
    z = z * tl.load(gain + channel) + tl.load(shift + channel)
    z = dense_relu(dense_relu(z, w1, b1, H), w2, b2, H)
    contact = tl.sigmoid(tl.sum(z * tl.load(w3 + tl.arange(0, H))[None, :], 1) + tl.load(b3))
    tl.store(out + ij, contact, mask=live)
    tl.store(out + ji, contact, mask=live)


def reference(*arrays: np.ndarray) -> np.ndarray:
    pair, gain, shift, w1, b1, w2, b2, w3, b3 = (array.astype(np.float64) for array in arrays)
    z = (pair - pair.mean(-1, keepdims=True)) / np.sqrt(pair.var(-1, keepdims=True) + 1e-5) * gain + shift
    z = (z + z.swapaxes(1, 2)) / 2
    z = np.maximum(np.maximum(z @ w1.T + b1, 0) @ w2.T + b2, 0)
    return 1 / (1 + np.exp(-(z @ w3 + b3)))


def random_inputs(B: int, N: int, C: int, H: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(B, N, N, C)), rng.uniform(0.5, 1.5, C), rng.normal(0, 0.1, C)]
    for shape in [(H, C), (H, H), (H,)]:
        limit = shape[-1] ** -0.5
        arrays += [rng.uniform(-limit, limit, shape), rng.uniform(-limit, limit, shape[:-1] or 1)]
    return [array.astype(np.float32) for array in arrays]


def main(B: int = 4, N: int = 64, C: int = 64, H: int = 32, PAIRS: int = 64) -> None:
    inputs = random_inputs(B, N, C, H)
    gpus = despina.gpus()
    place = despina.to_device if gpus else np.asarray
    *arrays, out = map(place, [*inputs, np.full((B, N, N), np.nan, np.float32)])
    grid = (despina.cdiv(B * ((N + 1) // 2) * (N + 1), PAIRS),)

    def launch() -> None:
        contact_map[grid](*arrays, out, B, N, C, H, PAIRS)

    launch()
    error = np.abs((out.numpy() if gpus else out) - reference(*inputs)).max()
    print(f"contact map, B={B} N={N}, one launch on {gpus[0] if gpus else 'the simulator'}")
    print(f"largest error against float64: {error:.1e}")
    if gpus:
        print(f"time, with a cold L2: {despina.testing.do_bench(launch, return_mode='median') * 1e3:.1f} us")
    if not error <= 3e-7:
        raise SystemExit("the error is above 3e-7")


if __name__ == "__main__":
    main()
