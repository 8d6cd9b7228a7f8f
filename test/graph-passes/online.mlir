// RUN: despina-opt %s --passes graph-online,graph-simplify | FileCheck %s
// RUN: despina-opt %s --emit plan | FileCheck %s --check-prefix PLAN

// The division leaves the product, so that the maximum and both sums share one loop.
// CHECK: %[[PEAK:.*]] = graph.reduce "fmax"
// CHECK: %[[TERMS:.*]] = graph.map "quick_exp"
// CHECK: %[[TOTAL:.*]] = graph.reduce "sum" %[[TERMS]][d0, d1], %[[PEAK]][d0] over [4096] {peaked}
// CHECK: %[[MIXED:.*]] = graph.reduce "sum" %[[TERMS]][d0, d2], %{{.*}}[d2, d1], %[[PEAK]][d0] over [4096] {peaked}
// CHECK: graph.map "div" %[[MIXED]][d0, d1], %[[TOTAL]][d0]

// PLAN-COUNT-1: for trip in range
// PLAN: tl.dot(
// PLAN: decay = tl.exp(
// PLAN: tl.dot(
// PLAN-NOT: for trip
// PLAN-NOT: @despina.jit
%q = graph.input "q" strides [64, 1] : [16384, 64] f32
%k = graph.input "k" strides [64, 1] : [4096, 64] f32
%v = graph.input "v" strides [64, 1] : [4096, 64] f32
%s = graph.reduce "sum" %q[d0, d2], %k[d1, d2] over [64] : [16384, 4096] f32
%m = graph.reduce "fmax" %s[d0, d1] over [4096] : [16384] f32
%d = graph.map "sub" %s[d0, d1], %m[d0] : [16384, 4096] f32
%e = graph.map "exp" %d[d0, d1] : [16384, 4096] f32
%l = graph.reduce "sum" %e[d0, d1] over [4096] : [16384] f32
%p = graph.map "div" %e[d0, d1], %l[d0] : [16384, 4096] f32
%y = graph.reduce "sum" %p[d0, d2], %v[d2, d1] over [4096] : [16384, 64] f32
%done = graph.output "y" strides [64, 1] = %y[d0, d1] : [16384, 64] f32
