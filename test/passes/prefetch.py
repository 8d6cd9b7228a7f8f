# RUN: despina-opt %s --kernel row --signature "*fp32:16, *fp32:16, *fp32:16" --emit ptx --remarks 2> %t > %t.ptx
# RUN: FileCheck %s --check-prefix REMARK < %t
# RUN: FileCheck %s < %t.ptx
# RUN: %ptxas -arch sm_90a %t.ptx -o %t.cubin
# RUN: despina-opt %s --kernel rows --signature "*fp32:16, *fp32:16, i32" --emit ptx | FileCheck %s --check-prefix TRIP
# RUN: despina-opt %s --kernel row --signature "*fp32:16, *fp32:16, *fp32:16" --overlap --emit ptx | FileCheck %s --check-prefix NONE
# RUN: despina-opt %s --kernel row --signature "*fp32, *fp32, *fp32" --emit ptx | FileCheck %s --check-prefix NONE
# RUN: despina-opt %s --kernel row --signature "*fp32:16, *fp32:16, *fp32:16" --disable prefetch --emit ptx | FileCheck %s --check-prefix NONE
# RUN: despina-opt %s --kernel copy --signature "*fp32:16, *fp32:16" --emit ptx | FileCheck %s --check-prefix NONE
import despina
import despina.language as tl

# NONE-NOT: prefetch.global


# The row, but not the weights that every program shares.
# REMARK: also prefetched for the program {{[0-9]+}} later
# CHECK: prefetch.global.L2
# CHECK-NOT: prefetch.global
@despina.jit
def row(x, weights, out):
    i = tl.arange(0, 512)
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * 512 + i) * tl.load(weights + i)))


# TRIP-COUNT-8: @%p{{[0-9]+}} prefetch.global.L2
@despina.jit
def rows(x, out, count):
    for n in range(count):
        tl.store(out + n, tl.sum(tl.load(x + n * 4096 + tl.arange(0, 4096))))


@despina.jit
def copy(x, out):
    i = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(out + i, tl.load(x + i))
