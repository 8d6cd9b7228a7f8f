# RUN: despina-opt %s --kernel grouped --signature "*fp32:16, i32:16, i32:16" --passes simplify,bound-divisions,simplify,analyze-accesses | FileCheck %s
# RUN: despina-opt %s --kernel grouped --signature "*fp32:16, i32:16, i32:16" --no-speculation --passes simplify,bound-divisions,simplify,analyze-accesses | FileCheck %s --check-prefix SIGNED
# RUN: despina-opt %s --kernel loaded --signature "*i32, i32" --passes simplify,bound-divisions,divide-by-invariants | FileCheck %s --check-prefix LOADED
# RUN: despina-opt %s --kernel ids --signature "*i32" --flat-grid --passes flatten-grid,divide-by-invariants | FileCheck %s --check-prefix FLAT
import despina
import despina.language as tl


# CHECK: tile.require
# CHECK: arith.remui {{.*}} {tile.non_negative}
# CHECK: tile.store {{.*}} run = 4
# SIGNED-NOT: tile.require
# SIGNED: tile.store {{.*}} {mask_run = 64 : i32}
@despina.jit
def grouped(out, M, N):
    per_group = 8 * tl.cdiv(N, 64)
    height = tl.minimum(tl.cdiv(M, 64) - tl.program_id(0) // per_group * 8, 8)
    column = tl.program_id(0) % per_group // height
    tl.store(out + (column * 64 + tl.arange(0, 64)) % N, 1.0)


# LOADED-NOT: tile.require
# LOADED: %[[Q:.*]] = tile.invariant_div %{{.*}}, %arg1 : tensor<64xi32>
# LOADED: arith.muli %[[Q]]
# LOADED: arith.divsi
# LOADED: arith.divsi
@despina.jit
def loaded(x, n):
    at = x + tl.arange(0, 64)
    value = tl.load(at)
    tl.store(at, value % n + value // 7 + n // value)


# FLAT: tile.grid_mode = "flat"
# FLAT: tile.block_id
# FLAT: tile.invariant_div {{.*}} {non_negative}
# FLAT-NOT: tile.program_id
@despina.jit
def ids(out):
    tl.store(out + tl.program_id(1), tl.program_id(2))
