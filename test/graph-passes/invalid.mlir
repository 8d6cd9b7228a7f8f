// RUN: despina-opt %s --split-input-file --verify-diagnostics

%x = graph.input "x" strides [1] : [8] f32
// expected-error @+1 {{reads a tensor of rank 1 at 2 indices}}
%y = graph.map "exp" %x[d0, d0] : [8] f32

// -----

%x = graph.input "x" strides [1] : [8] f32
// expected-error @+1 {{names a variable or a symbol that does not exist}}
%y = graph.map "exp" %x[d1] : [8] f32

// -----

%x = graph.input "x" strides [1] : [8] f32
// expected-error @+1 {{has the unknown function 'gelu'}}
%y = graph.map "gelu" %x[d0] : [8] f32

// -----

%x = graph.input "x" strides [1] : [8] f32
// expected-error @+1 {{takes a value, and then the loop's carries}}
%y = graph.leave "each" %x[d0], %x[0] : [8] f32
