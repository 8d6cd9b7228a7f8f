# DEFINE: %{run} = despina-opt %s --signature "*fp16:16, *fp16:16, *fp32:16, i32:8, i32:8"
# DEFINE: %{ptxas} = %ptxas -v -arch=sm_90a %t.ptx -o %t.cubin 2>&1 | FileCheck %s --check-prefix PTXAS
# RUN: %{run} --num-warps 8 --emit scheduled --kernel product | FileCheck %s --check-prefix PRODUCT
# RUN: %{run} --num-warps 8 --emit scheduled --kernel product --crowding alone | FileCheck %s --check-prefix ONCE
# RUN: %{run} --num-warps 8 --emit scheduled --kernel product --no-speculation | FileCheck %s --check-prefix THREADS
# RUN: %{run} --num-warps 8 --emit scheduled --kernel product --overlap --remarks 2>&1 | FileCheck %s --check-prefix WRITTEN
# RUN: %{run} --num-warps 8 --emit scheduled --kernel gathered --remarks 2>&1 | FileCheck %s --check-prefix GATHERED
# RUN: %{run} --num-warps 8 --emit scheduled --kernel watched | FileCheck %s --check-prefix WATCHED
# RUN: %{run} --num-warps 8 --emit scheduled --kernel two_products | FileCheck %s --check-prefix ROTATED
# RUN: %{run} --num-warps 8 --emit scheduled --kernel two_products --disable rotate-dots | FileCheck %s --check-prefix IN-ORDER
# DEFINE: %{without} = %{run} --num-warps 8 --emit scheduled --kernel product --disable
# RUN: %{without} warpgroups | FileCheck %s --check-prefix WARPS --implicit-check-not warpgroup_dot
# RUN: %{without} copy-engine | FileCheck %s --check-prefix THREADS
# RUN: %{without} persist | FileCheck %s --check-prefix ONCE
# RUN: %{without} multicast | FileCheck %s --check-prefix SINGLY --implicit-check-not '{multicast}' --implicit-check-not cluster_size
# RUN: %{without} bulk-stores | FileCheck %s --check-prefix PLAIN-STORE --implicit-check-not tile.store_view
# RUN: %{without} overlap-dots | FileCheck %s --check-prefix IN-ORDER
# RUN: %{run} --num-warps 8 --emit scheduled --kernel two_products --disable take-turns | FileCheck %s --check-prefix NO-TURNS --implicit-check-not _turn
# RUN: %{run} --num-warps 4 --emit scheduled --kernel two_products | FileCheck %s --check-prefix ONE-GROUP --implicit-check-not _turn
# RUN: %{run} --num-warps 8 --emit scheduled --kernel triangular | FileCheck %s --check-prefixes SINGLY,PLAIN-STORE --implicit-check-not '{multicast}' --implicit-check-not tile.store_view
# DEFINE: %{four} = %{run} --num-warps 4 --emit scheduled --kernel product
# RUN: %{four} | FileCheck %s --check-prefix HALF
# RUN: %{four} --disable share-multiprocessors | FileCheck %s --check-prefix ALL
# RUN: %{four} --crowding alone | FileCheck %s --check-prefix ALL
# RUN: %{run} --num-warps 8 --emit ptx --kernel product > %t.ptx && %{ptxas}
# RUN: %{run} --num-warps 8 --emit ptx --kernel two_products > %t.ptx && %{ptxas}
# RUN: %{run} --emit ptx --kernel wide --num-warps 4 --num-stages 2 > %t.ptx && %{ptxas}
import despina
import despina.language as tl

# PTXAS-NOT: Performance Loss
# PTXAS: 0 bytes spill stores


# PRODUCT: tile.cluster_size = 2 {{.*}} tile.grid_mode = "persistent"
# PRODUCT: tile.specialize attributes {{.*}} producers
# PRODUCT:   tile.acquire
# PRODUCT:   tile.copy_view {{.*}} {multicast}
# PRODUCT: } consumer {
# PRODUCT:   tile.await
# PRODUCT:   tile.warpgroup_dot
# PRODUCT:   tile.dot_wait 1
# PRODUCT:   tile.release
# PRODUCT:   tile.dot_wait 0
# PRODUCT:   tile.store_view
# SINGLY: tile.grid_mode = "persistent"
# PLAIN-STORE: tile.copy_view
# PLAIN-STORE: tile.store %
# HALF: !tile.ring<3,
# ALL: !tile.ring<6,
# ONCE-NOT: persistent
# ONCE: tile.copy_view
# WARPS: tile.copy_view
# WARPS: tile.dot
# THREADS-NOT: tile.view
# THREADS: tile.copy_async
# WRITTEN: not a TMA copy: the kernel may write its array
# WRITTEN-NOT: tile.copy_view
@despina.jit
def product(a, b, out, M, K):
    m, n = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :]
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 64):
        k = start + tl.arange(0, 64)
        total += tl.dot(tl.load(a + m * K + k[None, :], mask=m < M), tl.load(b + k[:, None] * 128 + n))
    tl.store(out + m * 128 + n, total, mask=m < M)


# GATHERED: not a TMA copy: its addresses are not evenly spaced
@despina.jit
def gathered(a, b, out, M, K):
    m, n = tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :]
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 64):
        k = start + tl.arange(0, 64)
        total += tl.dot(tl.load(a + (m ^ 5) * K + k[None, :]), tl.load(b + k[:, None] * 128 + n))
    tl.store(out + m * 128 + n, total)


# Two programs' loops differ in length, so they share no loads, and the result's rows have gaps.
@despina.jit
def triangular(a, b, out, M, K):
    m, n = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :]
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * 128, 64):
        k = start + tl.arange(0, 64)
        total += tl.dot(tl.load(a + m * K + k[None, :]), tl.load(b + k[:, None] * 128 + n))
    tl.store(out + m * 256 + 2 * n, total)


# A total that each trip reads cannot stay in flight, and a loop of unknown length may be waiting
# for another program.
# WATCHED-NOT: persistent
# WATCHED: tile.copy_view
# WATCHED-NOT: tile.dot_wait 1
@despina.jit
def watched(a, b, out, M, K):
    m, n = tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :]
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 64):
        k = start + tl.arange(0, 64)
        total = tl.maximum(tl.dot(tl.load(a + m * K + k[None, :]), tl.load(b + k[:, None] * 128 + n), total), 0)
    while tl.max(total) > 1.0:
        total *= 0.5
    tl.store(out + 128 + m * 128 + n, total)


# ROTATED: tile.warpgroup_dot {{.*}} {begins_turn}
# ROTATED: tile.warpgroup_dot {{.*}} {ends_turn}
# ROTATED-NEXT: arith.constant
# ROTATED-NEXT: tile.dot_wait 1
# ROTATED: math.exp
# ROTATED: tile.dot_wait 0
# NO-TURNS: tile.dot_wait 1
# ONE-GROUP: tile.warpgroup_dot
# IN-ORDER-NOT: _turn
# IN-ORDER-NOT: tile.dot_wait 1
@despina.jit
def two_products(q, k, out, M, K):
    m, d = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    rows, total = tl.load(q + m * 64 + d), tl.zeros((128, 64), tl.float32)
    for start in range(0, K, 64):
        n = start + tl.arange(0, 64)[:, None]
        weights = tl.exp(tl.dot(rows, tl.load(k + n * 64 + d).T))
        total += tl.dot(weights.to(tl.float16), tl.load(q + n * 64 + d))
    tl.store(out + m * 64 + d, total)


# Two such blocks share a multiprocessor, and each thread starts with fewer registers than this needs.
@despina.jit
def wide(a, b, out, M, K):
    m, n = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None], tl.arange(0, 256)[None, :]
    total = tl.zeros((64, 256), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        total += tl.dot(tl.load(a + m * K + k[None, :]), tl.load(b + k[:, None] * 256 + n))
    tl.store(out + m * 256 + n, total)
