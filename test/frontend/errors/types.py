# Operands, casts and shapes that do not fit together.
# RUN: not despina-opt %s --each-kernel --signature "*fp32, i32" 2>&1 \
# RUN:   | FileCheck %s --implicit-check-not=func.func

import despina
import despina.language as tl


@despina.jit
def shapes_differ(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot broadcast a 16-element int32 tile with a 24-element int32 tile
    # CHECK: note: the extents 16 and 24 differ, and neither is 1
    tl.arange(0, 16) + tl.arange(0, 24)


@despina.jit
def three_shapes(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot broadcast the shape 4 with an 8-element int32 tile
    # CHECK: note: the extents 4 and 8 differ, and neither is 1
    tl.where(tl.arange(0, 4) > 0, tl.arange(0, 8), 0)


@despina.jit
def broadcast_narrower(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot broadcast a 4-element int32 tile to the shape 2x3
    tl.broadcast_to(tl.arange(0, 4), (2, 3))


@despina.jit
def mixed_signs(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot apply '//' to a uint32 scalar and an int32 scalar
    # CHECK: note: one is signed and the other is not; cast one with '.to'
    n.to(tl.uint32) // n


@despina.jit
def literal_out_of_range(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot apply '+' to a uint8 scalar and the integer 300
    # CHECK: note: 300 is outside the range of uint8; cast the other operand with '.to'
    n.to(tl.uint8) + 300


@despina.jit
def negative_literal(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot apply '+' to a uint32 scalar and the integer -1
    # CHECK: note: -1 is outside the range of uint32; cast the other operand with '.to'
    n.to(tl.uint32) + -1


@despina.jit
def literal_too_wide(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot apply '+' to an int32 scalar and the integer 18446744073709551616
    # CHECK: note: 18446744073709551616 does not fit in 64 bits
    n + 2**64


@despina.jit
def stored_literal_too_wide(p, n):
    # CHECK: :[[@LINE+1]]:5: error: the integer 18446744073709551616 does not fit in 64 bits
    tl.store(p, 2**64)


@despina.jit
def fp8_with_integer(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot apply '+' to a float8e5 scalar and an int32 scalar
    # CHECK: note: they have no common type; cast one with '.to'
    tl.load(p).to(tl.float8e5) + n


@despina.jit
def floor_divided_floats(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot apply '//' to a float32 scalar and the integer 2
    # CHECK: note: '//' takes integers
    tl.load(p) // 2


@despina.jit
def inverted_float(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot apply '~' to a float32 scalar
    ~tl.load(p)


@despina.jit
def pointer_power(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot apply '**' to a pointer<float32> scalar and the integer 2
    p**2


@despina.jit
def matmul_operator(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot multiply fp32[4, 4] by fp32[3]: the inner sizes 4 and 3 differ
    tl.zeros((4, 4), tl.float32) @ tl.zeros((3,), tl.float32)


@despina.jit
def pointer_times(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot apply '*' to a pointer<float32> scalar and the integer 2
    p * 2


@despina.jit
def pointer_plus_float(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot apply '+' to a pointer<float32> scalar and the float 0.5
    # CHECK: note: a pointer moves by an integer
    p + 0.5


@despina.jit
def none_operand(p, n):
    # CHECK: :[[@LINE+1]]:5: error: cannot apply '+' to an int32 scalar and None
    n + None


@despina.jit
def pointer_to_int32(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot cast a pointer<float32> scalar to int32
    # CHECK: note: a pointer converts to another pointer, to a 64-bit integer or to int1
    p.to(tl.int32)


@despina.jit
def bitcast_widths(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot bitcast an int32 scalar to float16
    # CHECK: note: the widths 32 and 16 differ
    n.to(tl.float16, bitcast=True)


@despina.jit
def rounding_upward(p, n):
    # CHECK: :[[@LINE+1]]:31: error: a rounding mode applies only to a cast to a narrower float, not to one
    tl.load(p).to(tl.float64, fp_downcast_rounding="rtz")


@despina.jit
def foreign_float(p, n):
    # CHECK: :[[@LINE+2]]:5: error: there are no values of type float8e4b8
    # CHECK: note: NVIDIA's 8-bit floats are tl.float8e4nv and tl.float8e5
    tl.load(p).to(tl.float8e4b8)


@despina.jit
def not_a_type(p, n):
    # CHECK: :[[@LINE+1]]:10: error: 'dtype' of 'to' must be a type, such as tl.float32, but it is the
    n.to(float)


@despina.jit
def integer_exponential(p, n):
    # CHECK: :[[@LINE+2]]:12: error: 'x' of 'exp' must be a float of 16 bits or more, but it is an int32 scalar
    # CHECK: note: cast it with '.to(tl.float32)'
    tl.exp(n)


@despina.jit
def integer_fdiv(p, n):
    # CHECK: :[[@LINE+1]]:13: error: 'x' of 'fdiv' must be a float, but it is an int32 scalar
    tl.fdiv(n, 2)


@despina.jit
def integer_fma(p, n):
    # CHECK: :[[@LINE+1]]:5: error: 'fma' takes floats of 16 bits or more, not int32
    tl.fma(n, n, n)


@despina.jit
def short_umulhi(p, n):
    # CHECK: :[[@LINE+1]]:5: error: 'umulhi' takes 32-bit and 64-bit integers, not int16
    tl.umulhi(n.to(tl.int16), n.to(tl.int16))


@despina.jit
def pointer_abs(p, n):
    # CHECK: :[[@LINE+1]]:12: error: 'x' of 'abs' must be a number, but it is a pointer<float32> scalar
    tl.abs(p)


@despina.jit
def no_overload(p, n):
    # CHECK: :[[@LINE+2]]:5: error: 'pow' cannot take an int32 scalar and the float 2.0
    # CHECK: note: it takes (float32, int32) or (float64, int32) or (float32, float32) or (float64, float64)
    tl.extra.libdevice.pow(n, 2.0)


@despina.jit
def dot_inner_sizes(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot multiply a 64x32 tile by a 64x64 tile
    # CHECK: note: the inner sizes 32 and 64 differ
    tl.dot(tl.zeros((64, 32), tl.float16), tl.zeros((64, 64), tl.float16))


@despina.jit
def dot_vectors(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot multiply a 4 tile by a 4 tile
    # CHECK: note: both must be matrices, or batches of matrices with as many axes
    tl.dot(tl.zeros((4,), tl.float16), tl.zeros((4,), tl.float16))


@despina.jit
def dot_batches(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot multiply a 2x4x4 tile by a 3x4x4 tile
    # CHECK: note: their batch sizes differ
    tl.dot(tl.zeros((2, 4, 4), tl.float16), tl.zeros((3, 4, 4), tl.float16))


@despina.jit
def dot_types(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot multiply float16 by float32
    # CHECK: note: both operands must have one type; cast one with '.to'
    tl.dot(tl.zeros((4, 4), tl.float16), tl.zeros((4, 4), tl.float32))


@despina.jit
def dot_wide_integers(p, n):
    # CHECK: :[[@LINE+2]]:5: error: cannot multiply int32 by int32
    # CHECK: note: 'dot' takes floats and 8-bit integers
    tl.dot(tl.zeros((4, 4), tl.int32), tl.zeros((4, 4), tl.int32))


@despina.jit
def dot_accumulator(p, n):
    x = tl.zeros((4, 4), tl.float16)
    # CHECK: :[[@LINE+1]]:18: error: 'acc' of 'dot' must be a 4x4 float32 tile, but it is a 4x4 float64 tile
    tl.dot(x, x, x.to(tl.float64))


@despina.jit
def dot_bfloat16_result(p, n):
    x = tl.zeros((4, 4), tl.bfloat16)
    # CHECK: :[[@LINE+2]]:18: error: 'out_dtype' of 'dot' must be float32 or float16, but it is the type
    # CHECK: note: cast the result with '.to'
    tl.dot(x, x, out_dtype=tl.bfloat16)


@despina.jit
def dot_two_precisions(p, n):
    x = tl.zeros((4, 4), tl.float32)
    # CHECK: :[[@LINE+1]]:42: error: give 'input_precision' or 'allow_tf32', not both
    tl.dot(x, x, input_precision="ieee", allow_tf32=False)


@despina.jit
def scaled_format(p, n):
    x = tl.zeros((32, 32), tl.uint8)
    # CHECK: :[[@LINE+1]]:5: error: a format must be 'e2m1', 'e4m3', 'e5m2', 'bf16' or 'fp16', not 'e3m4'
    tl.dot_scaled(x, None, "e3m4", x, None, "e4m3")


@despina.jit
def scaled_shape(p, n):
    x = tl.zeros((32, 32), tl.uint8)
    # CHECK: :[[@LINE+1]]:5: error: one scale for each 32 elements makes the shape (32, 1), not (32, 32)
    tl.dot_scaled(x, x, "e4m3", x, None, "e4m3")
