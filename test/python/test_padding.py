"""A reduction over an odd extent feeds its padding a value that changes nothing.

Each case's data lies to one side of zero and one, so that neither would pass for its identity.
"""

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def multiply(a, b):
    return a * b


@despina.jit
def conjoin(a, b):
    return a & b


@despina.jit
def strict_maximum(a, b):
    return tl.maximum(a, b, tl.PropagateNan.ALL)


@despina.jit
def strict_minimum(a, b):
    return tl.minimum(a, b, tl.PropagateNan.ALL)


@despina.jit
def reduce_every_way(x, out, N: tl.constexpr):
    tile = tl.load(x + tl.arange(0, N))
    tl.store(out, tl.min(tile))
    tl.store(out + 1, tl.max(-tile))
    tl.store(out + 2, tl.reduce(tl.where(tile == 3, tile, 1), 0, multiply))
    if tile.dtype.is_floating():
        tl.store(out + 3, tl.sum(tile * -0.0))
        tl.store(out + 4, tl.reduce(tile, 0, strict_minimum))
        tl.store(out + 5, tl.reduce(-tile, 0, strict_maximum))
    else:
        tl.store(out + 3, tl.reduce(tile, 0, conjoin))
        tl.store(out + 4, tl.min(tile.to(tl.uint32)))
        tl.store(out + 5, tl.max(tile.to(tl.uint32)))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("n", [50, 100_003], ids=["in registers", "in pieces"])
def test_identities(device, dtype, n):
    x = np.full(n, 7, dtype)
    x[[1, -1]] = 3
    out = device.put(np.zeros(6, dtype))
    reduce_every_way[(1,)](device.put(x), out, n)
    want = np.array([3, -3, 9, *([-0.0, 3, -3] if dtype is np.float32 else [3, 3, 7])], dtype)
    np.testing.assert_array_equal(device.get(out).view(np.int32), want.view(np.int32))
