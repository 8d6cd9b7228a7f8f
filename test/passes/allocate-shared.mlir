// RUN: despina-opt %s --split-input-file --passes allocate-shared --remarks --verify-diagnostics | FileCheck %s

!rows = tensor<64x64xf32, #tile.layout<[4, 8, 16, 32, 64], [128, 256]>>
!columns = tensor<64x64xf32, #tile.layout<[256, 512, 1024, 2048, 1], [2, 4]>>
!buffer = !tile.buffer<tensor<64x64xf32>, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048]>

// A buffer that a loop reads stays live to the loop's end, and its bytes serve again after that.
// CHECK: tile.shared_bytes = 32768
// CHECK-LABEL: @live_ranges
// CHECK: tile.stage {{.*}} {tile.shared_offset = 0 :
// CHECK: tile.convert {{.*}} {tile.shared_offset = 16384 :
// CHECK: tile.convert {{.*}} {tile.shared_offset = 0 :
func.func @live_ranges(%x: !rows, %n: i32) {
  %b = tile.stage %x : !rows -> !buffer
  scf.for %i = %n to %n step %n : i32 {
    %y = tile.fetch %b : !buffer -> !rows
    // expected-remark @+1 {{a 64x64 tile changes layout through 16384 bytes of shared memory}}
    %z = tile.convert %y : !rows -> !columns
  }
  // expected-remark @+1 {{changes layout}}
  %w = tile.convert %x : !rows -> !columns
  return
}

// -----

!rows = tensor<64x64xf32, #tile.layout<[4, 8, 16, 32, 64], [128, 256]>>
!buffer = !tile.buffer<tensor<64x64xf32>, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048]>

// A fused fetch reads its buffer only when its user runs.
// CHECK: tile.shared_bytes = 32768
func.func @fused_reader(%x: !rows) {
  %b = tile.stage %x : !rows -> !buffer
  %y = tile.fetch %b {tile.fused} : !buffer -> !rows
  %c = tile.stage %x : !rows -> !buffer
  %z = arith.addf %y, %y : !rows
  return
}

// -----

!everywhere = tensor<256xf32, #tile.layout<[2, 4, 8, 16, 32], [0, 0]>>
!pairs = tensor<256xf32, #tile.layout<[2, 4, 8, 16, 32], [64, 128]>>
!singles = tensor<256xf32, #tile.layout<[1, 4, 8, 16, 32], [64, 128]>>
!evens = tensor<128xf32, #tile.layout<[1, 2, 4, 8, 16], [32, 64]>>

// CHECK: tile.shared_bytes = 0
// CHECK-LABEL: @within_warps
// CHECK-NOT: tile.fused
// CHECK: tile.slice {{.*}} {tile.fused}
func.func @within_warps(%x: !everywhere) {
  // expected-remark @+1 {{by selecting among each thread's own registers}}
  %y = tile.convert %x : !everywhere -> !pairs
  // expected-remark @+1 {{with 2 shuffles a thread}}
  %z = tile.convert %y {tile.fused} : !pairs -> !singles
  %w = tile.slice %y axis 0 from 1 by 2 {tile.fused} : !pairs -> !evens
  return
}

// -----

func.func @too_much() {
  // expected-note @+1 {{this takes 160000 bytes}}
  %a = tile.scratch 40000 {shared} : !tile.ptr<f32>
  // expected-error @+2 {{needs 240000 bytes of shared memory here, but sm_90a has 232448}}
  // expected-note @+1 {{this takes 80000 bytes}}
  %b = tile.scratch 20000 {shared} : !tile.ptr<f32>
  %x = tile.load %b : !tile.ptr<f32>
  tile.store %a, %x : !tile.ptr<f32>
  return
}
