# DEFINE: %{run} = despina-opt %s --passes simplify,analyze-accesses,stream-last-reads
# RUN: %{run} --kernel normalize --signature "*fp32:16, *fp32:16, *fp32:16, i32:16, ''" | FileCheck %s
# RUN: %{run} --kernel normalize --signature "*fp32:16, *fp32:16, *fp32:16, i32:16, '.cg'" | FileCheck %s --check-prefix HINTED
# RUN: %{run} --kernel normalize --signature "*fp32:16, *fp32:16, *fp32:16, i32, ''" | FileCheck %s --check-prefix NONE
# RUN: %{run} --kernel once --signature "*fp32:16, *fp32:16, i32:16" | FileCheck %s --check-prefix NONE
# DEFINE: %{whole} = despina-opt %s --kernel normalize --signature "*fp32:16, *fp32:16, *fp32:16, i32:16, ''" --emit ptx
# RUN: %{whole} | FileCheck %s --check-prefix PTX
# RUN: %{whole} --disable stream-last-reads | FileCheck %s --check-prefix NONE
import despina
import despina.language as tl

# NONE-NOT: {{cache =|global\.cs}}


# The row's second reading and the result, but not the gains, which every program wants.
# CHECK: scf.for
# CHECK-NOT: cache =
# CHECK: scf.for
# CHECK: tile.load {{.*}}cache = 3
# CHECK-NOT: tile.load {{.*}}cache =
# CHECK: tile.store {{.*}}cache = 3
# HINTED: tile.load {{.*}}cache = 2
# PTX: ld.global.cs.v4
# PTX: st.global.cs.v4
@despina.jit
def normalize(x, gains, out, width, HINT: tl.constexpr):
    row = tl.program_id(0) * width
    total = 0.0
    for start in range(0, width, 512):
        total += tl.sum(tl.load(x + row + start + tl.arange(0, 512)))
    for start in range(0, width, 512):
        j = start + tl.arange(0, 512)
        tl.store(out + row + j, tl.load(x + row + j, cache_modifier=HINT) / total * tl.load(gains + j))


@despina.jit
def once(x, out, width):
    for start in range(0, width, 512):
        j = tl.program_id(0) * width + start + tl.arange(0, 512)
        tl.store(out + j, tl.load(x + j))
