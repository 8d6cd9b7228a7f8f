// RUN: despina-opt %s --split-input-file --passes allocate-shared,place-barriers \
// RUN:   | FileCheck %s --implicit-check-not tile.barrier

!rows = tensor<64x64xf32, #tile.layout<[4, 8, 16, 32, 64], [128, 256]>>
!columns = tensor<64x64xf32, #tile.layout<[256, 512, 1024, 2048, 1], [2, 4]>>
!buffer = !tile.buffer<tensor<64x64xf32>, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048]>

// CHECK-LABEL: @shared
func.func @shared(%x: !rows, %n: i32) {
  // What a loop only reads is settled before it.
  // CHECK: tile.stage
  // CHECK-NEXT: tile.barrier
  // CHECK-NEXT: scf.for
  %b = tile.stage %x : !rows -> !buffer
  scf.for %i = %n to %n step %n : i32 {
    %y = tile.fetch %b : !buffer -> !columns
  }

  // The same bytes again, and again on each trip.
  // CHECK: tile.barrier
  // CHECK-NEXT: scf.for
  // CHECK-NEXT: tile.barrier
  // CHECK-NEXT: tile.convert
  scf.for %i = %n to %n step %n : i32 {
    %y = tile.convert %x : !rows -> !columns
  }
  return
}

// -----

!a = tensor<128xf32, #tile.layout<[1, 2, 4, 8, 16], [32, 64]>>
!b = tensor<128xf32, #tile.layout<[4, 8, 16, 32, 64], [1, 2]>>

// Each small exchange has bytes of its own, and the barrier inside the other one guards them.
// CHECK-LABEL: @alternating
func.func @alternating(%x: !a, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    %y = tile.convert %x : !a -> !b
    %z = tile.convert %y : !b -> !a
  }
  return
}

// -----

#layout = #tile.layout<[1, 2, 4, 8, 16], [32, 64]>
!p = !tile.ptr<i32>
!ps = tensor<128x!p, #layout>
!is = tensor<128xi32, #layout>

// CHECK-LABEL: @global
func.func @global(%x: !p, %y: !p, %c: i1) {
  %i = tile.range 0 : !is
  %j = tile.range 1 : !is
  %xs = tile.splat %x : !ps
  %ys = tile.splat %y : !ps
  %xi = tile.addptr %xs, %i : !ps, !is
  %xj = tile.addptr %xs, %j : !ps, !is
  %yj = tile.addptr %ys, %j : !ps, !is

  // The same thread, and then another array.
  %v = tile.load %xi : !ps
  tile.store %xi, %v : !ps
  tile.store %yj, %v : !ps

  // A barrier on one side of a branch does not serve the other.
  // CHECK: scf.if
  // CHECK-NEXT: tile.barrier
  // CHECK-NEXT: tile.load
  // CHECK-NEXT: }
  // CHECK-NEXT: tile.barrier
  // CHECK-NEXT: tile.load
  scf.if %c {
    %w = tile.load %xj : !ps
  }
  %w = tile.load %xj : !ps
  return
}

// -----

#layout = #tile.layout<[1, 2, 4, 8, 16], [32, 64]>
!p = !tile.ptr<i32>
!ps = tensor<128x!p, #layout>
!is = tensor<128xi32, #layout>

// Additions commute, but a release waits for what every thread has done.
// CHECK-LABEL: @atomics
// CHECK: tile.barrier
// CHECK-NEXT: tile.atomic add release
func.func @atomics(%x: !p, %flag: !p, %i: !is, %n: i32) {
  %xs = tile.splat %x : !ps
  %at = tile.addptr %xs, %i : !ps, !is
  scf.for %k = %n to %n step %n : i32 {
    %old = tile.atomic add acq_rel gpu %at, %i : !ps
  }
  %count = tile.atomic add release gpu %flag, %n : !p
  return
}
