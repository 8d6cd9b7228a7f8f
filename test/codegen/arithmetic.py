# RUN: despina-opt %s --kernel approximate --signature "*fp32:16" --emit ptx > %t.ptx
# RUN: FileCheck %s < %t.ptx
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel paired --signature "*fp16:16, *bf16:16, *fp8e4nv:16" --emit ptx > %t.ptx
# RUN: FileCheck %s --check-prefix PAIRS < %t.ptx
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel paired --signature "*fp16:16, *bf16:16, *fp8e4nv:16" --arch sm_80 --emit ptx > %t.ptx
# RUN: %ptxas -arch sm_80 %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel library --signature "*fp64:16" --emit ptx > %t.ptx
# RUN: FileCheck %s --check-prefix LIBRARY < %t.ptx
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel masked --signature "*fp32:16, i32:16" --emit ptx | FileCheck %s --check-prefix MASK
import despina
import despina.language as tl


# CHECK-DAG: ex2.approx.f32
# CHECK-DAG: ex2.approx.ftz.f32
# CHECK-DAG: sqrt.approx.ftz.f32
# CHECK-DAG: div.full.f32
# CHECK-DAG: fma.rn.f32 {{.*}} 0f3E800000
@despina.jit
def approximate(x):
    at = x + tl.arange(0, 128)
    v = tl.load(at)
    tl.store(at, tl.exp(v) / (1 + tl.exp(-v)) + tl.sqrt(v))
    tl.store(at + 128, v / 4 + v)


# PAIRS-DAG: fma.rn.f16x2
# PAIRS-DAG: cvt.rn.bf16x2.f32
# PAIRS-DAG: cvt.rn.satfinite.e4m3x2.f32
@despina.jit
def paired(halves, brains, bytes):
    i = tl.arange(0, 1024)
    v = tl.load(halves + i)
    tl.store(halves + i, v * v + v)
    tl.store(brains + i, v.to(tl.float32) + 1)
    tl.store(bytes + i, v.to(tl.float32) * 3)


# Only the library's slow path stays a function.
# LIBRARY-NOT: __nv_
# LIBRARY: __internal_trig_reduction_slowpathd
# LIBRARY-NOT: __nv_
@despina.jit
def library(x):
    at = x + tl.arange(0, 128)
    tl.store(at, tl.sin(tl.log(tl.load(at))))


# With `n` a multiple of 16, each thread's four neighbours share a comparison.
# MASK: setp.lt.s32
# MASK-NOT: setp
@despina.jit
def masked(x, n):
    i = tl.arange(0, 512)
    tl.store(x + i, tl.where(i < n, tl.load(x + i), 1.0))
