"""Offsets that pieces read back from scratch memory make no promise of alignment."""

import despina
import despina.language as tl


@despina.jit
def kernel(p1, p10, n11):
    pid = tl.program_id(0)
    v3 = tl.load(p1 + pid + tl.reshape(tl.arange(0, 40000), (2, 20000)))
    v4 = v3
    v6 = tl.min(v4, 1)
    tl.store(p10 + pid * n11 + tl.arange(0, 2), v6)


LAUNCH = {"arguments": {"p1": {"dtype": "float16"}, "p10": {"dtype": "float32"}, "n11": 2}, "grid": (2,)}
