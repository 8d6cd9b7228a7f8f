// RUN: despina-opt %s --split-input-file --passes graph-simplify | FileCheck %s

// A copy becomes its reader's indices, and a repeated op goes.
// CHECK: %[[X:.*]] = graph.input
// CHECK-NEXT: %[[Y:.*]] = graph.map "exp" %[[X]][1, d0] : [8] f32
// CHECK-NEXT: graph.map "add" %[[Y]][d0], %[[Y]][d0]
%x = graph.input "x" strides [8, 1] : [4, 8] f32
%t = graph.map "copy" %x[d1, d0] : [8, 4] f32
%y = graph.map "exp" %t[d0, 1] : [8] f32
%z = graph.map "exp" %x[1, d0] : [8] f32
%s = graph.map "add" %y[d0], %z[d0] : [8] f32
%done = graph.output "s" strides [1] = %s[d0] : [8] f32

// -----

// A sum of products over a concatenation is a product for each piece.
// CHECK: graph.reduce "sum" %{{.*}}[d0, d2], %{{.*}}[d2, d1] over [16]
// CHECK-NEXT: graph.reduce "sum" %{{.*}}[d0, d2], %{{.*}}[d2 + 16, d1] over [8]
// CHECK-NEXT: graph.map "add"
%a = graph.input "a" strides [16, 1] : [4, 16] f32
%b = graph.input "b" strides [8, 1] : [4, 8] f32
%w = graph.input "w" strides [32, 1] : [24, 32] f32
%joined = graph.choose %a[d0, d1], %b[d0, d1 - 16] where [15 - d1] : [4, 24] f32
%terms = graph.map "mul" %joined[d0, d2], %w[d2, d1] : [4, 32, 24] f32
%y = graph.reduce "sum" %terms[d0, d1, d2] over [24] : [4, 32] f32
%done = graph.output "y" strides [32, 1] = %y[d0, d1] : [4, 32] f32
