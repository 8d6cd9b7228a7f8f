# DEFINE: %{run} = despina-opt %s --arch sm_80 --emit scheduled
# DEFINE: %{product} = %{run} --kernel product --signature "*fp16:16, *fp16:16, *fp32:16, i32"
# RUN: %{product} --disable overlap-fetches | FileCheck %s --check-prefix RING --implicit-check-not tile.load
# RUN: %{product} | FileCheck %s --check-prefix OVERLAP
# RUN: %{product} --num-stages 1 | FileCheck %s --check-prefix NONE
# RUN: %{product} --disable pipeline-loads | FileCheck %s --check-prefix NONE
# RUN: %{product} --num-stages 40 --remarks 2>&1 | FileCheck %s --check-prefix LOWERED
# RUN: %{run} --kernel rows --signature "*fp32:16, *fp32:16, i32, 256" | FileCheck %s --check-prefix REGISTERS
# RUN: %{run} --kernel rows --signature "*fp32:16, *fp32:16, i32, 4096" | FileCheck %s --check-prefix PRIVATE
# RUN: %{run} --kernel one_step --signature "*fp16:16, *fp32:16, i32" | FileCheck %s --check-prefix STEP
# RUN: %{run} --kernel held_back --signature "*i32:16, *i32:16, i32" --remarks 2>&1 | FileCheck %s --check-prefix WHY
# DEFINE: %{sweep} = %{run} --kernel sweep --signature "*fp16:16, *fp32:16, i32, 1024"
# RUN: %{sweep} --crowding sparse | FileCheck %s --check-prefix DEEP
# RUN: %{sweep} | FileCheck %s --check-prefix NONE
# RUN: %{sweep} --crowding sparse --disable deepen-pipelines | FileCheck %s --check-prefix NONE
# RUN: %{sweep} --crowding sparse --num-stages 1 | FileCheck %s --check-prefix NONE
# RUN: %{run} --kernel sweep --signature "*fp16:16, *fp32:16, 2, 1024" --crowding sparse | FileCheck %s --check-prefix NONE
# RUN: %{run} --kernel sweep --signature "*fp16:16, *fp32:16, i32, 128" --crowding sparse --remarks 2>&1 | FileCheck %s --check-prefix WIDENED

import despina
import despina.language as tl


# Two trips are on their way before the loop, whose only barrier is the one inside `await`.
# RING: tile.ring
# RING-COUNT-2: tile.commit
# RING: scf.for
# RING-NOT: tile.barrier
# RING: tile.await {{.*}} {pending = 1
# RING-NOT: tile.barrier
# RING-COUNT-2: tile.copy_async
# RING: tile.dot
# RING-NEXT: tile.release
# RING: tile.await

# OVERLAP: tile.await
# OVERLAP: scf.for
# OVERLAP: tile.slice {{.*}} from 16
# OVERLAP: tile.dot
# OVERLAP-NEXT: tile.release
# OVERLAP-NEXT: tile.await
# OVERLAP: tile.slice {{.*}} from 0
# OVERLAP: tile.dot

# NONE-NOT: tile.ring
# LOWERED: pipelined with 16-byte cp.async in 20 stages, as shared memory has no room for more
@despina.jit
def product(a, b, out, trips):
    i, k = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for trip in range(trips):
        lhs = tl.load(a + trip * 2048 + i[:, None] * 32 + k[None, :])
        rhs = tl.load(b + trip * 2048 + k[:, None] * 64 + i[None, :])
        total = tl.dot(lhs, rhs, total)
    tl.store(out + i[:, None] * 64 + i[None, :], total)


# The first trip's load goes ahead of the invariant's.
# REGISTERS: %[[FIRST:.*]] = tile.load {{.*}} if
# REGISTERS: tile.load
# REGISTERS: scf.for {{.*}} = %[[FIRST]])
# REGISTERS: %[[NEXT:.*]] = tile.load {{.*}} if
# REGISTERS: scf.yield %[[NEXT]]

# PRIVATE: tile.ring {per_thread
# PRIVATE-NOT: tile.barrier
# PRIVATE: tile.await
# PRIVATE-NEXT: tile.fetch
# PRIVATE-NEXT: tile.release
# PRIVATE-NOT: tile.barrier
@despina.jit
def rows(x, out, count, WIDTH: tl.constexpr):
    i = tl.arange(0, WIDTH)
    gain = tl.exp(tl.load(x + i))
    for row in tl.range(1, count, num_stages=2):
        tl.store(out + row * WIDTH + i, gain * tl.load(x + row * WIDTH + i))


# A product of one step along K has nothing to overlap.
# STEP: tile.ring
# STEP-NOT: tile.slice
@despina.jit
def one_step(x, out, trips):
    i, k = tl.arange(0, 64), tl.arange(0, 16)
    total = tl.zeros((64, 64), tl.float32)
    for trip in range(trips):
        at = x + trip * 2048 + i[:, None] * 16 + k[None, :]
        total = tl.dot(tl.load(at), tl.load(at + 1024).T, total)
    tl.store(out + i[:, None] * 64 + i[None, :], total)


# WHY: not pipelined: it is inside a branch
# WHY: not pipelined: its address or mask depends on what earlier trips computed
# WHY: not pipelined: the launch may write its array
@despina.jit
def held_back(links, out, steps):
    at = tl.arange(0, 128)
    for step in range(steps):
        at = tl.load(links + at)
        here = out + step * 128 + tl.arange(0, 128)
        tl.store(here, tl.load(here) + at)
        if step % 3 == 0:
            tl.store(here, tl.load(links + step * 128 + tl.arange(0, 128)))


# Eight trips of 2 KB are in flight, but a short run of the loop takes a plain copy of it.
# DEEP: scf.if
# DEEP: tile.ring {per_thread{{.*}} : !ring
# DEEP-COUNT-8: tile.commit
# DEEP: scf.for
# DEEP: } else {
# DEEP: scf.for
# DEEP: tile.load
# A thread holds one half, which is too little for cp.async, so sixteen threads copy for all.
# WIDENED: pipelined with 16-byte cp.async in 16 stages, as the launch has few programs
@despina.jit
def sweep(x, out, trips, WIDTH: tl.constexpr):
    i = tl.arange(0, WIDTH)
    total = tl.zeros((WIDTH,), tl.float32)
    for trip in range(trips):
        total += tl.load(x + trip * WIDTH + i)
    tl.store(out + i, total)
