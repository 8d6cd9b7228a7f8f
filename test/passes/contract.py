# RUN: despina-opt %s --signature "*fp32" --passes simplify,contract | FileCheck %s
import despina
import despina.language as tl


@despina.jit
def products(p):
    at = tl.arange(0, 64)
    x, y = tl.load(p + at), tl.load(p + 64 + at)

    # CHECK-COUNT-2: math.fma
    absorbed = x * y
    tl.store(p + at, (absorbed + x) / (y - absorbed))

    # CHECK: %[[KEPT:.*]] = arith.mulf %{{[0-9]+}}, %{{[0-9]+}} :
    # CHECK: arith.subf %[[KEPT]]
    kept = x * x
    tl.store(p + at, kept - tl.max(kept))

    # CHECK: arith.mulf {{.*}} fastmath<contract>
    tl.store(p, tl.sum(y * y))

    # The second sum goes on from the first, before that has had its zeros added.
    # CHECK: math.fma
    # CHECK-NEXT: %[[FIRST:.*]] = arith.select
    # CHECK: math.fma {{.*}}, %[[FIRST]]
    row = tl.arange(0, 4)[:, None]
    total = tl.load(p + 128 + row * 64 + at)
    total += tl.where(row > 0, (row + y) * x, 0)
    rows = tl.load(p + 512 + row * 64 + at)
    tl.store(p + row * 64 + at, total + tl.where(row > 1, rows * y, 0))
