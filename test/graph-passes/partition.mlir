// RUN: despina-opt %s --split-input-file --passes graph-offer-copies,graph-partition,graph-choose-orders | FileCheck %s

// A mean is cheaper to compute twice than to store.
// CHECK-LABEL: module
// CHECK-NOT: reason
// CHECK: graph.map "add" {{.*}} {kernel = 0 : i64}
// CHECK-NOT: kernel
%x = graph.input "x" strides [4096, 64, 1] : [64, 64, 64] f32
%total = graph.reduce "sum" %x[d0, d1, d2] over [64] : [64, 64] f32
%y = graph.map "add" %total[d0, d1], %total[d1, d0] : [64, 64] f32
%done = graph.output "y" strides [64, 1] = %y[d0, d1] : [64, 64] f32

// -----

// A wide layer is not. The next product's batch is stored outermost.
// CHECK-LABEL: module
// CHECK: graph.reduce {{.*}} over [128] {kernel = 0 : i64, order = array<i64: 2, 0, 1>, reason = "computing it where
%x = graph.input "x" strides [32768, 128, 1] : [256, 256, 128] bf16
%w = graph.input "w" strides [128, 1] : [128, 128] bf16
%a = graph.reduce "sum" %x[d0, d1, d3], %w[d2, d3] over [128] : [256, 256, 128] bf16
%y = graph.reduce "sum" %a[d1, d3, d0], %a[d2, d3, d0] over [256] : [128, 256, 256] bf16
%done = graph.output "y" strides [65536, 256, 1] = %y[d0, d1, d2] : [128, 256, 256] bf16

// -----

// A convolution's weights no longer have their taps innermost.
// CHECK-LABEL: module
// CHECK: graph.map "cast" {{.*}} order = array<i64: {{.}}, {{.}}, {{[01]}}>
%x = graph.input "x" strides [65536, 1] : [256, 65536] bf16
%w = graph.input "w" strides [768, 3, 1] : [256, 256, 3] bf16
%y = graph.reduce "sum" %w[d0, d2, d3], %x[d2, d1 + d3 * 8] over [256, 3] : [256, 65520] bf16
%done = graph.output "y" strides [65520, 1] = %y[d0, d1] : [256, 65520] bf16
