# DEFINE: %{row} = despina-opt %s --kernel row --emit ptx
# RUN: %{row} --signature "*fp32:16, *fp32:16, *fp32:16" --remarks 2> %t > %t.ptx
# RUN: FileCheck %s --check-prefix REMARK < %t
# RUN: FileCheck %s < %t.ptx
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: %{row} --signature "*fp16, *fp16, *fp16" | FileCheck %s
# RUN: %{row} --signature "*fp32:16, *fp32:16, *fp32:16" --disable prefetch | FileCheck %s --check-prefix NONE
# RUN: %{row} --signature "*fp32:16, *fp32:16, *fp32:16" --arch sm_80 | FileCheck %s --check-prefix NONE
# RUN: despina-opt %s --kernel copy --signature "*fp32:16, *fp32:16" --emit ptx | FileCheck %s --check-prefix NONE
# RUN: despina-opt %s --kernel total --signature "*fp32:16, *fp32:16" --emit ptx | FileCheck %s --check-prefix NONE
# DEFINE: %{pieces} = despina-opt %s --kernel pieces --emit scheduled --remarks
# RUN: %{pieces} --signature "*fp32:16, i32, 1" --crowding sparse 2>&1 | FileCheck %s --check-prefix SPARSE
# RUN: %{pieces} --signature "*fp16, i32, 1" 2>&1 | FileCheck %s --check-prefix NARROW
# RUN: %{pieces} --signature "*fp32:16, i32, 1" 2>&1 | FileCheck %s --check-prefix NONE
# RUN: %{pieces} --signature "*fp32:16, i32, 0" --crowding sparse 2>&1 | FileCheck %s --check-prefix NONE
import despina
import despina.language as tl

# NONE-NOT: {{prefetch\.global|tile\.prefetch}}


# One request for each line of the row, and none for the weights that every program shares.
# REMARK: also prefetched for the block {{[0-9]+}} later
# CHECK: prefetch.global.L2
# CHECK-NOT: prefetch.global
@despina.jit
def row(x, weights, out):
    i = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    values = tl.load(x + i) * tl.load(weights + tl.arange(0, 4096))
    tl.store(out + i, values / tl.sum(values))


@despina.jit
def copy(x, out):
    i = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + i, tl.load(x + i))


# It is over as soon as its threads have met.
@despina.jit
def total(x, out):
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * 512 + tl.arange(0, 512))))


# No ring can take a load of an array that is written.
# SPARSE: also prefetched 4 trips ahead
# NARROW: also prefetched 1 trip ahead
@despina.jit
def pieces(x, count, APART: tl.constexpr):
    for n in range(count):
        at = x + n * 512 + tl.arange(0, 512)
        if APART:
            at += tl.program_id(0) * count * 512
        tl.store(at, tl.load(at) + 1)
