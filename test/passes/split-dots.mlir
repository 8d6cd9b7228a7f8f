// RUN: despina-opt %s --split-input-file --passes split-dots --arch sm_80 | FileCheck %s

// CHECK-LABEL: @accurate
// CHECK: arith.truncf %arg0 toward_zero
// CHECK-COUNT-6: tile.dot {{.*}} tensor<16x16xbf16>
// CHECK-NOT: tile.dot
// CHECK: arith.maxnumf
// CHECK: arith.addf %arg1
func.func @accurate(%a: tensor<16x16xf32>, %c: tensor<16x16xf32>) {
  %d = tile.dot %a, %a, %c : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
  return
}

// -----

// CHECK-LABEL: @tf32x3
// CHECK: tile.round_to_tf32
// CHECK-COUNT-3: tile.dot {{.*}} {precision = 1 : i32}
// CHECK-NOT: tile.dot
func.func @tf32x3(%a: tensor<16x16xf32>) {
  %d = tile.dot %a, %a, %a {precision = 2 : i32} : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
  return
}

// -----

// CHECK-LABEL: @ieee_stays
// CHECK-NEXT: tile.dot %arg0, %arg0, %arg0
// CHECK-NEXT: return
func.func @ieee_stays(%a: tensor<16x16xf32>) {
  %d = tile.dot %a, %a, %a {precision = 5 : i32} : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
  return
}

// -----

// CHECK-LABEL: @narrow
// CHECK: tile.dot {{.*}} tensor<32x32xf16>, tensor<32x32xf16> -> tensor<32x32xf32>
// CHECK-NEXT: arith.truncf {{.*}} to tensor<32x32xf16>
func.func @narrow(%a: tensor<32x32xf8E5M2>, %c: tensor<32x32xf16>) {
  %d = tile.dot %a, %a, %c : tensor<32x32xf8E5M2>, tensor<32x32xf8E5M2> -> tensor<32x32xf16>
  return
}
