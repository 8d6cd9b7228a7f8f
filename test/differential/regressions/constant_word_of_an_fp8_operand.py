"""On an H100, ptxas miscompiles sm_89's fp8 product if a word of an operand is a constant."""

import despina
import despina.language as tl


@despina.jit
def kernel(n15, p70, p73, p75, v9_in, t10_in, v34_in):
    v9 = tl.load(v9_in + tl.arange(0, 36)[None, :])
    t10 = tl.load(t10_in + tl.arange(0, 36)[:, None])
    v11 = tl.dot(v9.to(tl.float8e5), t10.to(tl.float8e5))
    c12 = v11
    for i14 in tl.range(0, n15, 1):
        v20 = v11
        c12 = c12 - v20
    v34 = tl.load(v34_in)
    c35 = v34
    c36 = v34
    tl.store(p70 + tl.arange(0, 2)[:, None], c12)
    tl.store(p73, c35)
    tl.store(p75, c36)


LAUNCH = {
    "arguments": {
        "n15": 2,
        "p70": {"dtype": "float32"},
        "p73": {"dtype": "float32"},
        "p75": {"dtype": "float32"},
        "v9_in": {"dtype": "float32"},
        "t10_in": {"dtype": "bfloat16"},
        "v34_in": {"dtype": "float32"},
    },
    "num_warps": 8,
    "arch": "sm_89",
}
