# Names, calls and compile-time Python.
# RUN: not despina-opt %s --each-kernel --signature "*fp32, i32" 2>&1 \
# RUN:   | FileCheck %s --implicit-check-not=func.func
# ruff: noqa: B015, B018, F401, F821, F841, PLR0133, RUF059

import math
from typing import NamedTuple

import despina
import despina.language as tl
import numpy as np

LANES = tl.arange(0, 4)
TUNED = 1
if np.random.rand() > 0.5:
    TUNED = 2


class Pair(NamedTuple):
    first: int
    second: int


@despina.jit
def misspelt_variable(p, n):
    length = n
    # CHECK: :[[@LINE+2]]:17: error: 'lenght' is not defined
    # CHECK: note: did you mean 'length'?
    tl.store(p, lenght)


@despina.jit
def misspelt_function(p, n):
    # CHECK: :[[@LINE+2]]:5: error: the module 'tl' has no attribute 'arrange'
    # CHECK: note: did you mean 'arange'?
    tl.arrange(0, 4)


@despina.jit
def misspelt_method(p, n):
    # CHECK: :[[@LINE+2]]:5: error: an int32 scalar has no attribute 'reshaep'
    # CHECK: note: did you mean 'reshape'?
    n.reshaep(1)


@despina.jit
def misspelt_keyword(p, n):
    # CHECK: :[[@LINE+2]]:16: error: 'load' has no parameter named 'maks'
    # CHECK: note: did you mean 'mask'?
    tl.load(p, maks=n > 0)


@despina.jit
def missing_prefix(p, n):
    # CHECK: :[[@LINE+2]]:5: error: 'arange' is not defined
    # CHECK: note: did you mean 'tl.arange'?
    arange(0, 4)


@despina.jit
def moved_to_libdevice(p, n):
    # CHECK: :[[@LINE+2]]:5: error: the module 'tl' has no attribute 'tanh'
    # CHECK: note: it is in tl.extra.libdevice
    tl.math.tanh(1.0)


@despina.jit
def function_as_method(p, n):
    # CHECK: :[[@LINE+2]]:5: error: an int32 scalar has no attribute 'maximum'
    # CHECK: note: did you mean the function 'tl.maximum'?
    n.maximum(1)


@despina.jit
def read_too_early(p, n):
    # CHECK: :[[@LINE+1]]:5: error: 'total' is read before it is assigned
    total += 1


@despina.jit
def foreign_import(p, n):
    # CHECK: :[[@LINE+2]]:5: error: 'np' stands for 'numpy', which is not part of the language
    # CHECK: note: a kernel file is read and never run, so it can import only from despina, triton, math and the
    np.float32


@despina.jit
def set_by_running(p, n):
    # CHECK: :[[@LINE+2]]:5: error: 'TUNED' is set on line {{[0-9]+}} by a statement that would have to be run
    # CHECK: note: a kernel file is read and never run; it understands imports, top-level constants and @jit
    TUNED + 1


@despina.jit
def top_level_tile(p, n):
    # CHECK: error: outside a kernel only constants can be computed, but this is a 4-element int32 tile
    LANES + 1


@despina.jit
def missing_argument(p, n):
    # CHECK: :[[@LINE+1]]:5: error: 'store' needs a value for 'value'
    tl.store(p)


@despina.jit
def extra_argument(p, n):
    # CHECK: :[[@LINE+1]]:17: error: 'exp' takes at most 1 positional argument
    tl.exp(1.0, 2.0)


@despina.jit
def repeated_argument(p, n):
    # CHECK: :[[@LINE+1]]:17: error: 'exp' is given 'x' twice
    tl.exp(1.0, x=2.0)


@despina.jit
def missing_field(p, n):
    # CHECK: :[[@LINE+1]]:5: error: 'Pair' needs a value for 'second'
    Pair(1)


@despina.jit
def not_callable(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot call an int32 scalar
    n(1)


@despina.jit
def not_indexable(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot index the type float32
    tl.float32[0]


@despina.jit
def class_call(p, n):
    # CHECK: :[[@LINE+1]]:5: error: 'tensor' is a class that a kernel cannot call
    tl.tensor(n)


@despina.jit
def failed_assertion(p, n):
    # CHECK: :[[@LINE+1]]:5: error: static assertion failed: 2 is too large
    tl.static_assert(2 < 1, f"{2} is too large")


@despina.jit
def run_time_assertion(p, n):
    # CHECK: :[[@LINE+2]]:22: error: 'cond' of 'static_assert' must be known at compile time, but it is an
    # CHECK: note: use tl.device_assert
    tl.static_assert(n > 0)


@despina.jit
def raised(p, n):
    # CHECK: :[[@LINE+1]]:5: error: no way with pointer<fp32>
    raise ValueError(f"no way with {p.dtype}")


@despina.jit
def division_by_zero(p, n):
    # CHECK: :[[@LINE+1]]:5: error: division by zero
    1 // 0


@despina.jit
def negative_shift(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot shift by a negative count
    1 << -1


@despina.jit
def constant_operands(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot apply '-' to the string 'a' and the integer 1
    "a" - 1


@despina.jit
def outside_domain(p, n):
    # CHECK: :[[@LINE+1]]:14: error: 'x' of 'log' must be in the function's domain, but it is the integer -1
    math.log(-1)


@despina.jit
def infinite_integer(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot make an integer of the float inf
    int(float("inf"))


@despina.jit
def run_time_conversion(p, n):
    # CHECK: :[[@LINE+2]]:11: error: 'x' of 'float' must be known at compile time, but it is an int32 scalar
    # CHECK: note: for run-time values there are '.to' and the functions of 'tl'
    float(n)


@despina.jit
def unknown_tuple_order(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot apply '<' to a tuple (an int32 scalar, the integer 1) and the tuple
    # CHECK: note: both must be known at compile time
    (n, 1) < (2, 1)


@despina.jit
def unpack_count(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot unpack 3 values into 2 targets
    a, b = 1, 2, 3


@despina.jit
def unpack_scalar(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot unpack an int32 scalar
    a, b = n


@despina.jit
def dictionary(p, n):
    # CHECK: :[[@LINE+1]]:5: error: a kernel cannot contain a set, or a dictionary with 'for' or '**'
    {1, 2}


@despina.jit
def import_statement(p, n):
    # CHECK: :[[@LINE+1]]:5: error: a kernel cannot contain 'import' statements
    import math


@despina.jit
def run_time_filter(p, n):
    # CHECK: :[[@LINE+1]]:29: error: a comprehension's condition must be known at compile time
    [i for i in range(4) if i < n]
