// RUN: despina-opt %s --passes graph-refine | FileCheck %s

// CHECK: %[[Y:.*]] = graph.map "exp" %{{.*}}[d1, d0] : [s0, 16] f32
// CHECK-NEXT: graph.output "y" strides [16, 1] = %[[Y]][d0, d1] : [s0, 16] f32
module attributes {graph.symbols = [[2, 40]]} {
  %x = graph.input "x" strides [s0, 1] : [16, s0] f32
  %y = graph.map "exp" %x[d0 mod 16, d0 floordiv 16] : [s0 * 16] f32
  %done = graph.output "y" strides [1] = %y[d0] : [s0 * 16] f32
}
