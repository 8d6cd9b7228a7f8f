# DEFINE: %{run} = despina-opt %s --emit scheduled --crowding crowded
# DEFINE: %{rows} = %{run} --kernel rows --num-warps 1 --signature "*fp32:16, *fp32:16, *fp32:16, 128"
# RUN: %{rows} | FileCheck %s --check-prefix ROWS --implicit-check-not tile.convert --implicit-check-not tile.barrier
# RUN: %{rows} --no-speculation | FileCheck %s --check-prefix ANY-GRID --implicit-check-not tile.require
# RUN: %{rows} --disable pack-programs | FileCheck %s --check-prefix NONE
# RUN: %{rows} --check-assertions | FileCheck %s --check-prefix NONE
# RUN: despina-opt %s --emit scheduled --kernel rows --num-warps 1 --signature "*fp32:16, *fp32:16, *fp32:16, 128" | FileCheck %s --check-prefix NONE
# RUN: %{run} --kernel rows --signature "*fp32:16, *fp32:16, *fp32:16, 1024" | FileCheck %s --check-prefix UNASKED
# RUN: %{run} --kernel leaves --signature "*fp32:16, i32" | FileCheck %s --check-prefix LEAVES --implicit-check-not scf.if
# RUN: %{run} --kernel uneven --signature "*fp32:16" | FileCheck %s --check-prefix UNASKED
# RUN: %{run} --kernel tickets --signature "*i32:16" | FileCheck %s --check-prefix UNASKED
# RUN: %{run} --kernel first_clears --signature "*fp32:16, *fp32:16" | FileCheck %s --check-prefix UNASKED
import despina
import despina.language as tl

# NONE-NOT: programs_per_block
# A kernel that cannot gain has one version for every grid.
# UNASKED-NOT: {{programs_per_block|crowding_questions}}


# Four warps with two programs each. The gains are loaded once for both, and with no mask.
# ROWS: [[PACKED:#layout[0-9]*]] = #tile.layout<[4, 8, 16, 32, 64], [128, 256]>
# ROWS: tile.grid_mode = "flat", tile.programs_per_block = 8
# ROWS-COUNT-2: tile.require
# ROWS: tile.load %{{[0-9]+}} if {{.*}} tensor<8x128x!tile.ptr<f32>, [[PACKED]]>
# ROWS: tile.reduce %{{[0-9]+}} axis 1 : tensor<8x128xf32
# ROWS: tile.load %{{[0-9]+ \{}}
# ROWS-SAME: tensor<128x!tile.ptr<f32>
# ROWS: tile.store %{{[0-9]+}}, %{{[0-9]+}} if
# ANY-GRID: tile.programs_per_block = 8
@despina.jit
def rows(x, gains, out, WIDTH: tl.constexpr):
    j = tl.arange(0, WIDTH)
    row = tl.load(x + tl.program_id(0) * WIDTH + j)
    tl.store(out + tl.program_id(0) * WIDTH + j, row / tl.sum(row) * tl.load(gains + j))


# LEAVES: tile.programs_per_block = 8
# LEAVES: tile.store %{{[0-9]+}}, %{{.*}} if
@despina.jit
def leaves(out, count):
    if tl.program_id(0) >= count:
        return
    tl.store(out + tl.arange(0, 64), 1.0)


# Under a mask, every block would go through the motions of what one program does.
@despina.jit
def first_clears(marks, table):
    tl.store(marks + tl.program_id(0), 1.0)
    if tl.program_id(0) == 0:
        tl.store(table + tl.arange(0, 8192), 0.0)


@despina.jit
def uneven(out):
    for n in range(tl.program_id(0) % 4):
        tl.store(out + tl.program_id(0) * 4 + n, 1.0)


@despina.jit
def tickets(counter):
    tl.store(counter + 1 + tl.atomic_add(counter, 1), tl.program_id(0))
