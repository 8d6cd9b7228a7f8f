# A block pointer is its scalars. A loop carries only the offset that moves, and each access is plain
# pointer arithmetic under a mask.
# RUN: despina-opt %s --signature "*fp16:16, i32, i32" | FileCheck %s

import despina
import despina.language as tl


# CHECK: scf.for {{.*}} iter_args(%[[COLUMN:[a-z0-9]+]] = %{{[a-z0-9_]+}}) -> (i32)
# CHECK: tile.splat %[[COLUMN]] : tensor<16xi32>
# CHECK: arith.muli {{.*}} : tensor<8x1xi64>
# CHECK-NOT: arith.muli
# CHECK: arith.cmpi sge, {{.*}} : tensor<1x16xi32>
# CHECK: arith.cmpi slt, {{.*}} : tensor<1x16xi32>
# CHECK: tile.load %{{.*}} if %{{.*}} else %{{.*}} : tensor<8x16x!tile.ptr<f16>>
# CHECK: arith.addi %[[COLUMN]], %c16_i32
@despina.jit
def kernel(p, rows, columns):
    block = tl.make_block_ptr(p, (rows, columns), (columns, 1), (0, 0), (8, 16), (1, 0))
    for _ in range(0, columns, 16):
        tl.device_print("block", tl.load(block, boundary_check=(1,), padding_option="nan"))
        block = block.advance((0, 16))
