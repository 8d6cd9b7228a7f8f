# DEFINE: %{run} = despina-opt %s --passes simplify,bound-divisions,shrink-loads,simplify,analyze-accesses
# RUN: %{run} --kernel rows --signature "*i32:16, *i32:16, i32:16" | FileCheck %s --check-prefix ROWS
# RUN: %{run} --kernel nibbles --signature "*u8:16, *u8:16, i32:16" | FileCheck %s --check-prefix NIBBLES
# RUN: %{run} --kernel nibbles --signature "*u8:16, *u8:16, i32" | FileCheck %s --check-prefix WHOLE
# RUN: %{run} --kernel shifted --signature "*u8:16, *u8:16" | FileCheck %s --check-prefix WHOLE
# RUN: %{run} --kernel looked_up --signature "*u8:16, *i32:16" | FileCheck %s --check-prefix WHOLE
# RUN: despina-opt %s --kernel nibbles --signature "*u8:16, *u8:16, i32:16" --emit scheduled --disable shrink-loads | FileCheck %s --check-prefix WHOLE
import despina
import despina.language as tl

# WHOLE: tile.load {{.*}} tensor<1024x!tile.ptr<i8>


# Both axes shrink, one after the other.
# ROWS: tile.load {{.*}} tensor<16x1x!tile.ptr<i32>>
@despina.jit
def rows(packed, out, n):
    k, j = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    tl.store(out + k * 64 + j, tl.load(packed + k // 8 * n + (tl.program_id(0) * 64 + j) // 64))


# What is left is consecutive. A mask that may end inside a pair keeps the load whole.
# NIBBLES: tile.load {{.*}}span = 512 {{.*}} tensor<512x!tile.ptr<i8>>
@despina.jit
def nibbles(packed, out, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(packed + i // 2, i < n), i < n)


# The pairs straddle the tile's own.
@despina.jit
def shifted(packed, out):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(packed + (i + 1) // 2))


# The addresses repeat, but come from memory.
@despina.jit
def looked_up(table, places):
    i = tl.arange(0, 1024)
    at = tl.max_constancy(tl.load(places + i), 4)
    tl.store(places + i, tl.load(table + at // 2))
