# RUN: despina-opt %s --signature "*bf16:16, *bf16:16, i32, 0" --passes simplify,align-rows,simplify,analyze-accesses | FileCheck %s
# RUN: despina-opt %s --signature "*bf16:16, *bf16:16, i32, 1" --passes simplify,align-rows | FileCheck %s --check-prefix STAYS
# RUN: despina-opt %s --signature "*bf16:16, *bf16:16, i32:16, 0" --passes simplify,align-rows | FileCheck %s --check-prefix STAYS
# RUN: despina-opt %s --signature "*bf16:16, *bf16:16, i32, 0" --no-speculation --passes simplify,align-rows | FileCheck %s --check-prefix STAYS
import despina
import despina.language as tl


# CHECK: tile.require
# CHECK: tile.load {{.*}} run = 8
# CHECK: tile.store {{.*}} {run = 8
# STAYS-NOT: tile.hint
@despina.jit
def kernel(x, out, n, IN_ORDER: tl.constexpr):
    c = tl.arange(0, 4096)
    at = tl.program_id(0) * n + c
    row = tl.load(x + at, mask=c < n)
    tl.store(out + at, tl.cumsum(row, 0) if IN_ORDER else row - tl.max(row, 0), mask=c < n)
