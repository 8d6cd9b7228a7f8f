# RUN: despina-opt %s --kernel chain --signature "*fp32:16, *fp32:16, 1024" --emit scheduled --remarks 2> %t | FileCheck %s
# RUN: FileCheck %s --check-prefix REMARK < %t
# RUN: despina-opt %s --kernel chain --signature "*fp32:16, *fp32:16, 8192" --emit scheduled | FileCheck %s
# RUN: despina-opt %s --kernel chain --signature "*fp32:16, *fp32:16, 1024" --disable fuse --emit scheduled | FileCheck %s --check-prefix OFF
# RUN: despina-opt %s --kernel held --signature "*fp16:16, *fp32:16, *fp32:16" --emit scheduled | FileCheck %s --check-prefix HELD
# RUN: despina-opt %s --kernel looped --signature "*fp32:16, *fp32:16, i32" --emit scheduled | FileCheck %s --check-prefix LOOP
import despina
import despina.language as tl


# CHECK: tile.addptr {{.*}}tile.fused
# CHECK: tile.load
# CHECK-NOT: tile.fused
# CHECK-SAME: tile.ptr
# CHECK: math.exp {{.*}}tile.fused
# CHECK: arith.mulf {{.*}}tile.fused
# REMARK: 2 operations are fused into this one
# OFF-NOT: tile.fused
@despina.jit
def chain(x, out, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, tl.exp(tl.load(x + i)) * 3)


# Past the reduction, a half is cheaper to keep than its float32, but two terms dearer than a sum.
# HELD: arith.extf {{.*}}tile.fused
# HELD: arith.addf %{{[0-9]+}}, %{{[0-9]+}} : tensor
# HELD: tile.reduce
@despina.jit
def held(halves, x, out):
    i = tl.arange(0, 1024)
    wide = tl.load(halves + i).to(tl.float32)
    both = tl.load(x + i) + tl.load(x + 1024 + i)
    top = tl.max(tl.load(x + 2048 + i))
    tl.store(out + i, wide * top - both)


# LOOP: math.exp %{{[0-9]+}} : tensor
# LOOP: scf.for
@despina.jit
def looped(x, out, n):
    i = tl.arange(0, 1024)
    once = tl.exp(tl.load(x + i))
    for row in range(n):
        tl.store(out + row * 1024 + i, once * row)
