# RUN: despina-opt %s --kernel normalize --signature "*bf16:16, *bf16:16, i32, 65536" --passes simplify,tile-large,simplify,analyze-accesses | FileCheck %s --implicit-check-not "<65536x" --implicit-check-not tile.scratch
# RUN: despina-opt %s --kernel normalize --signature "*bf16:16, *bf16:16, i32, 65536" --overlap --passes simplify,tile-large --remarks 2>&1 | FileCheck %s --check-prefix OVERLAP
# RUN: despina-opt %s --kernel normalize --signature "*bf16:16, *bf16:16, i32, 16384" --passes simplify,tile-large | FileCheck %s --check-prefix WHOLE
# RUN: despina-opt %s --kernel product --signature "*fp16:16, *fp32:16, 128, 256, 64" --num-warps 8 --passes simplify,tile-large | FileCheck %s --check-prefix WHOLE
# RUN: despina-opt %s --kernel product --signature "*fp16:16, *fp32:16, 64, 64, 4096" --passes simplify,tile-large,simplify | FileCheck %s --check-prefix LONG
# RUN: despina-opt %s --kernel normalize --signature "*bf16:16, *bf16:16, i32, 32768" --passes add-warps,tile-large | FileCheck %s --check-prefixes MORE,WHOLE
# RUN: despina-opt %s --kernel product --signature "*fp16:16, *fp32:16, 64, 64, 4096" --passes add-warps | FileCheck %s --check-prefix SAME
# RUN: despina-opt %s --kernel normalize --signature "*bf16:16, *bf16:16, i32, 65536" --overlap --disable keep-rows --passes simplify,tile-large | FileCheck %s --check-prefix GLOBAL
# RUN: despina-opt %s --kernel normalize --signature "*bf16:16, *bf16:16, i32:16, 65536" --passes simplify,tile-large,simplify | FileCheck %s --check-prefix EVEN --implicit-check-not "-> (tensor<128xf32>"
# RUN: despina-opt %s --kernel normalize --signature "*bf16:16, *bf16:16, i32, 131072" --emit ptx | FileCheck %s --check-prefix LONE
# RUN: despina-opt %s --kernel normalize --signature "*bf16:16, *bf16:16, i32, 65536" --emit ptx | FileCheck %s --check-prefix PAIRED
import despina
import despina.language as tl

# MORE: tile.num_warps = 32
# SAME-NOT: tile.num_warps
# WHOLE-NOT: scf.for


# The two sums share their loops. The interior has its loads together and unmasked, the rest has
# one condition for each vector, and the scraps have one element for each thread.
# CHECK: scf.for {{.*}} -> (tensor<1024xf32>, tensor<1024xf32>)
# CHECK-NOT: arith.addf
# CHECK-COUNT-2: tile.load %{{[0-9]+}} {mask_run = 1024 : i32, read_only, run = 8
# CHECK: scf.for
# CHECK: tile.load %{{.*}} if {{.*}} {mask_run = 8 : i32, read_only, run = 8
# CHECK: scf.for {{.*}} -> (tensor<128xf32>, tensor<128xf32>)
# CHECK-COUNT-2: tile.reduce
# CHECK: scf.for
# CHECK-COUNT-2: tile.store {{.*}} {cache = 3 : i32, mask_run = 1024 : i32, run = 8
# CHECK-COUNT-2: scf.for
# CHECK-NOT: scf.for

# A row of whole vectors has no scraps.
# EVEN: scf.for

# LONE: .minnctapersm 1
# PAIRED-NOT: .minnctapersm

# GLOBAL: tile.scratch 65536 : !tile.ptr<bf16>
# OVERLAP: 131072 bytes kept in shared memory, as the array may change before its last use
@despina.jit
def normalize(x, out, n, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + c
    row = tl.load(x + at, mask=c < n).to(tl.float32)
    mean = tl.sum(row, 0) / n
    variance = tl.sum(row * row, 0) / n - mean * mean
    tl.store(out + at, (row - mean) * tl.rsqrt(variance), mask=c < n)


# LONG: scf.for {{.*}} to %c4096_i32 step %c64_i32
# LONG: tile.dot {{.*}} : tensor<64x64xf16>, tensor<64x64xf16>
@despina.jit
def product(x, out, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    m, n, k = tl.arange(0, M), tl.arange(0, N), tl.arange(0, K)
    lhs = tl.load(x + m[:, None] * K + k[None, :])
    rhs = tl.load(x + k[:, None] * N + n[None, :])
    tl.store(out + m[:, None] * N + n[None, :], tl.dot(lhs, rhs))
