# RUN: despina-opt %s --kernel plain --signature "*fp32, 0.3" --passes simplify,scale-maxima | FileCheck %s
# RUN: despina-opt %s --kernel plain --signature "*fp32, -0.3" --passes simplify,scale-maxima | FileCheck %s --check-prefix KEPT
# RUN: despina-opt %s --kernel plain --signature "*fp32, 0.0" --passes simplify,scale-maxima | FileCheck %s --check-prefix KEPT
# RUN: despina-opt %s --kernel plain --signature "*fp32, fp32" --passes simplify,scale-maxima | FileCheck %s --check-prefix KEPT
# RUN: despina-opt %s --kernel scores --signature "*fp32, fp32" --passes simplify,scale-maxima | FileCheck %s --check-prefixes CHECK,REQUIRED
# RUN: despina-opt %s --kernel scores --signature "*fp32, fp32" --no-speculation --passes simplify,scale-maxima | FileCheck %s --check-prefix KEPT
import despina
import despina.language as tl

# REQUIRED-COUNT-2: tile.require
# CHECK: %[[TOP:[0-9]+]] = tile.reduce
# CHECK: arith.mulf %[[TOP]]
# KEPT-NOT: tile.require
# KEPT: tile.reduce
# KEPT-NOT: arith.mulf


@despina.jit
def plain(x, scale):
    tl.store(x, tl.max(tl.load(x + tl.arange(0, 64)) * scale))


@despina.jit
def scores(x, scale):
    i = tl.arange(0, 16)
    a = tl.load(x + i[:, None] * 16 + i[None, :])
    tl.store(x + i, tl.max(tl.dot(a, a) * (scale * 1.44), 1))
