"""The last of an odd number of programs must not run twice if it stores to an element twice."""

import despina
import despina.language as tl


@despina.jit
def kernel(a, b, c, d, K):
    pid = tl.program_id(0)
    r = tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    tl.store(d + pid * 64 + r, 5.0)
    for k in range(0, K, 64):
        x = tl.load(a + (pid * 64 + r)[:, None] * K + (k + r)[None, :])
        y = tl.load(b + (k + r)[:, None] * 64 + r[None, :])
        acc = tl.dot(x, y, acc)
    tl.store(d + pid * 64 + r, tl.sum(acc, 1))
    tl.store(c + (pid * 64 + r)[:, None] * 64 + r[None, :], acc)


LAUNCH = {
    "arguments": {
        "a": {"dtype": "float16"},
        "b": {"dtype": "float16"},
        "c": {"dtype": "float32"},
        "d": {"dtype": "float32"},
        "K": 128,
    },
    "grid": (5,),
}
