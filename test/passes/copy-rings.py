# DEFINE: %{run} = despina-opt %s --arch sm_80 --emit scheduled
# RUN: %{run} --kernel strided --signature "*fp32:16, *fp32:16, i32" | FileCheck %s --check-prefix STRIDED
# RUN: %{run} --kernel gated --signature "*fp16:16, *fp32:16, *fp32:16, i32" --num-warps 2 | FileCheck %s --check-prefix GATED
import despina
import despina.language as tl


# A loop over the grid makes no copies for a trip that does not come.
# STRIDED: scf.for
# STRIDED: scf.if
# STRIDED: tile.copy_async
# STRIDED-NEXT: {{^ *[}]$}}
# STRIDED-NEXT: tile.commit
@despina.jit
def strided(x, out, rows):
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        at = row * 4096 + tl.arange(0, 4096)
        tl.store(out + at, tl.exp(tl.load(x + at)))


# The gates are read as an operand is, but neighbouring lanes copy neighbouring parts of a line.
# GATED: #[[LINES:.*]] = #tile.layout<[4, 8, 16, 32, 64], [128]>
# GATED: tile.copy_async {{.*}} tensor<16x64x!tile.ptr<f32>, #[[LINES]]>
@despina.jit
def gated(x, gates, out, count):
    i = tl.arange(0, 16)
    at = i[:, None] * 4096 + tl.arange(0, 64)[None, :]
    total = tl.zeros((16, 16), tl.float32)
    for trip in range(count):
        opened = tl.exp2(tl.load(gates + trip * 64 + at)).to(tl.float16)
        total += tl.dot(opened, tl.load(x + trip * 64 + at).T)
    tl.store(out + i[:, None] * 16 + i[None, :], total)
