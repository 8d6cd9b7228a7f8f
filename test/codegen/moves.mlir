// RUN: despina-opt %s --passes allocate-shared,place-barriers --emit ptx --arch sm_90a > %t.ptx
// RUN: FileCheck %s < %t.ptx
// RUN: %ptxas -arch=sm_90a %t.ptx -o %t.cubin
// RUN: despina-opt %s --passes allocate-shared,place-barriers --emit ptx --arch sm_80 \
// RUN:   | FileCheck %s --check-prefix AMPERE --implicit-check-not stmatrix

#rows = #tile.layout<[8, 16, 32, 64, 128], [256, 512]>
#columns = #tile.layout<[512, 1024, 2048, 1, 2], [4, 8]>
#swapped = #tile.layout<[512, 1024, 2048, 16, 2], [4, 8]>
!flat = tensor<4096xi32, #rows>
!p = !tile.ptr<f16>

// A 64x64 tile goes from rows to columns in whole matrices, and each vector is stored as it came.
// CHECK-COUNT-4: st.shared.v4
// CHECK: bar.sync
// CHECK-COUNT-4: ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
// AMPERE-COUNT-4: st.shared.v4

// Trading a lane bit for a register bit sends half of the 16 words across, and needs no barrier.
// CHECK-COUNT-8: shfl.sync.bfly
// CHECK-NOT: {{shfl|bar}}.sync
func.func @transpose(%x: !p, %out: !p) {
  %i = tile.range 0 : !flat
  %xs = tile.splat %x : tensor<4096x!p, #rows>
  %from = tile.addptr %xs, %i : tensor<4096x!p, #rows>, !flat
  %a = tile.load %from {run = 8 : i32, span = 8 : i32, mask_run = 8 : i32} : tensor<4096x!p, #rows>
  %b = tile.reshape %a : tensor<4096xf16, #rows> -> tensor<64x64xf16, #rows>
  %c = tile.convert %b : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #columns>
  %d = tile.reshape %c : tensor<64x64xf16, #columns> -> tensor<4096xf16, #swapped>
  %j = tile.range 0 : tensor<4096xi32, #swapped>
  %outs = tile.splat %out : tensor<4096x!p, #swapped>
  %to = tile.addptr %outs, %j : tensor<4096x!p, #swapped>, tensor<4096xi32, #swapped>
  tile.store %to, %d : tensor<4096x!p, #swapped>
  return
}
