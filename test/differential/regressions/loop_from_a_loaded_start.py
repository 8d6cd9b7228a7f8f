"""The known bits of a counter are asked for while its loop is half built."""

import despina
import despina.language as tl


@despina.jit
def kernel(M, N, K, p4, n5, n6, p8, n9, p16, n17, n18, t1_in):
    m, n = (tl.program_id(0), tl.program_id(1))
    t1 = tl.load(t1_in)
    t2 = tl.program_id(2) * t1
    t3 = min(t2 + t1, K)
    t7 = p4 + ((m * 64 + tl.arange(0, 64))[:, None] * n5 + (t2 + tl.arange(0, 16))[None, :] * n6)
    t10 = p8 + ((t2 + tl.arange(0, 16))[:, None] * n9 + (n * 64 + tl.arange(0, 64))[None, :] * 1)
    acc11 = tl.zeros((64, 64), tl.int32)
    for k12 in range(t2, t3, 16):
        t13 = tl.load(t7, mask=(m * 64 + tl.arange(0, 64))[:, None] < M, other=0.0)
        t14 = tl.load(t10, mask=(n * 64 + tl.arange(0, 64))[None, :] < N, other=0.0)
        acc11 = tl.dot(t13, t14, acc11)
        t10 += 16 * n9
    t15 = acc11
    tl.atomic_add(
        p16 + (m * 64 + tl.arange(0, 64))[:, None] * n17 + (n * 64 + tl.arange(0, 64))[None, :] * n18,
        t15,
        mask=((m * 64 + tl.arange(0, 64))[:, None] < M) & ((n * 64 + tl.arange(0, 64))[None, :] < N),
    )


LAUNCH = {
    "arguments": {
        "M": 56,
        "N": 8,
        "K": 80,
        "p4": {"dtype": "int8", "fill": "small", "start": 0},
        "n5": 80,
        "n6": 1,
        "p8": {"dtype": "int8", "fill": "small", "start": 0},
        "n9": 32,
        "p16": {"dtype": "int32", "fill": "tally", "start": 0},
        "n17": 8,
        "n18": 1,
        "t1_in": {"dtype": "int32"},
    },
    "num_warps": 8,
}
