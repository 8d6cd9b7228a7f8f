# Control flow that leaves a value with no one type.
# RUN: not despina-opt %s --each-kernel --signature "*fp32, i32" 2>&1 \
# RUN:   | FileCheck %s --implicit-check-not=func.func
# ruff: noqa: B018

import despina
import despina.language as tl


@despina.jit
def tile_condition(p, n):
    # CHECK: :[[@LINE+2]]:8: error: a condition must be a scalar, but this is a 4-element int1 tile
    # CHECK: note: to choose element by element, use tl.where or a mask
    if tl.arange(0, 4) < n:
        pass


@despina.jit
def one_arm_only(p, n):
    if n > 0:
        x = 1
    # CHECK: :[[@LINE+2]]:17: error: 'x' has no one type and value here
    # CHECK: note: line {{[0-9]+}}: it is assigned in only one arm of this branch
    tl.store(p, x)


@despina.jit
def arms_differ(p, n):
    x = 0
    if n > 0:
        x = tl.load(p)
    # CHECK: :[[@LINE+2]]:17: error: 'x' has no one type and value here
    # CHECK: note: line {{[0-9]+}}: it is a float32 scalar if this condition holds, and an int32 scalar
    tl.store(p, x)


@despina.jit
def expression_arms_differ(p, n):
    # CHECK: :[[@LINE+2]]:5: error: this expression has no one type
    # CHECK: note: it is an int32 scalar if this condition holds, and a pointer<float32> scalar otherwise
    n if n > 0 else p


@despina.jit
def loop_changes_shape(p, n):
    total = 0.0
    for i in range(n):
        # CHECK: :[[@LINE+2]]:9: error: 'total' has no one type and value here
        # CHECK: note: line {{[0-9]+}}: it is a float32 scalar before this loop, and a 4-element float32 tile
        total += tl.load(p + tl.arange(0, 4))


@despina.jit
def inside_loop_only(p, n):
    for i in range(n):
        last = i
    # CHECK: :[[@LINE+2]]:17: error: 'last' has no one type and value here
    # CHECK: note: line {{[0-9]+}}: it is assigned only inside this loop
    tl.store(p, last)


@despina.jit
def results_differ(p, n):
    # CHECK: :[[@LINE+2]]:8: error: this function's result has no one type
    # CHECK: note: it is an int32 scalar if this condition holds, and a pointer<float32> scalar otherwise
    if n > 0:
        return n
    return p


@despina.jit
def float_bound(p, n):
    # CHECK: :[[@LINE+1]]:20: error: 'bound' of 'range' must be an integer scalar, but it is the float 1.5
    for i in range(1.5):
        pass


@despina.jit
def zero_step(p, n):
    # CHECK: :[[@LINE+1]]:26: error: the step must not be zero
    for i in range(0, n, 0):
        pass


@despina.jit
def two_variables(p, n):
    # CHECK: :[[@LINE+1]]:5: error: a loop over a range takes one variable
    for i, j in range(n):
        pass


@despina.jit
def over_a_tile(p, n):
    # CHECK: :[[@LINE+1]]:5: error: expected a tuple or a range, found a 4-element int32 tile
    for i in tl.arange(0, 4):
        pass


@despina.jit
def unrolled_to_run_time_bound(p, n):
    # CHECK: :[[@LINE+2]]:30: error: 'arg1' of 'static_range' must be a compile-time integer, but it is an
    # CHECK: note: its value is known only at run time; if it comes from a parameter, annotate that with ':
    for i in tl.static_range(n):
        pass


@despina.jit
def no_one_type_at_a_break(p, n):
    x = 1.0
    for i in range(n):
        if i == 2:
            if n > 5:
                x = p
            break
        x += 1
    # CHECK: :[[@LINE+1]]:17: error: 'x' has no one type and value here
    tl.store(p, x)


@despina.jit
def no_one_type_at_a_continue(p, n):
    x = 1.0
    for i in range(n):
        # CHECK: :[[@LINE+1]]:21: error: 'x' has no one type and value here
        tl.store(p, x)
        if i == 2:
            if n > 5:
                x = p
            continue


@despina.jit
def assignment_is_skipped(p, n):
    for i in tl.static_range(2):
        if i == n:
            break
        x = n
    # CHECK: :[[@LINE+2]]:17: error: 'x' has no one type and value here
    # CHECK: note: line {{[0-9]+}}: a 'break' or a 'continue' may skip its assignment
    tl.store(p, x)


COUNT = 5


@despina.jit
def local_hides_a_global(p, n):
    # CHECK: :[[@LINE+1]]:5: error: 'COUNT' is read before it is assigned
    COUNT += 1  # noqa: F823, F841


@despina.jit
def parentheses_forgotten(p, n):
    # CHECK: :[[@LINE+1]]:20: error: a kernel cannot contain comparisons joined by {{.*}} without parentheses
    tl.store(p, 0, n > 0 | n < 9)


@despina.jit
def assignment_in_a_test(p, n):
    # CHECK: :[[@LINE+1]]:12: error: ':=' cannot stand in a loop's test
    while (n := n - 1) > 0:
        pass


@despina.jit
def list_as_an_index(p, n):
    # CHECK: :[[@LINE+1]]:5: error: a list cannot index a tile
    tl.zeros((4, 4), tl.int32)[[0, 1]]
