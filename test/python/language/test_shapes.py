"""Operations that move elements: reshapes, permutations, slices, joins and gathers."""

import numpy as np
import pytest

import despina
import despina.language as tl


def numbered(shape, dtype="int32"):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


@despina.jit
def reshape_to_each(x, SHAPES: tl.constexpr):
    # The sums keep the reshapes from being folded into the addresses.
    return [tl.cumsum(x, -1).reshape(shape).cumsum(0) for shape in SHAPES]


@pytest.mark.parametrize(
    "shape, others",
    [
        ((16, 32), ((512,), (2, 4, 64), (128, 4))),
        ((6, 35), ((210,), (35, 6), (2, 3, 5, 7))),
        ((3, 32), ((12, 8), (32, 3))),
    ],
)
def test_reshape(check, shape, others, warps):
    x = check.sample(shape, "int32")
    wants = [x.cumsum(-1, "int32").reshape(other).cumsum(0, "int32") for other in others]
    check(reshape_to_each, [x], wants, others, warps=warps)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64"])
@pytest.mark.parametrize("shape, warps", [((4, 16, 32), 4), ((3, 5, 19), 1), ((2, 33, 8), 8)])
def test_permute(check, shape, dtype, warps):
    @despina.jit
    def permuted(x):
        return x.permute(2, 0, 1), tl.permute(x, (1, 0, 2)), tl.trans(x), x[0].T, tl.ravel(x.trans(2, 1, 0))

    x = check.sample(shape, dtype)
    check(
        permuted,
        [x],
        [x.transpose(2, 0, 1), x.swapaxes(0, 1), x.swapaxes(1, 2), x[0].T, x.T.ravel()],
        warps=warps,
    )


@despina.jit
def slices(x):
    return (
        *(x[:, :4], x[:, 1:], x[::2], x[1::2, 1::3], x[::-1], x[:, ::-2], x[-3:, -5:-1]),
        *(x[2], x[:, -1], x[1, 2], x[..., None, 3:5], x[None, 1], x[:100]),
    )


@pytest.mark.parametrize("shape", [(8, 64), (5, 23)])
@pytest.mark.parametrize("dtype", ["float16", "int32"])
def test_slices(check, shape, dtype, warps):
    x = numbered(shape, dtype)
    check(slices, [x], slices.fn(x), warps=warps)


def test_a_slice_of_pointers(device):
    @despina.jit
    def kernel(x, out):
        tl.store(out + tl.arange(0, 5), tl.load((x + tl.arange(0, 10))[::-2]))

    out = device.put(np.zeros(5, "int32"))
    kernel[(1,)](device.put(numbered(10)), out)
    assert device.get(out).tolist() == [9, 7, 5, 3, 1]


@pytest.mark.parametrize("shape", [(1,), (64,), (7,), (8, 32), (3, 21)])
def test_join_split_and_cat(check, shape, warps):
    @despina.jit
    def rearranged(a, b, pairs):
        return tl.join(a, b), *tl.split(pairs), tl.interleave(a, b), tl.cat(a, b), *tl.join(a + 1, b).split()

    a, b, pairs = (
        check.sample(shape, "int32"),
        check.sample(shape, "int32"),
        check.sample((*shape, 2), "float16"),
    )
    joined = np.stack([a, b], -1)
    wants = [
        joined,
        pairs[..., 0],
        pairs[..., 1],
        joined.reshape(*shape[:-1], -1),
        np.concatenate([a, b]),
        a + 1,
        b,
    ]
    check(rearranged, [a, b, pairs], wants, warps=warps)


def test_scalars_and_unit_axes(check):
    @despina.jit
    def units(a, pair):
        return (
            *(
                tl.join(a, 4),
                *tl.split(pair),
                a[None].item(),
                tl.expand_dims(a, 0),
                tl.expand_dims(pair, (0, -1)),
            ),
            *(tl.view(pair, 2, 1), tl.zeros_like(pair), tl.full((3,), a, tl.float32), tl.arange(-2, 1)),
        )

    a, pair = np.int32(9), np.int32([5, 6])
    wants = [np.int32([9, 4]), *pair, a, a[None], pair[None, :, None], pair[:, None], pair * 0]
    check(units, [a, pair], [*wants, np.float32([9, 9, 9]), np.int32([-2, -1, 0])])


@pytest.mark.parametrize("shape", [(2, 16, 32), (3, 5, 11)])
def test_flip(check, shape, warps):
    @despina.jit
    def flipped(x):
        return tl.flip(x), tl.flip(x, 0), x.flip(-2)

    x = numbered(shape, "float32")
    check(flipped, [x], [np.flip(x, -1), np.flip(x, 0), np.flip(x, 1)], warps=warps)


@pytest.mark.parametrize(
    "source, picks, axis, dtype",
    [
        ((32,), (200,), 0, "float32"),
        ((16, 64), (16, 8), 1, "float16"),
        ((7, 10), (13, 10), 0, "int64"),
        ((3, 50), (3, 50), -1, "bool"),
    ],
)
def test_gather(check, source, picks, axis, dtype, warps):
    x, index = check.sample(source, dtype), check.sample(picks, "int64", 0, source[axis] - 1)
    check(tl.gather, [x, index], [np.take_along_axis(x, index, axis)], axis, warps=warps)


def test_swizzle2d(check):
    i, j = np.indices((5, 3), "int32")
    order = [(row, column) for top in (0, 2, 4) for column in range(3) for row in range(top, min(top + 2, 5))]
    check(tl.swizzle2d, [i, j], np.int32(order).T.reshape(2, 5, 3), 5, 3, 2)


def test_squeezing_and_concatenating(check):
    @despina.jit
    def kernel(x, y):
        return tl.squeeze(x, -2), tl.unsqueeze(x, -1), tl.cat(x, y, dim=1), tl.cat(x, x, dim=-1)

    x, y = check.sample((3, 1, 4), "int16"), check.sample((3, 2, 4), "int16")
    check(kernel, [x, y], [x[:, 0], x[..., None], np.concatenate([x, y], 1), np.concatenate([x, x], -1)])
