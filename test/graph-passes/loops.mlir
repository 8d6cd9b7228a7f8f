// RUN: despina-opt %s --split-input-file --emit plan --verify-diagnostics | FileCheck %s

// CHECK: state = start
// CHECK-NEXT: for step in range(100):
// CHECK-NEXT: x = tl.load(x_ptr + step * 4096 + i)
// CHECK: tl.store({{.*}} + step * 4096 + i,
// CHECK: state = state_next
%x = graph.input "x" strides [4096, 1] : [100, 4096] f32
%start = graph.input "start" strides [1] : [4096] f32
%h = graph.state 0 : [100, 4096] f32
%next = graph.map "add" %h[d0, d1], %x[d0, d1] : [100, 4096] f32
%carry = graph.carry %h[d0, d1], %start[d1], %next[d0, d1] : [100, 4096] f32
%totals = graph.leave "each" %next[d0, d1], %carry[0, 0] : [100, 4096] f32
%done = graph.output "totals" strides [4096, 1] = %totals[d0, d1] : [100, 4096] f32

// -----

// Each trip would need its neighbour's state, and that its own neighbour's.
%start = graph.input "start" strides [1] : [100000] f32
%h = graph.state 7 : [100, 100000] f32
%next = graph.map "add" %h[d0, d1], %h[d0, d1 - 1] : [100, 100000] f32
// expected-error @+1 {{the loop with state 7 does not fit in one program}}
%carry = graph.carry %h[d0, d1], %start[d1], %next[d0, d1] : [100, 100000] f32
%last = graph.leave "last" %h[0, d0], %carry[0, 0] : [100000] f32
%done = graph.output "last" strides [1] = %last[d0] : [100000] f32
