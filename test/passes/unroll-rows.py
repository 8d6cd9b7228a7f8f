# RUN: despina-opt %s --each-kernel --signature "*fp32:16, i32" --passes simplify,unroll,simplify | FileCheck %s
# RUN: despina-opt %s --signature "*fp32:16, i32" --emit scheduled --remarks 2>&1 | FileCheck %s --check-prefix WHY
import despina
import despina.language as tl


# Each index becomes a constant, and none needs a check.
# CHECK-LABEL: @constant_trips
# CHECK-NOT: {{scf.for|tile.gather|tile.assert}}
# CHECK: tile.slice {{.*}} axis 0 from 0
# CHECK: tile.slice {{.*}} axis 0 from 2
# CHECK-NOT: {{scf.for|tile.gather|tile.assert}}
# CHECK: return
@despina.jit
def constant_trips(p, n):
    at = tl.arange(0, 256).reshape(4, 64)
    x = tl.load(p + at)
    for i in range(1, 4):
        x[i] += x[i - 1]
    tl.store(p + at, x)


# Only the row passes through shared memory.
# CHECK-LABEL: @run_time_trips
# CHECK: scf.for
# CHECK: tile.assert
# CHECK: tile.gather
# WHY-DAG: is not unrolled: its trips are not constant
# WHY-DAG: a 64x64 tile is gathered through 256 bytes of shared memory
@despina.jit
def run_time_trips(p, n):
    at = tl.arange(0, 4096).reshape(64, 64)
    x = tl.load(p + at)
    for i in range(1, n):
        x[i] += x[i - 1]
    tl.store(p + at, x)
