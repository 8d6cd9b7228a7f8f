// RUN: despina-opt %s --split-input-file --passes analyze-accesses | FileCheck %s

!p = !tile.ptr<f32>
// CHECK-LABEL: @row
func.func @row(%x: !p {tile.divisor = 16}, %y: !p, %even: i32 {tile.divisor = 2}) {
  %i = tile.range 0 : tensor<64xi32>
  %xs = tile.splat %x : tensor<64x!p>
  %at = tile.addptr %xs, %i : tensor<64x!p>, tensor<64xi32>
  %n = tile.splat %even : tensor<64xi32>
  %live = arith.cmpi slt, %i, %n : tensor<64xi32>
  // CHECK: tile.load {{.*}} {mask_run = 2 : i32, read_only, run = 4 : i32, span = 64 : i32}
  %v = tile.load %at if %live : tensor<64x!p>
  // The last element that `i <= n` admits starts a group.
  %upto = arith.cmpi sle, %i, %n : tensor<64xi32>
  // CHECK: tile.load {{.*}} {read_only, run = 4 : i32, span = 64 : i32}
  %w = tile.load %at if %upto : tensor<64x!p>
  %ys = tile.splat %y : tensor<64x!p>
  %to = tile.addptr %ys, %i : tensor<64x!p>, tensor<64xi32>
  // CHECK: tile.store {{.*}} {mask_run = 64 : i32, span = 64 : i32}
  tile.store %to, %v : tensor<64x!p>
  return
}

// -----

// -16 % 16 is 0 but -15 % 16 is -15, so only a non-negative dividend keeps its runs.
!p = !tile.ptr<f32>
// CHECK-LABEL: @remainders
func.func @remainders(%x: !p {tile.divisor = 16}) {
  %xs = tile.splat %x : tensor<64x!p>
  %m = arith.constant dense<16> : tensor<64xi32>
  %i = tile.range 0 : tensor<64xi32>
  %r = arith.remsi %i, %m : tensor<64xi32>
  %a = tile.addptr %xs, %r : tensor<64x!p>, tensor<64xi32>
  // CHECK: tile.load {{.*}} run = 4 : i32, span = 16 : i32}
  %v = tile.load %a : tensor<64x!p>
  %j = tile.range -32 : tensor<64xi32>
  %s = arith.remsi %j, %m : tensor<64xi32>
  %b = tile.addptr %xs, %s : tensor<64x!p>, tensor<64xi32>
  // CHECK: tile.load {{.*}} {mask_run = 64 : i32, read_only}
  %w = tile.load %b : tensor<64x!p>
  return
}

// -----

// Each trip moves the pointers by two elements. A group of the 6 rows is never part padding.
!p = !tile.ptr<f32>
// CHECK-LABEL: @loop
func.func @loop(%x: !p {tile.divisor = 16, tile.alias_group = 0}, %y: !p {tile.alias_group = 0},
                %n: i32, %pitch: i32 {tile.divisor = 16}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %two = arith.constant dense<2> : tensor<6x8xi32>
  %r = tile.range 0 : tensor<6xi32>
  %r1 = tile.reshape %r : tensor<6xi32> -> tensor<6x1xi32>
  %rows = tile.broadcast %r1 : tensor<6x1xi32> -> tensor<6x8xi32>
  %c = tile.range 0 : tensor<8xi32>
  %c1 = tile.reshape %c : tensor<8xi32> -> tensor<1x8xi32>
  %cols = tile.broadcast %c1 : tensor<1x8xi32> -> tensor<6x8xi32>
  %pitches = tile.splat %pitch : tensor<6x8xi32>
  %starts = arith.muli %cols, %pitches : tensor<6x8xi32>
  %offsets = arith.addi %rows, %starts : tensor<6x8xi32>
  %xs = tile.splat %x : tensor<6x8x!p>
  %first = tile.addptr %xs, %offsets : tensor<6x8x!p>, tensor<6x8xi32>
  %last = scf.for %k = %zero to %n step %one iter_args(%at = %first) -> tensor<6x8x!p> : i32 {
    // CHECK: tile.load {{.*}} {mask_run = 2 : i32, run = 2 : i32, span = 8 : i32}
    %v = tile.load %at : tensor<6x8x!p>
    %next = tile.addptr %at, %two : tensor<6x8x!p>, tensor<6x8xi32>
    scf.yield %next : tensor<6x8x!p>
  }
  %f = arith.constant 0.0 : f32
  tile.store %y, %f : !p
  return
}

// -----

// `multiple_of` speaks of each element of loaded values, but only of the starts of promised runs.
!p = !tile.ptr<f32>
// CHECK-LABEL: @hints
func.func @hints(%x: !p {tile.divisor = 16}, %table: !tile.ptr<i32>) {
  %i = tile.range 0 : tensor<64xi32>
  %ts = tile.splat %table : tensor<64x!tile.ptr<i32>>
  %t = tile.addptr %ts, %i : tensor<64x!tile.ptr<i32>>, tensor<64xi32>
  %j = tile.load %t : tensor<64x!tile.ptr<i32>>
  %aligned = tile.hint multiple_of [8] %j : tensor<64xi32>
  %runs = tile.hint max_contiguous [8] %aligned : tensor<64xi32>
  %xs = tile.splat %x : tensor<64x!p>
  %a = tile.addptr %xs, %runs : tensor<64x!p>, tensor<64xi32>
  // CHECK: tile.load {{.*}} run = 4 : i32, span = 8 : i32} : tensor<64x!tile.ptr<f32>>
  %v = tile.load %a : tensor<64x!p>
  return
}
