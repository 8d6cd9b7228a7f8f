# RUN: despina-opt %s --kernel copy --signature "*fp32:16, *fp32:16, i32:16" --emit ptx > %t.ptx
# RUN: FileCheck %s --check-prefix EVEN < %t.ptx
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel copy --signature "*fp16:16, *fp16:16, i32" --emit ptx --remarks 2> %t.remarks > %t.ptx
# RUN: FileCheck %s --check-prefix ODD < %t.ptx
# RUN: FileCheck %s --check-prefix REMARK < %t.remarks
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel twice --signature "*fp32:16, *fp32:16" --emit ptx | FileCheck %s --check-prefix APART
# RUN: despina-opt %s --kernel twice --signature "*fp32:16, *fp32:16" --overlap --emit ptx | FileCheck %s --check-prefix OVERLAP
# RUN: despina-opt %s --kernel hinted --signature "*i64:16, *i64:16" --emit ptx > %t.ptx
# RUN: FileCheck %s --check-prefix HINTS < %t.ptx
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel accumulate --signature "*fp32:16, *bf16:16" --emit ptx > %t.ptx
# RUN: FileCheck %s --check-prefix HOPPER < %t.ptx
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel accumulate --signature "*fp32:16, *bf16:16" --arch sm_80 --emit ptx > %t.ptx
# RUN: FileCheck %s --check-prefix AMPERE < %t.ptx
# RUN: %ptxas -arch sm_80 %t.ptx -o %t.cubin
import despina
import despina.language as tl


# One base serves both of a thread's vectors, and nothing branches.
# EVEN: .reqntid 128
# EVEN-NOT: bra
# EVEN: ld.global.v4.b32 {{.*}}, {{\[}}[[BASE:%rd[0-9]+]]+0]
# EVEN: ld.global.v4.b32 {{.*}}, {{\[}}[[BASE]]+2048]
# EVEN-COUNT-2: st.global.v4.b32
# EVEN: .file 1 "{{.*}}global-memory.py"

# A mask that may end anywhere costs full width only in the warp where it does.
# ODD: vote.sync.any
# ODD-DAG: ld.global.u16
# ODD-DAG: ld.global.v4.b32
# REMARK: loads 16 bytes at a time, but less in a warp where the mask or the tile ends
@despina.jit
def copy(x, out, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i, i < n), i < n)


# Only a load that has a store to pass is free to move.
# APART: ld.global.v4.b32
# APART: ld.global.nc.v4.b32
# OVERLAP-COUNT-2: ld.global.v4.b32
@despina.jit
def twice(x, out):
    for half in tl.static_range(2):
        i = half * 512 + tl.arange(0, 512)
        tl.store(out + i, tl.load(x + i))


# HINTS: ld.global.cg.v2.b64
# HINTS: ld.global.L1::evict_last.v2.b64
# HINTS: ld.volatile.global.b64
# HINTS: st.global.cs.v2.b64
@despina.jit
def hinted(x, out):
    i = tl.arange(0, 256)
    a = tl.load(x + i, cache_modifier=".cg")
    b = tl.load(x + 256 + i, eviction_policy="evict_last")
    tl.store(out + i, a + b + tl.load(x, volatile=True), cache_modifier=".cs")


# HOPPER: fence.acq_rel.gpu
# HOPPER-COUNT-2: red.relaxed.gpu.global.add.v4.f32
# HOPPER-NOT: fence
# HOPPER: red.relaxed.gpu.global.add.noftz.v4.bf16x2
# AMPERE-COUNT-8: red.relaxed.gpu.global.add.f32
# AMPERE: atom.relaxed.gpu.global.cas.b16
@despina.jit
def accumulate(singles, halves):
    i = tl.arange(0, 1024)
    tl.atomic_add(singles + i, 1.0)
    tl.atomic_add(halves + i, 1.0, sem="relaxed")
