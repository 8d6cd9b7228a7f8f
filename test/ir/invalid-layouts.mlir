// RUN: despina-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a layout has 5 lane bits, not 2}}
#short = #tile.layout<[1, 2]>

// -----

// expected-error @+1 {{each lane and warp bit selects its own index bit or none, but found 4}}
#twice = #tile.layout<[1, 2, 4, 8, 16], [4]>

// -----

// expected-error @+1 {{two elements share an offset}}
!folded = !tile.buffer<tensor<8xf32>, [1, 2, 3]>

// -----

#rows = #tile.layout<[1, 2, 0, 0, 0]>
#columns = #tile.layout<[1, 2, 4, 8, 16]>
func.func @broadcast(%x: tensor<4x1xf32, #rows>) {
  // expected-error @+1 {{the smaller tile's layout must be the projection of the larger's}}
  %y = tile.broadcast %x : tensor<4x1xf32, #rows> -> tensor<4x8xf32, #columns>
  return
}

// -----

#lanes = #tile.layout<[1, 2, 4, 0, 0]>
!ring = !tile.ring<2, [!tile.buffer<tensor<4xf32>, [1, 2]>]>
func.func @post(%x: tensor<8xf32, #lanes>) {
  %ring = tile.ring {bulk} : !ring
  // expected-error @+1 {{must keep the shape and the element type}}
  tile.post %x to %ring : tensor<8xf32, #lanes>, !ring
  return
}

// -----

#lanes = #tile.layout<[1, 2, 0, 0, 0]>
!ring = !tile.ring<2, [!tile.buffer<tensor<4xf32>, [1, 2]>]>
func.func @collect() {
  // expected-error @+1 {{is posted to, so it must be bulk}}
  %ring = tile.ring : !ring
  %x = tile.collect %ring : !ring -> tensor<4xf32, #lanes>
  return
}
