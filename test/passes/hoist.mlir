// RUN: despina-opt %s --split-input-file --passes hoist | FileCheck %s

!p = !tile.ptr<i32>
// CHECK-LABEL: @guarded
// CHECK: %[[RUNS:.*]] = arith.cmpi sgt
// CHECK: tile.load %{{.*}} if %[[RUNS]]
// CHECK: arith.muli
// CHECK: arith.divsi
// CHECK: scf.for
// CHECK-NEXT: tile.store
func.func @guarded(%x: !p, %out: !p, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.for %k = %zero to %n step %one : i32 {
    %v = tile.load %x : !p
    %square = arith.muli %v, %v : i32
    %share = arith.divsi %square, %n : i32
    tile.store %out, %share : !p
  }
  return
}

// -----

!p = !tile.ptr<i32>
// CHECK-LABEL: @overlapping
// CHECK: scf.for
// CHECK-NEXT: tile.load
func.func @overlapping(%x: !p {tile.alias_group = 0}, %out: !p {tile.alias_group = 0}, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.for %k = %zero to %n step %one : i32 {
    %v = tile.load %x : !p
    %next = arith.addi %v, %one : i32
    tile.store %out, %next : !p
  }
  return
}

// -----

// The atomic may be how this program learns that another has written `x`.
!p = !tile.ptr<i32>
// CHECK-LABEL: @synchronizing
// CHECK: tile.atomic
// CHECK-NEXT: tile.load
func.func @synchronizing(%x: !p, %flag: !p, %out: !p, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  scf.for %k = %zero to %n step %one : i32 {
    %seen = tile.atomic add acq_rel gpu %flag, %zero : !p
    %v = tile.load %x : !p
    %w = arith.muli %v, %seen : i32
    tile.store %out, %w : !p
  }
  return
}
