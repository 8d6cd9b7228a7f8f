"""A scan whose exchange between warps would overflow shared memory is done in pieces."""

import despina
import despina.language as tl


@despina.jit
def span(low, high, other_low, other_high):
    return (tl.minimum(low, other_low), tl.maximum(high, other_high))


@despina.jit
def kernel(p24, c6_in):
    c6 = tl.load(c6_in + tl.arange(0, 64)[:, None] * 512 + tl.arange(0, 512)[None, :])
    v22, v23 = tl.associative_scan((c6, c6), 0, span)
    tl.store(p24 + (tl.arange(0, 64)[:, None] * 512 + tl.arange(0, 512)[None, :]), v22)


LAUNCH = {"arguments": {"p24": {"dtype": "int32"}, "c6_in": {"dtype": "int32"}}, "num_warps": 2}
