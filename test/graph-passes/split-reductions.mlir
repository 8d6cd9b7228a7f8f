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

// A weight's gradient has small tiles enough, but takes parts so that its tiles can be large.
// CHECK: graph.reduce "sum" %{{.*}} over [4096] {{.*}}: [8, 512, 512] f32
%rows = graph.input "rows" strides [512, 1] : [32768, 512] bf16
%gram = graph.reduce "sum" %rows[d2, d0], %rows[d2, d1] over [32768] : [512, 512] bf16
%third = graph.output "gram" strides [512, 1] = %gram[d0, d1] : [512, 512] bf16
