# RUN: despina-opt %s --kernel squares --signature "*fp32:16" --emit ptx > %t.ptx
# RUN: FileCheck %s < %t.ptx
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel largest --signature "*fp32:16" --num-warps 1 --emit ptx > %t.ptx
# RUN: FileCheck %s --check-prefix REDUX --implicit-check-not shfl --implicit-check-not st.shared < %t.ptx
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel scanned --signature "*i32:16, *i32:16" --emit ptx > %t.ptx
# RUN: FileCheck %s --check-prefix SCAN < %t.ptx
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel moments --signature "*fp32:16" --emit ptx | FileCheck %s --check-prefix SIBLINGS
import despina
import despina.language as tl


# Were a lane to fuse its own square with the first sum, two lanes would round differently.
# CHECK-NOT: fma
# CHECK-COUNT-5: shfl.sync.bfly
# CHECK-NOT: fma
# CHECK: bar.sync
# CHECK-NEXT: ld.shared.v4
# CHECK-NOT: {{bar.sync|shfl}}
@despina.jit
def squares(x):
    v = tl.load(x + tl.arange(0, 128))
    tl.store(x + tl.arange(0, 128), tl.sum(v * v))


# Three sums share one store, a lane for each, and one barrier.
# SIBLINGS: st.shared.b32
# SIBLINGS-NOT: st.shared
# SIBLINGS: bar.sync
# SIBLINGS-NOT: {{bar.sync|st.shared}}
@despina.jit
def moments(x):
    v = tl.load(x + tl.arange(0, 512))
    tl.store(x + tl.arange(0, 512), v * tl.sum(v) * tl.sum(v * v) * tl.sum(v * v * v))


# REDUX: redux.sync.max.s32
@despina.jit
def largest(x):
    tl.store(x + 128, tl.max(tl.load(x + tl.arange(0, 128))))


# SCAN-COUNT-5: shfl.sync.bfly
# SCAN: bar.sync
# SCAN-NOT: {{bar.sync|shfl}}
@despina.jit
def scanned(x, out):
    tl.store(out + tl.arange(0, 512), tl.cumsum(tl.load(x + tl.arange(0, 512))))
