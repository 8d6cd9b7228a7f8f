"""A cluster's repeated last program stored one window many times by TMA, racing with its twin."""

import despina
import despina.language as tl


@despina.jit
def kernel(M, N, K, p1, n2, n3, p5, n6, n7, p13, p16, n17, n18, p20):
    pid = tl.program_id(0)
    tiles_m, tiles_n = tl.cdiv(M, 128), tl.cdiv(N, 128)
    top = pid // (2 * tiles_n) * 2
    height = min(tiles_m - top, 2)
    m, n = top + pid % (2 * tiles_n) % height, pid % (2 * tiles_n) // height
    t4 = p1 + ((m * 128 + tl.arange(0, 128))[:, None] * n3 + (0 + tl.arange(0, 32))[None, :] * n2)
    t8 = p5 + ((0 + tl.arange(0, 32))[:, None] * n6 + (n * 128 + tl.arange(0, 128))[None, :] * n7)
    acc9 = tl.zeros((128, 128), tl.float32)
    for k10 in range(tl.cdiv(K - 0, 32)):
        t11 = tl.load(
            t4,
            mask=((m * 128 + tl.arange(0, 128))[:, None] < M) & ((k10 * 32 + tl.arange(0, 32))[None, :] < K),
            other=0.0,
        )
        t12 = tl.load(
            t8,
            mask=((k10 * 32 + tl.arange(0, 32))[:, None] < K) & (tl.arange(0, 128)[None, :] < N - n * 128),
            other=0.0,
        )
        tl.store(p13 + pid * 16384 + (tl.reshape(tl.arange(0, 16384), (128, 128))), acc9)
        acc9 = tl.dot(t11, t12, acc9)
        t8 += 64 * n6
        t4 += 32 * n2
    t14 = acc9
    t15 = tl.maximum(t14, 0)
    t21 = N - tl.load(p20) // 8 * 8
    tl.store(
        p16 + ((m * 128 + tl.arange(0, 128))[:, None] * n18 + (n * 128 + tl.arange(0, 128))[None, :] * n17),
        t15,
        mask=((m * 128 + tl.arange(0, 128))[:, None] < M) & (tl.arange(0, 128)[None, :] < t21 - n * 128),
    )


LAUNCH = {
    "arguments": {
        "M": 607,
        "N": 72,
        "K": 104,
        "p1": {"dtype": "bfloat16", "fill": "any", "start": 0},
        "n2": 624,
        "n3": 1,
        "p5": {"dtype": "bfloat16", "fill": "any", "start": 0},
        "n6": 88,
        "n7": 1,
        "p13": {"dtype": "float32", "fill": "small", "start": 8},
        "p16": {"dtype": "float32", "fill": "small", "start": 0},
        "n17": 608,
        "n18": 1,
        "p20": {"dtype": "int32", "fill": "index"},
    },
    "grid": (5,),
    "num_stages": 2,
    "disabled": ("park-operands",),
}
