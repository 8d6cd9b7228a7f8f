"""Operators and elementwise functions, over every type."""

import math

import numpy as np
import pytest

import despina
import despina.language as tl
from despina.language.extra import libdevice

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
SHAPES = {1: (3, 7), 4: (256,), 8: (2, 5, 33)}


@despina.jit
def integer_operators(a, b, divisor, count):
    return (
        *(a + b, a - b, a * b, a // divisor, a % divisor, -a, ~a, tl.abs(a), a & b, a | b, a ^ b),
        *(a << count, a >> count, tl.minimum(a, b), tl.maximum(a, b), tl.where(a < b, a, 5), 100 - a, a // 4),
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators(check, dtype, warps):
    a, b = (check.sample(SHAPES[warps], dtype) for _ in range(2))
    divisor = check.sample(a.shape, dtype, 2, 100) * np.where(b < 0, -1, 1).astype(dtype)
    count = check.sample(a.shape, dtype, 0, 8 * a.itemsize - 1)
    rest = np.fmod(a, divisor)
    wants = [a + b, a - b, a * b, (a - rest) // divisor, rest, -a, ~a, np.abs(a), a & b, a | b, a ^ b]
    wants += [a << count, a >> count, np.minimum(a, b), np.maximum(a, b), np.where(a < b, a, 5), 100 - a]
    check(integer_operators, [a, b, divisor, count], [*wants, (a - np.fmod(a, 4)) // 4], warps=warps)


@despina.jit
def float_operators(a, b):
    return a + b, a - b, a * b, -a, tl.abs(a), tl.minimum(a, b), tl.maximum(a, b), a % b, 2 * a


def with_special_values(check, shape, dtype):
    a, b = (check.sample(shape, dtype) for _ in range(2))
    a.flat[:5], b.flat[:5] = [np.nan, 1, np.inf, -np.inf, 2], [1, np.nan, np.inf, 3, 2]
    return a, b


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_operators(check, dtype, warps):
    a, b = with_special_values(check, SHAPES[warps], dtype)
    rest = np.fmod(a, b, dtype=np.promote_types(dtype, "float32"))
    wants = [a + b, a - b, a * b, -a, np.abs(a), np.fmin(a, b), np.fmax(a, b), rest, 2 * a]
    check(float_operators, [a, b], wants, warps=warps)


@pytest.mark.parametrize("dtype", [tl.bfloat16, tl.float8e4nv, tl.float8e5], ids=str)
def test_operators_on_the_other_floats(check, dtype, arch):
    a, b = check.sample(50, "float32", -2, 2), check.sample(50, "float32", 1, 3)
    wants = [a + b, a - b, a * b, -a, np.abs(a), np.fmin(a, b), np.fmax(a, b), np.fmod(a, b), 2 * a]
    check(float_operators, [a, b], wants, through=dtype)


@despina.jit
def comparisons(a, b):
    return a == b, a != b, a < b, a <= b, a > b, a >= b, a < 300, (a < b) | (a == b) & ~(a > b)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_comparisons(check, dtype):
    a, b = with_special_values(check, 70, dtype) if dtype in FLOATS else check.sample((2, 70), dtype)
    b[-9:] = a[-9:]
    check(comparisons, [a, b], [a == b, a != b, a < b, a <= b, a > b, a >= b, a < 300, a <= b])


def test_the_sign_of_zero_survives(check):
    @despina.jit
    def signs(x):
        return [
            y.to(tl.int32, bitcast=True) for y in (-x, x * -0.0, x + -0.0, tl.full((2,), -0.0, tl.float32))
        ]

    x = np.float32([0.0, -0.0])
    check(signs, [x], [y.view("int32") for y in (-x, -x, x, np.float32([-0.0, -0.0]))])


def test_division_of_a_range_that_crosses_zero(check, warps):
    @despina.jit
    def divide(start):
        x = start + tl.arange(0, 300)
        fixed = tl.arange(-128, 128)
        return x // 8, x % 8, fixed // 32, fixed % 32, tl.cdiv(x + 150, 7)

    x, fixed = np.arange(-150, 150, dtype="int32"), np.arange(-128, 128, dtype="int32")
    wants = [f(v, d) for v, d in ((x, 8), (fixed, 32)) for f in (lambda v, d: np.int32(v / d), np.fmod)]
    check(divide, [np.int32(-150)], [*wants, -(-(x + 150) // 7)], warps=warps)


def test_broadcasting(check, warps):
    @despina.jit
    def combine(cube, row, column, scalar):
        return cube * row + column - scalar, *tl.broadcast(row, column), row.broadcast_to(2, 6)

    cube, row, column, scalar = (check.sample(shape, "int32") for shape in [(3, 1, 6), 6, (5, 1), ()])
    wants = [cube * row + column - scalar, *np.broadcast_arrays(row, column), np.tile(row, (2, 1))]
    check(combine, [cube, row, column, scalar], wants, warps=warps)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_nan_in_extrema(check, dtype):
    @despina.jit
    def extrema(a, b):
        ALL: tl.constexpr = tl.PropagateNan.ALL
        low, high = tl.full((), -1, a.dtype), tl.full((), 2, a.dtype)
        return (
            tl.minimum(a, b, ALL),
            tl.maximum(a, b, ALL),
            tl.clamp(a, low, high, ALL),
            tl.clamp(a, low, high),
        )

    a, b = with_special_values(check, 20, dtype)
    check(
        extrema, [a, b], [np.minimum(a, b), np.maximum(a, b), np.clip(a, -1, 2), np.fmin(np.fmax(a, -1), 2)]
    )


@despina.jit
def mathematics(x, positive):
    return (
        *(tl.exp(x), tl.exp2(x), tl.sin(x), tl.cos(x), tl.erf(x), tl.floor(x), tl.ceil(x), tl.sigmoid(x)),
        *(
            positive.log(),
            positive.log2(),
            positive.sqrt(),
            positive.rsqrt(),
            x / positive,
            tl.fdiv(x, positive),
        ),
        tl.fma(x, x, positive),
    )


@pytest.mark.parametrize("dtype, rtol", [("float32", 2e-6), ("float64", 1e-14)])
def test_mathematics(check, dtype, rtol, warps):
    given = [check.sample(SHAPES[warps], dtype), np.abs(check.sample(SHAPES[warps], dtype)) + 0.01]
    x, p = (array.astype("float64") for array in given)
    wants = [np.exp(x), np.exp2(x), np.sin(x), np.cos(x), np.vectorize(math.erf)(x), np.floor(x), np.ceil(x)]
    wants += [1 / (1 + np.exp(-x)), np.log(p), np.log2(p), np.sqrt(p), p**-0.5, x / p, x / p, x * x + p]
    check(mathematics, given, [want.astype(dtype) for want in wants], rtol=rtol, warps=warps)


def test_correctly_rounded_forms(check):
    @despina.jit
    def rounded(a, b):
        return tl.div_rn(a, b), tl.fdiv(a, b, ieee_rounding=True), tl.div_rn(1.0, b), tl.sqrt_rn(tl.abs(a))

    a, b = check.sample((2, 500), "float32")
    check(rounded, [a, b], [a / b, a / b, 1 / b, np.sqrt(np.abs(a))])


@pytest.mark.parametrize("dtype", ["uint32", "uint64", "int32"])
def test_umulhi(check, dtype):
    a, b = check.sample((2, 40), dtype)
    unsigned = f"uint{8 * a.itemsize}"
    high = (a.view(unsigned).astype(object) * b.view(unsigned).astype(object)) >> (8 * a.itemsize)
    check(tl.umulhi, [a, b], [high.astype(unsigned).view(dtype)])


@pytest.mark.parametrize("dtype, rtol", [("float32", 1e-6), ("float64", 1e-14)])
def test_libdevice(check, dtype, rtol):
    @despina.jit
    def calls(x, n):
        size = libdevice.abs(x)
        return (
            *(libdevice.tanh(x), libdevice.log1p(size), libdevice.pow(size, 1.5), libdevice.pow(x, 3)),
            *(libdevice.atan2(x, size), libdevice.rint(x), libdevice.llrint(x), libdevice.ldexp(x, n)),
            *(libdevice.isinf(x / tl.where(n > 0, 0.0, 1.0)), libdevice.popc(n), libdevice.mul_rn(x, x)),
        )

    given, n = check.sample(45, dtype), check.sample(45, "int32", 0, 9)
    x = given.astype("float64")
    floats = [np.tanh(x), np.log1p(abs(x)), abs(x) ** 1.5, x**3, np.arctan2(x, abs(x)), np.rint(x)]
    wants = [*(want.astype(dtype) for want in floats), np.rint(x).astype("int64"), np.ldexp(given, n), n > 0]
    check(calls, [given, n], [*wants, np.int32([int(i).bit_count() for i in n]), given * given], rtol=rtol)


def test_inline_assembly(check, warps):
    @despina.jit
    def assembled(a, b, small):
        low, high = tl.inline_asm_elementwise(
            "mul.lo.u32 $0, $2, $3; mul.hi.u32 $1, $2, $3;",
            "=r,=r,r,r",
            [a, b],
            (tl.uint32, tl.uint32),
            True,
            1,
        )
        packed = tl.inline_asm_elementwise("xor.b32 $0, $1, 0x0f0f0f0f;", "=r,r", [small], tl.uint8, True, 4)
        return low, high, packed, tl.inline_asm_elementwise("mov.u32 $0, 7;", "=r", [], tl.int32, True, 1)

    a, b = check.sample((2, *SHAPES[warps]), "uint32")
    small = check.sample(SHAPES[warps], "uint8")
    high = (a.astype("uint64") * b >> 32).astype("uint32")
    check(assembled, [a, b, small], [a * b, high, small ^ 15, np.int32(7)], warps=warps)


@despina.jit
def greatest_common_divisor(a, b):
    while b != 0:
        a, b = b, a % b
    return a


@despina.jit
def triangle_or_quotient(a, b):
    if b != 0:
        return a // b, False
    total = 0
    for i in range(a + 1):
        if i == 20:
            break
        total += i
    for _ in range(a % 3):
        total += 1000
    return total, True


@despina.jit
def swap_pairs(a0, a1, b0, b1):
    return a1 + b1, a0 + b0


def test_map_elementwise(check, warps):
    @despina.jit
    def mapped(a, b):
        return (
            tl.map_elementwise(greatest_common_divisor, a, b),
            *tl.map_elementwise(triangle_or_quotient, a, b % 3),
            *tl.map_elementwise(swap_pairs, a, b, pack=2),
        )

    a, b = check.sample((5, 14), "int32", 0, 30), check.sample(14, "int32", 0, 30)
    top, divides = np.minimum(a, 19), np.broadcast_to(b % 3 != 0, a.shape)
    either = np.where(divides, a // np.maximum(b % 3, 1), top * (top + 1) // 2 + a % 3 * 1000)
    swapped = (a + b).reshape(-1, 2)[:, ::-1].reshape(a.shape)
    check(mapped, [a, b], [np.gcd(a, b), either, ~divides, swapped], warps=warps)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_extrema_of_negated_values(check, dtype):
    # Hopper has one instruction for two of these, in which the assembler can lose a sign.
    @despina.jit
    def extrema(a, b, c):
        return max(-a, -b, -c), min(a, -b, c), max(abs(a), abs(b), abs(c)), min(a - b, ~b, 1 - c)

    a, b, c = check.sample((3, 300), dtype)
    wants = [np.max([-a, -b, -c], 0), np.min([a, -b, c], 0), np.abs([a, b, c]).max(0)]
    check(extrema, [a, b, c], [*wants, np.min([a - b, ~b, 1 - c], 0)])


def test_exact_functions_keep_subnormals(check):
    @despina.jit
    def exact(a, b):
        return a % b, tl.div_rn(tl.minimum(a, b), b), tl.sqrt_rn(b)

    a, b = np.float32([1e-40, -1e-40, 2.5e-38, 1, 7.5, 1]), np.float32([3, 3e-41, 2.4e-38, 3e-41, 2, 3e38])
    check(exact, [a, b], [np.fmod(a, b), np.minimum(a, b) / b, np.sqrt(b)])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_powers_of_floats(check, dtype):
    @despina.jit
    def kernel(x, y):
        p = tl.abs(x)
        return (
            x**0,
            x**2,
            x**3.0,
            x**-1,
            x**7,
            p**0.5,
            p**-0.5,
            p**1.7,
            p**y,
            2**y,
            10.0**y,
            x ** y[:1].to(tl.int8),
        )

    x, y = check.sample((3, 16), dtype) / 2, check.sample(16, dtype) / 8 + 2
    wide, power = x.astype("float64"), y.astype("float64")
    wants = [wide**n for n in (0, 2, 3, -1, 7)] + [abs(wide) ** n for n in (0.5, -0.5, 1.7, power)]
    wants += [2**power, 10**power, wide ** int(y[0])]
    check(kernel, [x, y], [want.astype(dtype) for want in wants], rtol=4 * np.finfo(dtype).eps, atol=1e-7)


def test_powers_of_integers(check):
    @despina.jit
    def kernel(x, y):
        return x**0, x**13, x**y, 2**y, (-1) ** y, x**-2

    x, y = check.sample(40, "int32", 1, 9) * np.resize(np.int32([1, -1]), 40), np.arange(40, dtype="int32")
    wants = [x**0, x**13, x**y, np.int32(2) ** y, np.int32(-1) ** y, 1 / np.float32(x * x)]
    check(kernel, [x, y], wants, rtol=1e-6)


def test_a_negative_integer_exponent_stops_the_program():
    @despina.jit
    def kernel(out, n):
        tl.store(out, tl.sum(3 ** (tl.arange(0, 4) + n)))

    with pytest.raises(despina.KernelFault, match="exponent is negative"):
        kernel[(1,)](np.zeros(1, "int32"), -1)


def test_a_literal_is_ordered_in_the_other_operands_type(check):
    @despina.jit
    def kernel(x, n):
        brain = x.to(tl.bfloat16)
        tl.static_assert(tl.maximum(brain, 0.0).dtype == tl.clamp(brain, -1, 1.5).dtype == tl.bfloat16)
        tl.static_assert(tl.exp(brain).dtype == tl.extra.libdevice.tanh(x).dtype == tl.float32)
        return (
            x == 0.1,
            tl.minimum(x, 1),
            tl.fma(x, 2.0, 0),
            tl.clamp(n, 2, 5),
            tl.fdiv(x, n),
            max(brain, 0) > 1,
        )

    x, n = np.float16([0.1, -3, 2.5, 0.2]), np.int8([1, 2, 4, 8])
    check(kernel, [x, n], [x == x[0], np.minimum(x, 1), x * 2, n.clip(2, 5), np.float32(x) / n, x > 1])


def test_a_literal_out_of_range_is_ordered_as_in_python(check):
    @despina.jit
    def kernel(byte, word, signed):
        small = byte.to(tl.float8e5)
        return byte < 300, word > -1, signed < 2**31, tl.maximum(word, -1), small * 1e3 < float("inf")

    byte, word, signed = np.uint8([0, 255]), np.uint32([0, 2**32 - 1]), np.int32([-5, 2**31 - 1])
    check(kernel, [byte, word, signed], [[True, True]] * 3 + [np.int64(word), [True, True]])


def test_approximate_division(check):
    @despina.jit
    def kernel(x, y):
        return tl.fdiv(x, y, approx=True)

    x, y = check.sample(50, "float32"), check.sample(50, "float32")
    check(kernel, [x, y], [x / y], rtol=3e-7)
