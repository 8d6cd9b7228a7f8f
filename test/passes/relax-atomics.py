# RUN: despina-opt %s --kernel totals --signature "*i32, *i32, i32" --passes relax-atomics | FileCheck %s
# RUN: despina-opt %s --kernel waits --signature "*i32, *i32" --passes relax-atomics | FileCheck %s --check-prefix WAITS
# RUN: despina-opt %s --kernel waits --signature "*i32, *i32" --emit ptx | FileCheck %s --check-prefix PTX
# RUN: despina-opt %s --kernel locks --signature "*i32, *i32" --passes relax-atomics | FileCheck %s --check-prefix LOCKS
import despina
import despina.language as tl


# CHECK: tile.atomic add release
@despina.jit
def totals(x, total, n):
    for i in range(n):
        tl.atomic_add(total, tl.load(x + i))


# WAITS: tile.atomic add relaxed
# WAITS: tile.atomic add acq_rel
# WAITS: tile.atomic add release
# PTX: atom.acq_rel.gpu
# PTX: {{bar(rier)?}}.sync
# PTX: ld.global
@despina.jit
def waits(x, turn):
    while tl.atomic_add(turn, 0, sem="relaxed") != tl.program_id(0):
        pass
    tl.atomic_add(turn, 0)
    at = tl.arange(0, 128)
    tl.store(x + at, tl.load(x + at) + 1)
    tl.atomic_add(turn, 1)


# LOCKS: tile.atomic exch acq_rel
@despina.jit
def locks(x, lock):
    while tl.atomic_cas(lock, 0, 1, sem="relaxed") == 1:
        pass
    tl.store(x, tl.load(x) + 1)
    tl.atomic_xchg(lock, 0)
