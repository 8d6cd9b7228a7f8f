# RUN: despina-opt %s --kernel rows --signature "*i32, i32, i32" --wide-offsets --passes widen-offsets,simplify | FileCheck %s
# RUN: despina-opt %s --kernel hashed --signature "*i32, i32" --wide-offsets --passes widen-offsets,simplify | FileCheck %s --check-prefix WRAPS
import despina
import despina.language as tl


# CHECK: arith.muli {{.*}} : i64
# CHECK: scf.for {{.*}} -> (tensor<64xi64>)
# CHECK: %[[LOW:.*]] = arith.trunci {{.*}} to tensor<64xi32>
# CHECK: arith.cmpi slt, {{.*}} : tensor<64xi64>
# CHECK: tile.addptr {{.*}}, tensor<64xi64>
# CHECK: tile.store %{{.*}}, %[[LOW]] if
@despina.jit
def rows(out, pitch, n):
    at = tl.program_id(0) * pitch + tl.arange(0, 64)
    for _ in range(n):
        live = at < n
        tl.store(out + at, at, mask=live)
        at += 64


# WRAPS: arith.muli {{.*}} : tensor<64xi32>
# WRAPS-NEXT: arith.extsi
@despina.jit
def hashed(out, seed):
    tl.store(out + ((tl.load(out + tl.arange(0, 64)) * seed) & 1023), 1)
