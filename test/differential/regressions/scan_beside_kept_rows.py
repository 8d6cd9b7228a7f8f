"""Rows kept in shared memory left no room for the exchange of a scan over their pieces."""

import despina
import despina.language as tl


@despina.jit
def compose(scale, shift, next_scale, next_shift):
    return (scale * next_scale, shift * next_scale + next_shift)


@despina.jit
def kernel(v3_in, v17_out):
    v3 = tl.load(v3_in + tl.arange(0, 64)[:, None] + tl.arange(0, 384)[None, :])
    c4 = v3
    c5 = v3
    v8, v9 = tl.associative_scan((c5, c4), 0, compose)
    c11 = v8
    v15, v16 = tl.associative_scan((c11, v9), 0, compose)
    v17 = v15
    tl.store(v17_out + tl.arange(0, 64)[:, None] * 384 + tl.arange(0, 384)[None, :], v17)


LAUNCH = {
    "arguments": {"v3_in": {"dtype": "int32"}, "v17_out": {"dtype": "int32"}},
    "num_warps": 2,
    "crowding": "ordinary",
}
