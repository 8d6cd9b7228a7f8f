# Indices and indexed assignments that cannot mean what they say.
# RUN: not despina-opt %s --each-kernel --signature "*fp32, i32" 2>&1 \
# RUN:   | FileCheck %s --implicit-check-not=func.func

import despina
import despina.language as tl


@despina.jit
def _clear(x):
    for i in range(4):
        # CHECK: :[[@LINE+2]]:9: error: nothing reads 'x' after this assignment
        # CHECK: note: a tile is a value, so only this variable changes
        x[i] = x[i] * 0


@despina.jit
def lost_in_a_helper(p, n):
    x = tl.arange(0, 4)
    _clear(x)
    tl.store(p, x.sum())


@despina.jit
def lost_in_a_row(p, n):
    x = tl.zeros((4, 4), tl.float32)
    for i in range(4):
        row = x[i]
        tl.store(p + i, row.sum())
        # CHECK: :[[@LINE+1]]:9: error: nothing reads 'row' after this assignment
        row[0] = 1


@despina.jit
def through_a_pointer(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot assign to a part of this value
    # CHECK: note: it is a pointer: write to memory with tl.store
    p[n] = 1


@despina.jit
def through_pointers(p, n):
    pointers = p + tl.arange(0, 4)
    # CHECK: note: their types differ; to write to memory, use tl.store
    pointers[n] = 1


@despina.jit
def into_a_list(p, n):
    sizes = [1, 2]
    # CHECK: note: only a tile takes one, and this is a tuple
    sizes[0] = 1


@despina.jit
def a_fraction_among_integers(p, n):
    x = tl.arange(0, 4)
    # CHECK: note: int32 cannot hold it
    x[:2] /= 2


@despina.jit
def another_shape(p, n):
    x = tl.arange(0, 8)
    # CHECK: note: it does not broadcast to that part's shape, 3
    x[:3] = x[4:]


@despina.jit
def run_time_length(p, n):
    # CHECK: :[[@LINE+1]]:5: error: a slice's length must be known at compile time
    tl.arange(0, 8)[n : 2 * n]


@despina.jit
def many_indices(p, n):
    # CHECK: :[[@LINE+1]]:5: error: a tile's index must be an integer scalar, but it is a 2-element int32 tile
    tl.arange(0, 8)[tl.arange(0, 2)]
