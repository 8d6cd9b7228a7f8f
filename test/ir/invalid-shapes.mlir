// RUN: despina-opt %s --split-input-file --verify-diagnostics

func.func @broadcast(%x: tensor<2x8xf32>) {
  // expected-error @+1 {{cannot repeat an axis of extent 2}}
  %y = tile.broadcast %x : tensor<2x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @reshape(%x: tensor<3x5xf32>) {
  // expected-error @+1 {{must keep the number of elements}}
  %y = tile.reshape %x : tensor<3x5xf32> -> tensor<16xf32>
  return
}

// -----

func.func @permute(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{the order must name each axis once}}
  %y = tile.permute %x [1, 1] : tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @slice(%x: tensor<8xf32>) {
  // expected-error @+1 {{reaches outside the source}}
  %y = tile.slice %x axis 0 from 2 by -1 : tensor<8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @concat(%x: tensor<2x3xf32>, %y: tensor<2x4xf32>) {
  // expected-error @+1 {{may differ only along axis 0}}
  %z = tile.concat %x, %y axis 0 : tensor<2x3xf32>, tensor<2x4xf32> -> tensor<4x3xf32>
  return
}

// -----

func.func @dot(%a: tensor<64x32xf16>, %b: tensor<64x64xf16>, %c: tensor<64x64xf32>) {
  // expected-error @+1 {{expects MxK and KxN operands and an MxN accumulator}}
  %d = tile.dot %a, %b, %c : tensor<64x32xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
  return
}

// -----

func.func @combiner(%x: tensor<8xf32>) {
  // expected-error @+1 {{the combiner must take two scalars of each source}}
  %y = tile.reduce %x axis 0 : tensor<8xf32> -> tensor<1xf32> {
  ^bb0(%a: f32):
    tile.yield %a : f32
  }
  return
}
