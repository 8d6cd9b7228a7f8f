"""LLVM leaves the unused half of a pair undefined, which must not spoil the other half."""

import despina
import despina.language as tl


@despina.jit
def kernel(p1, v8_out):
    v3 = tl.load(p1 + tl.arange(0, 4)[:, None] + tl.arange(0, 4)[None, :])
    v4 = 1.0 + v3
    v8 = v4[2:, 2:3]
    tl.store(v8_out + tl.arange(0, 2)[:, None], v8)


LAUNCH = {"arguments": {"p1": {"dtype": "float16"}, "v8_out": {"dtype": "float16"}}, "num_warps": 1}
