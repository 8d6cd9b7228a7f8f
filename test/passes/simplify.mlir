// RUN: despina-opt %s --split-input-file --passes simplify | FileCheck %s

!p = !tile.ptr<f32>
// CHECK-LABEL: @repeats
// CHECK: %[[ROW:.*]] = tile.load
// CHECK: %[[SCALE:.*]] = arith.mulf %{{.*}} : f32
// CHECK: arith.divf %[[ROW]], %{{.*}} : tensor<1x8xf32>
// CHECK: arith.divf %{{.*}} : tensor<1x8xf32>
// CHECK-NEXT: tile.broadcast
func.func @repeats(%x: !p, %s: f32) {
  %xs = tile.splat %x : tensor<1x8x!p>
  %row = tile.load %xs : tensor<1x8x!p>
  %rows = tile.broadcast %row : tensor<1x8xf32> -> tensor<4x8xf32>
  %ss = tile.splat %s : tensor<4x8xf32>
  %three = arith.constant dense<3.0> : tensor<4x8xf32>
  %four = arith.constant dense<4.0> : tensor<4x8xf32>
  %quarter = arith.divf %ss, %four : tensor<4x8xf32>
  %ratio = arith.divf %rows, %quarter : tensor<4x8xf32>
  %third = arith.divf %ratio, %three : tensor<4x8xf32>
  %to = tile.splat %x : tensor<4x8x!p>
  tile.store %to, %third : tensor<4x8x!p>
  return
}

// -----

!p = !tile.ptr<f32>
!t = tensor<16x16xf32>
// CHECK-LABEL: @accumulators
// CHECK: %[[A:.*]] = tile.load
// CHECK: %[[FIRST:.*]] = tile.dot %[[A]], %[[A]], %[[A]]
// CHECK-NEXT: %[[SECOND:.*]] = tile.dot %[[FIRST]], %[[A]], %cst
// CHECK: arith.addf %[[SECOND]]
func.func @accumulators(%x: !p) {
  %zero = arith.constant dense<0.0> : !t
  %xs = tile.splat %x : tensor<16x16x!p>
  %a = tile.load %xs : tensor<16x16x!p>
  %product = tile.dot %a, %a, %zero : !t, !t -> !t
  %sum = arith.addf %a, %product : !t
  %again = tile.dot %sum, %a, %zero : !t, !t -> !t
  %row = tile.slice %a axis 0 from 0 by 1 : !t -> tensor<1x16xf32>
  %bias = tile.broadcast %row : tensor<1x16xf32> -> !t
  %biased = arith.addf %again, %bias : !t
  tile.store %xs, %biased : tensor<16x16x!p>
  return
}

// -----

!p = !tile.ptr<i32>
// CHECK-LABEL: @masks_and_cycles
// CHECK-NOT: scf.for
// CHECK: tile.load %{{[0-9]+}} : tensor
// CHECK: tile.store %{{.*}} if
func.func @masks_and_cycles(%x: !p, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %unused = scf.for %k = %zero to %n step %one iter_args(%power = %one) -> i32 : i32 {
    %next = arith.muli %power, %n : i32
    scf.yield %next : i32
  }
  %i = tile.range 0 : tensor<64xi32>
  %all = arith.constant dense<64> : tensor<64xi32>
  %most = arith.constant dense<63> : tensor<64xi32>
  %always = arith.cmpi slt, %i, %all : tensor<64xi32>
  %mostly = arith.cmpi slt, %i, %most : tensor<64xi32>
  %xs = tile.splat %x : tensor<64x!p>
  %at = tile.addptr %xs, %i : tensor<64x!p>, tensor<64xi32>
  %v = tile.load %at if %always else %i : tensor<64x!p>
  tile.store %at, %v if %mostly : tensor<64x!p>
  return
}

// -----

// The loop's bounds limit its induction variable, and say nothing of what it carries.
// CHECK-LABEL: @carried
// CHECK: %[[SMALL:.*]] = arith.cmpi slt
// CHECK: tile.store %{{.*}} if %[[SMALL]]
func.func @carried(%x: !tile.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %eight = arith.constant 8 : i32
  %last = scf.for %k = %zero to %eight step %one iter_args(%v = %n) -> i32 : i32 {
    %small = arith.cmpi slt, %v, %eight : i32
    tile.store %x, %k if %small : !tile.ptr<i32>
    scf.yield %k : i32
  }
  return
}
