// RUN: despina-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{cannot have "sm_70" for "tile.target"}}
module attributes {tile.target = "sm_70"} {}

// -----

// expected-error @below {{cannot have "round" for "tile.grid_mode"}}
module attributes {tile.grid_mode = "round"} {}

// -----

func.func @unknown() {
  // expected-error @below {{cannot have the mark "tile.fussed"}}
  %0 = tile.range 0 {tile.fussed} : tensor<4xi32>
  return
}

// -----

func.func @misplaced(%a: i32) {
  // expected-error @below {{cannot have the mark "tile.non_negative"}}
  %0 = arith.divsi %a, %a {tile.non_negative} : i32
  return
}

// -----

!ring = !tile.ring<2, [!tile.buffer<tensor<2xf32>, [1]>]>
func.func @never_committed() {
  %ring = tile.ring : !ring
  // expected-error @below {{takes a slot that is not committed}}
  %slot = tile.acquire %ring : !ring
  return
}

// -----

!ring = !tile.ring<2, [!tile.buffer<tensor<2xf32>, [1]>]>
func.func @too_many_pending() {
  %ring = tile.ring : !ring
  // expected-error @below {{cannot leave so many slots pending}}
  %slot = tile.await %ring {pending = 2 : i32} : !ring
  return
}
