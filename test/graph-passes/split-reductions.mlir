// RUN: despina-opt %s --passes graph-split-reductions | FileCheck %s

// CHECK: %[[PARTS:.*]] = graph.reduce "sum" %{{.*}}[0, d0 * 8192 + d1] over [8192] where {{.*}} : [9] f32
// CHECK-NEXT: graph.reduce "sum" %[[PARTS]][d0] over [9] : [] bf16
%x = graph.input "x" strides [70000, 1] : [1000, 70000] bf16
%one = graph.reduce "sum" %x[0, d0] over [70000] : [] bf16
%first = graph.output "one" strides [] = %one[] : [] bf16

// There are results enough to fill the GPU.
// CHECK: graph.reduce "sum" %{{.*}}[d0, d1] over [70000] : [1000] bf16
%each = graph.reduce "sum" %x[d0, d1] over [70000] : [1000] bf16
%second = graph.output "each" strides [1] = %each[d0] : [1000] bf16
