# DEFINE: %{choose} = despina-opt %s --passes simplify,hoist,analyze-accesses,choose-layouts,dead-code --signature "*fp32:16, *fp32:16, i32"
# RUN: %{choose} --kernel chain --arch sm_80 | FileCheck %s --check-prefix CHAIN --implicit-check-not tile.convert
# RUN: %{choose} --kernel transpose | FileCheck %s --check-prefix TRANSPOSE
# RUN: %{choose} --kernel weights --arch sm_80 | FileCheck %s --check-prefix PARKED
# RUN: %{choose} --kernel weights --arch sm_80 --disable park-operands | FileCheck %s --check-prefix HELD
# RUN: %{choose} --kernel weights | FileCheck %s --check-prefix GROUPS
# RUN: %{choose} --kernel weights --num-warps 2 | FileCheck %s --check-prefix PARKED
# RUN: %{choose} --kernel small_transpose | FileCheck %s --check-prefix SMALL
# RUN: %{choose} --kernel scan_down | FileCheck %s --check-prefix SCAN --implicit-check-not tile.convert
import despina
import despina.language as tl


@despina.jit
def cells(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


# Lanes 0 and 1 take bits 2 and 3 of K, so a thread's four floats are one load. The second product
# takes the first's accumulator as it stands.
# CHAIN-DAG: [[WIDE:#layout[0-9]*]] = #tile.layout<[4, 8, 64, 128, 256], [1024, 2048]>
# CHAIN-DAG: [[SUM:#layout[0-9]*]] = #tile.layout<[2, 4, 8, 16, 32], [128, 256]>
# CHAIN: [[X:%.*]] = tile.load {{.*}} tensor<64x64x!tile.ptr<f32>, [[WIDE]]>
# CHAIN: [[FIRST:%.*]] = tile.dot [[X]], {{.*}} -> tensor<64x8xf32, [[SUM]]>
# CHAIN: tile.dot [[FIRST]],
@despina.jit
def chain(x, out, n):
    first = tl.dot(tl.load(x + cells(64, 64)), tl.load(x + 4096 + cells(8, 64).T), input_precision="tf32")
    tl.store(out + cells(64, 8), tl.dot(first, tl.load(x + 8192 + cells(8, 8).T), input_precision="tf32"))


# Both accesses are coalesced, each with its own copy of the indices, and the tile moves once.
# TRANSPOSE: [[ROWS:#layout[0-9]*]] = #tile.layout<[4, 8, 16, 32, 64], [128, 256]>
# TRANSPOSE: tile.load {{.*}} tensor<64x64x!tile.ptr<f32>, [[ROWS]]>
# TRANSPOSE-NOT: tile.convert {{.*}}ptr
# TRANSPOSE: tile.store {{.*}} tensor<64x64x!tile.ptr<f32>, [[ROWS]]>
@despina.jit
def transpose(x, out, n):
    tl.store(out + cells(64, 64), tl.load(x + cells(64, 64)).T)


# Even a small tile goes through shared memory, where the other way is a quarter of a line a request.
# SMALL: [[ROWS:#layout[0-9]*]] = #tile.layout<[4, 8, 16, 32, 64], [128, 256]>
# SMALL: tile.load {{.*}} tensor<32x32x!tile.ptr<f32>, [[ROWS]]>
# SMALL: tile.store {{.*}} tensor<32x32x!tile.ptr<f32>, [[ROWS]]>
@despina.jit
def small_transpose(x, out, n):
    tl.store(out + cells(32, 32), tl.load(x + cells(32, 32)).T)


# Each warp has sixteen consecutive rows, so only its totals meet the others'.
# SCAN: [[BLOCKS:#layout[0-9]*]] = #tile.layout<[4, 8, 16, 32, 64], [2048, 4096]>
# SCAN: tile.scan {{.*}} tensor<64x128xf32, [[BLOCKS]]>
@despina.jit
def scan_down(x, out, n):
    tl.store(out + cells(64, 128), tl.cumsum(tl.load(x + cells(64, 128)), 0))


# PARKED: [[W:%.*]] = tile.stage
# PARKED: scf.for
# PARKED: tile.fetch [[W]]
# HELD-NOT: tile.stage
# GROUPS: [[W:%.*]] = tile.stage
# GROUPS: scf.for
# GROUPS: tile.warpgroup_dot %{{.*}}, [[W]], {{.*}} : tensor<64x64xf32
@despina.jit
def weights(x, out, n):
    for i in range(n):
        rows = tl.exp(tl.load(x + 4096 * i + cells(64, 64)))
        tl.store(out + 2048 * i + cells(64, 32), tl.dot(rows, tl.load(x + cells(32, 64).T), input_precision="tf32"))
