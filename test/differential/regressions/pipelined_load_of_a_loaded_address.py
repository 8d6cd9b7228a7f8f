"""A load that gives another its address must not wait in the ring that the other fills."""

import despina
import despina.language as tl


@despina.jit
def kernel(p8, p10, v4_in, v7_in, v13_out):
    v4 = tl.load(v4_in + tl.arange(0, 1000)[:, None] + tl.arange(0, 32)[None, :])
    v7 = tl.load(v7_in + tl.arange(0, 32)[:, None] + tl.arange(0, 2)[None, :])
    v12 = tl.load(p8 + tl.load(p10 + tl.arange(0, 1000))[:, None] + tl.arange(0, 2)[None, :])
    v13 = tl.dot(v4, v7, v12)
    tl.store(v13_out + tl.arange(0, 1000)[:, None] * 2 + tl.arange(0, 2)[None, :], v13)


LAUNCH = {
    "arguments": {
        "p8": {"dtype": "float32"},
        "p10": {"dtype": "int64", "fill": "index"},
        "v4_in": {"dtype": "float16"},
        "v7_in": {"dtype": "float16"},
        "v13_out": {"dtype": "float32"},
    },
    "num_warps": 2,
}
