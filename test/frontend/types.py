# The type of each kind of expression, checked at compile time, and the operations behind some casts.
# RUN: despina-opt %s --each-kernel --signature "*i1, i32:1" | FileCheck %s

import despina
import despina.language as tl


@despina.jit
def _of(dtype):
    return tl.full((4,), 1, dtype)


@despina.jit
def _has(value, dtype):
    tl.static_assert(value.dtype == dtype, f"found {value.dtype}, expected {dtype}")


# CHECK-LABEL: @promotion
@despina.jit
def promotion(p, one):
    for a, b, common in (
        (tl.int8, tl.int16, tl.int16),
        (tl.int32, tl.uint32, tl.uint32),
        (tl.int64, tl.uint32, tl.int64),
        (tl.int1, tl.int8, tl.int8),
        (tl.int64, tl.float16, tl.float16),
        (tl.int8, tl.bfloat16, tl.float32),
        (tl.float16, tl.bfloat16, tl.float16),
        (tl.bfloat16, tl.bfloat16, tl.bfloat16),
        (tl.float8e5, tl.float8e4nv, tl.float16),
        (tl.float32, tl.float64, tl.float64),
    ):
        _has(_of(a) + _of(b), common)
        _has(_of(b) * _of(a), common)
    _has(_of(tl.float16) / _of(tl.float16), tl.float32)
    _has(_of(tl.bfloat16) % 2, tl.float32)
    _has(_of(tl.int64) / 2, tl.float32)


# A literal takes the type of its partner, unless it is of a higher kind or has been assigned.
# CHECK-LABEL: @literals
@despina.jit
def literals(p, one):
    _has(_of(tl.uint8) + 1, tl.uint8)
    _has(_of(tl.float16) * 0.1, tl.float16)
    _has(_of(tl.int8) * 0.1, tl.float32)
    _has(_of(tl.int1) + 1, tl.int32)
    _has(tl.where(one > 0, _of(tl.bfloat16), 0.0), tl.bfloat16)
    _has(tl.maximum(_of(tl.float16), 0.0), tl.float16)
    tenth = 0.1
    _has(_of(tl.float16) * tenth, tl.float32)
    fixed: tl.constexpr = 0.1
    _has(_of(tl.float16) * fixed, tl.float16)
    for number, dtype in (
        (2**31, tl.uint32),
        (-(2**31) - 1, tl.int64),
        (2**63, tl.uint64),
        (1e300, tl.float64),
    ):
        _has(tl.to_tensor(number), dtype)


# CHECK-LABEL: @reductions
@despina.jit
def reductions(p, one):
    _has(tl.sum(_of(tl.int8)), tl.int32)
    _has(tl.sum(_of(tl.int1)), tl.uint32)
    _has(tl.sum(_of(tl.float16)), tl.float16)
    _has(tl.max(_of(tl.float16)), tl.float32)
    _has(tl.max(_of(tl.float16), 0, return_indices=True)[0], tl.float16)
    _has(tl.min(_of(tl.uint8)), tl.int32)
    _has(tl.cumsum(_of(tl.bfloat16)), tl.bfloat16)


# A boolean is a byte in memory, and an argument that equals 1 is a constant in the IR alone.
# CHECK-LABEL: @booleans(%arg0: !tile.ptr<i8>
# CHECK: %[[ONE:.*]] = arith.constant 1 : i32
# CHECK: tile.addptr %arg0, %[[ONE]]
# CHECK: arith.cmpi ne, %{{.*}} : i8
# CHECK: arith.extui %{{.*}} : i1 to i8
@despina.jit
def booleans(p, one):
    _has(one, tl.int32)
    tl.store(p, ~tl.load(p + one))


# What wraps whatever the size of the arrays is marked so.
# CHECK-LABEL: @wrapping
# CHECK: arith.muli %{{[0-9]+}}, %{{[a-z0-9_]+}} : i32
# CHECK: arith.extsi %{{[0-9]+}} : i32 to i64
# CHECK: arith.muli %{{.*}} {tile.wraps} : i32
# CHECK: arith.extui %{{.*}} : i32 to i64
@despina.jit
def wrapping(p, one):
    i = tl.program_id(0)
    tl.store(p + (i * 3).to(tl.int64) + i.to(tl.uint32) * 3, True)


# CHECK-LABEL: @float_casts
# CHECK: arith.extf %{{.*}} : f16 to f32
# CHECK-NEXT: arith.truncf %{{.*}} : f32 to bf16
# CHECK-NEXT: arith.truncf %{{.*}} toward_zero : bf16 to f8E5M2
@despina.jit
def float_casts(p, one):
    x = tl.program_id(0).to(tl.float16).to(tl.bfloat16).to(tl.float8e5, fp_downcast_rounding="rtz")
    tl.store(p.to(tl.pointer_type(tl.float8e5)), x)
