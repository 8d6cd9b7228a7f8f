# Python's control flow becomes structured operations, in the plainest form that holds it.
# RUN: despina-opt %s --each-kernel --signature "*i32, i32" | FileCheck %s

import despina
import despina.language as tl


# CHECK-LABEL: @early_return
# CHECK: scf.if %{{.*}} {
# CHECK-NEXT: } else {
# CHECK-NEXT: tile.store
# CHECK-NEXT: }
# CHECK-NEXT: return
@despina.jit
def early_return(p, n):
    if tl.program_id(0) >= n:
        return
    tl.store(p, n)


# A branch that is dead at compile time may hold any Python, and names that do not exist.
# CHECK-LABEL: @dead_branch
# CHECK-NEXT: tile.store
# CHECK-NEXT: return
@despina.jit
def dead_branch(p, n):
    if p.dtype.element_ty.is_floating():
        with open("nowhere") as file:
            tl.no_such_function({key: lambda x: x for key in file}, **n)
    tl.store(p, n)


# Only what changes is carried.
# CHECK-LABEL: @carried
# CHECK: scf.for %{{.*}} = %c0_i32{{.*}} to %arg1 step %c4_i32 iter_args(%{{[a-z0-9]+}} = %{{[a-z0-9_]+}}) -> (i32)
# CHECK: } {tile.num_stages = 2 : i32, tile.unroll = 8 : i32}
@despina.jit
def carried(p, n):
    total = 0
    fixed = n
    for i in tl.range(0, n, 4, num_stages=2, loop_unroll_factor=8):
        if p.dtype.element_ty.is_floating():
            fixed += 1
        total += fixed * i
    tl.store(p, total)


# CHECK-LABEL: @over_the_grid
# CHECK: %[[STEP:.*]] = arith.muli
# CHECK-NEXT: scf.for %{{.*}} to %arg1 step %[[STEP]]
@despina.jit
def over_the_grid(p, n):
    for i in range(tl.program_id(0), n, tl.num_programs(0) * 8):
        tl.store(p + i, i)


# CHECK-LABEL: @step_of_unknown_sign
# CHECK: tile.assert {{.*}} "the step of this range is zero" {always}
# CHECK: arith.divui
# CHECK: scf.for %[[COUNTER:.*]] = %[[FIRST:.*]] to {{.*}} step %c1_i32
# CHECK-NEXT: %[[TRIP:.*]] = arith.subi %[[COUNTER]], %[[FIRST]]
# CHECK-NEXT: arith.muli %[[TRIP]]
@despina.jit
def step_of_unknown_sign(p, n):
    for i in range(9, 0, n + 1):
        tl.store(p + i, i)


# CHECK-LABEL: @step_is_an_argument
# CHECK: tile.require
# CHECK: scf.for {{.*}} step %arg1
@despina.jit
def step_is_an_argument(p, n):
    for i in range(0, 9, n):
        tl.store(p + i, i)


# CHECK-LABEL: @with_continue
# CHECK: scf.for
# CHECK: scf.if
# CHECK-NEXT: } else {
@despina.jit
def with_continue(p, n):
    for i in range(n):
        if i == 3:
            continue
        tl.store(p + i, i)


# The test of a loop does not run after a break.
# CHECK-LABEL: @with_break
# CHECK: scf.while ({{.*}}, %[[STOPPED:.*]] = %false
# CHECK: scf.if %[[STOPPED]]
# CHECK: } else {
# CHECK: tile.load
# CHECK: scf.condition
@despina.jit
def with_break(p, n):
    while tl.load(p) != 0:
        p += 1
        if tl.load(p) == n:
            break
    tl.store(p, n)


# Unrolled trips that may break follow each other; they do not nest.
# CHECK-LABEL: @unrolled
# CHECK-COUNT-3: {{^      }}tile.store
@despina.jit
def unrolled(p, n):
    for i in tl.static_range(4):
        tl.store(p + i, n)
        if n == i:
            break
