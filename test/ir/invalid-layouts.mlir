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
