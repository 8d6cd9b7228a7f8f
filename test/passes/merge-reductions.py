# RUN: despina-opt %s --kernel moments --signature "*fp32:16, *fp32:16" --emit scheduled --remarks 2> %t | FileCheck %s
# RUN: FileCheck %s --check-prefix REMARK < %t
# RUN: despina-opt %s --kernel moments --signature "*fp32:16, *fp32:16" --disable merge-reductions --emit scheduled | FileCheck %s --check-prefix APART
# RUN: despina-opt %s --kernel moments --signature "*fp32:16, *fp32:16" --num-warps 1 --emit scheduled | FileCheck %s --check-prefix APART
# RUN: despina-opt %s --kernel variance --signature "*fp32:16, *fp32:16" --emit scheduled | FileCheck %s --check-prefix APART
# RUN: despina-opt %s --kernel two_rows --signature "*fp32:16, *fp32:16" --emit scheduled | FileCheck %s
# RUN: despina-opt %s --kernel two_rows --signature "*fp32:16, *fp32:16" --overlap --emit scheduled | FileCheck %s --check-prefix APART
import despina
import despina.language as tl

# CHECK: %{{[0-9]+}}:2 = tile.reduce
# CHECK-NOT: tile.reduce
# REMARK: shares its pass and its barrier with an earlier reduction
# APART-COUNT-2: tile.reduce


@despina.jit
def moments(x, out):
    v = tl.load(x + tl.arange(0, 1024))
    tl.store(out, tl.sum(v))
    tl.store(out + 1, tl.max(v * v))


@despina.jit
def variance(x, out):
    v = tl.load(x + tl.arange(0, 1024))
    d = v - tl.sum(v) / 1024
    tl.store(out, tl.sum(d * d))


# If the arrays may overlap, the second row may be read only after the first store.
@despina.jit
def two_rows(x, out):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 1024))))
    tl.store(out + 1, tl.sum(tl.load(x + 1024 + tl.arange(0, 1024))))
