// RUN: despina-opt %s --split-input-file --passes advance-pointers,simplify | FileCheck %s

!p = !tile.ptr<f32>
// CHECK-LABEL: @steady
// CHECK-SAME: %[[STRIDE:[^:]*]]: i32)
// CHECK: %[[WIDE:.*]] = arith.extsi %[[STRIDE]]
// CHECK: scf.for %[[K:[^ ]*]] =
// CHECK-NOT: iter_args
// CHECK-NEXT: %[[AT:.*]] = arith.extsi %[[K]]
// CHECK-NEXT: arith.muli %[[AT]], %[[WIDE]]
func.func @steady(%x: !p, %n: i32, %stride: i32) {
  %zero = arith.constant 0 : i32
  %block = arith.constant 64 : i32
  %v = arith.constant dense<1.0> : tensor<64xf32>
  %i = tile.range 0 : tensor<64xi32>
  %xs = tile.splat %x : tensor<64x!p>
  %first = tile.addptr %xs, %i : tensor<64x!p>, tensor<64xi32>
  %last = scf.for %k = %zero to %n step %block iter_args(%at = %first) -> tensor<64x!p> : i32 {
    tile.store %at, %v : tensor<64x!p>
    %step = arith.muli %stride, %block : i32
    %steps = tile.splat %step : tensor<64xi32>
    %next = tile.addptr %at, %steps : tensor<64x!p>, tensor<64xi32>
    scf.yield %next : tensor<64x!p>
  }
  return
}

// -----

!p = !tile.ptr<f32>
// CHECK-LABEL: @changing_step
// CHECK: scf.for {{.*}} -> (i64)
func.func @changing_step(%x: !p, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %v = arith.constant dense<1.0> : tensor<64xf32>
  %i = tile.range 0 : tensor<64xi32>
  %xs = tile.splat %x : tensor<64x!p>
  %first = tile.addptr %xs, %i : tensor<64x!p>, tensor<64xi32>
  %last = scf.for %k = %zero to %n step %one iter_args(%at = %first) -> tensor<64x!p> : i32 {
    %steps = tile.splat %k : tensor<64xi32>
    %next = tile.addptr %at, %steps : tensor<64x!p>, tensor<64xi32>
    scf.yield %next : tensor<64x!p>
  }
  tile.store %last, %v : tensor<64x!p>
  return
}

// -----

// A sum of loaded tiles is no advance.
!p = !tile.ptr<i32>
// CHECK-LABEL: @accumulator
// CHECK: scf.for {{.*}} -> (tensor<64xi32>)
func.func @accumulator(%x: !p, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %i = tile.range 0 : tensor<64xi32>
  %xs = tile.splat %x : tensor<64x!p>
  %at = tile.addptr %xs, %i : tensor<64x!p>, tensor<64xi32>
  %total = scf.for %k = %zero to %n step %one iter_args(%sum = %i) -> tensor<64xi32> : i32 {
    %v = tile.load %at : tensor<64x!p>
    %next = arith.addi %sum, %v : tensor<64xi32>
    scf.yield %next : tensor<64xi32>
  }
  tile.store %at, %total : tensor<64x!p>
  return
}
