"""The next trip's lhs must not be computed into the registers that a running product reads."""

import despina
import despina.language as tl


@despina.jit
def kernel(p6, n9, t5_in, t20_out, t19_in):
    t5 = tl.load(t5_in + tl.arange(0, 64)[:, None] + tl.arange(0, 8)[None, :])
    t8 = p6
    acc = tl.zeros((64, 8), tl.float32)
    for k17 in range(8):
        t18 = tl.load(t8 + (k17 + tl.arange(0, 8))[:, None] * n9 + tl.arange(0, 8)[None, :])
        t19 = tl.load(t19_in + tl.arange(0, 8)[:, None] + tl.arange(0, 8)[None, :])
        s = tl.dot(t5, tl.trans(t18), input_precision="tf32") * 0.5
        acc += tl.dot(s, t19, input_precision="tf32")
    t20 = acc
    tl.store(t20_out + tl.arange(0, 64)[:, None] * 8 + tl.arange(0, 8)[None, :], t20)


LAUNCH = {
    "arguments": {
        "p6": {"dtype": "float32"},
        "n9": 4,
        "t5_in": {"dtype": "float32"},
        "t20_out": {"dtype": "float32"},
        "t19_in": {"dtype": "float32"},
    },
    "num_warps": 8,
}
