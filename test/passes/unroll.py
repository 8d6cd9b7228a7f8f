# RUN: despina-opt %s --signature "*i32, i32" --passes unroll,simplify | FileCheck %s
# RUN: despina-opt %s --signature "*i32, i32" --emit scheduled --disable unroll | FileCheck %s --check-prefix OFF
import despina
import despina.language as tl


# CHECK: %[[GROUPS:.*]] = arith.divui {{.*}}, %c3_i32
# CHECK: %[[END:.*]] = arith.muli %[[GROUPS]], %c3_i32
# CHECK: scf.for {{.*}} to %[[GROUPS]] step %c1_i32
# CHECK-COUNT-3: tile.store
# CHECK-NEXT: }
# CHECK: scf.for %{{.*}} = %[[END]] to
# CHECK: scf.for {{.*}} step %c1_i32
# CHECK-NOT: scf.for
# OFF-COUNT-2: scf.for {{.*}} step %c1_i32
# OFF-NOT: scf.for
@despina.jit
def kernel(out, n):
    for i in tl.range(n, loop_unroll_factor=3):
        tl.store(out + i, i)
    for i in range(n):
        tl.store(out + i, n)
