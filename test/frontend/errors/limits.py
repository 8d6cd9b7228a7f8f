# Input past each limit is refused, and nothing overflows the stack.
# RUN: not despina-opt %s --each-kernel --signature "*fp32, i32" 2>&1 \
# RUN:   | FileCheck %s --implicit-check-not=func.func
# ruff: noqa: SIM102

import despina
import despina.language as tl


@despina.constexpr_function
def _spin():
    while True:
        pass


@despina.jit
def _descend(n):
    return _descend(n)


@despina.jit
def _guard(n, more):
    if more > 0 and n > 0:
        if n > 1:
            if n > 2:
                _guard(n, more - 1)


@despina.jit
def tile_elements(p, n):
    # CHECK: :[[@LINE+2]]:5: error: a tile of shape 1073741824 has more than the limit of 16777216 elements
    # CHECK: note: spread the work over more programs, or over a loop
    tl.arange(0, 2**30)


@despina.jit
def broadcast_elements(p, n):
    # CHECK: :[[@LINE+2]]:5: error: a tile of shape 65536x65536 has more than the limit of 16777216 elements
    # CHECK: note: spread the work over more programs, or over a loop
    tl.arange(0, 2**16)[:, None] + tl.arange(0, 2**16)


@despina.jit
def tile_rank(p, n):
    # CHECK: :[[@LINE+1]]:5: error: a tile may have at most 32 axes
    tl.zeros((1,) * 33, tl.int32)


@despina.jit
def integer_bits(p, n):
    # CHECK: :[[@LINE+1]]:5: error: this integer needs more than 256 bits
    2 ** (2**40)


@despina.jit
def tuple_length(p, n):
    # CHECK: :[[@LINE+1]]:5: error: this sequence is longer than the limit of 65536
    (0,) * 10**9


@despina.jit
def tuple_doubling(p, n):
    t = (n,)
    for i in tl.static_range(64):
        # CHECK: :[[@LINE+1]]:13: error: this sequence is longer than the limit of 65536
        t = (t, t)


@despina.jit
def tuple_depth(p, n):
    t = n
    for i in tl.static_range(1000):
        # CHECK: :[[@LINE+1]]:13: error: tuples are nested more than 200 deep
        t = (t,)


@despina.jit
def string_doubling(p, n):
    s = "x"
    for i in tl.static_range(64):
        # CHECK: :[[@LINE+1]]:9: error: this sequence is longer than the limit of 65536
        s += s


@despina.jit
def unrolled_trips(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot unroll 1000000000 trips; the limit is 65536
    # CHECK: note: a loop over 'range' is not unrolled
    for i in tl.static_range(10**9):
        pass


@despina.jit
def operations(p, n):
    for i in tl.static_range(60000):
        # CHECK: :[[@LINE+2]]:21: error: the kernel is too large: with calls inlined and loops unrolled, it
        # CHECK: note: a loop over 'range' is not unrolled
        n = n * n + n * n + n * n


@despina.jit
def steps(p, n):
    # CHECK: error: the kernel is too large: with calls inlined and loops unrolled, it takes more than 2000000
    # CHECK: note: a loop over 'range' is not unrolled
    _spin()


@despina.jit
def call_depth(p, n):
    # CHECK: error: calls are nested more than 128 deep
    # CHECK: note: every call is inlined, so a recursion must end at compile time
    _descend(n)


@despina.jit
def region_depth(p, n):
    # CHECK: error: branches, loops and early exits are nested more than 256 deep here
    _guard(n, 100)
