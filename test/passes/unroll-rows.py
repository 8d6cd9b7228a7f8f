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


# Masks count as indices. Two loops share a branch, so that their trips can be interleaved.
# CHECK-LABEL: @masked_pair
# CHECK: scf.if
# CHECK-NOT: scf.
# CHECK: scf.yield
# CHECK-COUNT-2: scf.for
# CHECK-NOT: scf.if
@despina.jit
def masked_pair(p, n):
    at = tl.arange(0, 8)
    x, y = tl.load(p + at), tl.load(p + 8 + at)
    for i in range(min(n, 8)):
        x = tl.where(at == i, tl.sum(x), x)
    for i in range(min(n - 8, 8)):
        y = tl.where(at == i, tl.sum(y), y)
    tl.store(p + at, x + y)


# CHECK-LABEL: @run_time_trips
# CHECK: scf.if
# CHECK-NOT: tile.gather
# CHECK: } else {
# CHECK: scf.for
# CHECK: tile.assert
# CHECK: tile.gather
@despina.jit
def run_time_trips(p, n):
    at = tl.arange(0, 4096).reshape(64, 64)
    x = tl.load(p + at)
    for i in range(1, n):
        x[i] += x[i - 1]
    tl.store(p + at, x)


# Only the row passes through shared memory.
# CHECK-LABEL: @run_time_start
# CHECK-NOT: scf.if
# CHECK: scf.for
# WHY-DAG: is not unrolled: its trips are not known
# WHY-DAG: a 64x64 tile is gathered through 256 bytes of shared memory
@despina.jit
def run_time_start(p, n):
    at = tl.arange(0, 4096).reshape(64, 64)
    x = tl.load(p + at)
    for i in range(n, 64):
        x[i] += x[i - 1]
    tl.store(p + at, x)
