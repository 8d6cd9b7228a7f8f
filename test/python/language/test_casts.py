"""Conversions between every pair of types, and their rounding."""

import numpy as np
import pytest

import despina
import despina.language as tl

NUMPY_TYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NUMPY_TYPES += ["float16", "float32", "float64"]


def language_type(name):
    return tl.int1 if name == "bool" else getattr(tl, name)


@despina.jit
def cast_to_each(x, TYPES: tl.constexpr):
    return [x.to(dtype) for dtype in TYPES]


@pytest.mark.parametrize("source", NUMPY_TYPES)
def test_every_pair(check, source):
    x = check.sample(77, source)
    if x.dtype.kind == "f":
        x = np.abs(x)
    x[0] = 0
    check(cast_to_each, [x], [x.astype(name) for name in NUMPY_TYPES], tuple(map(language_type, NUMPY_TYPES)))


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
def test_negative_floats_round_toward_zero(check, source):
    x = np.array([-2.75, -0.5, -0.0, 100.5, -100.5], source)
    names = ["bool", "int8", "int32", "int64"]
    check(cast_to_each, [x], [x.astype(name) for name in names], tuple(map(language_type, names)))


def values_of(dtype):
    """What each bit pattern with a clear sign means, for as long as the meanings rise."""
    bits = np.arange(1 << (dtype.primitive_bitwidth - 1))
    exponent, fraction = np.divmod(bits, 1 << dtype.fp_mantissa_width)
    values = np.ldexp(
        fraction / (1 << dtype.fp_mantissa_width) + (exponent > 0),
        np.maximum(exponent, 1) - dtype.exponent_bias,
    )
    return values[:-1] if dtype == tl.float8e4nv else values[exponent < exponent.max()]


def bits_type(dtype):
    return f"uint{dtype.primitive_bitwidth}"


NARROW = [tl.float16, tl.bfloat16, tl.float8e4nv, tl.float8e5]


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_widening_is_exact(check, dtype, arch):
    @despina.jit
    def widen(bits, TYPE: tl.constexpr):
        x = bits.to(TYPE, bitcast=True)
        return (
            x.to(tl.float32),
            (-x).to(tl.float64),
            x.to(tl.bfloat16 if TYPE.is_fp8() else TYPE).to(tl.float32),
        )

    values = values_of(dtype)
    bits = np.unique(np.linspace(0, len(values) - 1, 300).astype(bits_type(dtype)))
    check(widen, [bits], [np.float32(values[bits]), -values[bits], np.float32(values[bits])], dtype)


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_narrowing_rounds_as_asked(check, dtype, arch):
    @despina.jit
    def narrow(x, TYPE: tl.constexpr):
        bits: tl.constexpr = tl.get_int_dtype(TYPE.primitive_bitwidth, False)
        return [y.to(bits, bitcast=True) for y in (x.to(TYPE), x.to(TYPE, "rtz"), (-x).to(TYPE, "rtz"))]

    values = values_of(dtype)
    below = np.unique(np.linspace(0, len(values) - 2, 125).astype(int))[:, None]
    part = np.array([0, 0.25, 0.5, 0.75])
    x = np.float32(values[below] + part * (values[below + 1] - values[below]))
    nearest = below + ((part > 0.5) | ((part == 0.5) & (below % 2 == 1)))
    toward_zero = np.broadcast_to(below, x.shape)
    sign = 1 << (dtype.primitive_bitwidth - 1)
    check(
        narrow, [x], [y.astype(bits_type(dtype)) for y in (nearest, toward_zero, toward_zero | sign)], dtype
    )


@pytest.mark.parametrize("dtype, largest", [(tl.float8e4nv, 448), (tl.float8e5, 57344)], ids=str)
def test_eight_bit_floats_saturate(check, dtype, largest, arch):
    @despina.jit
    def saturate(x, TYPE: tl.constexpr):
        return (
            x.to(TYPE).to(tl.float32),
            tl.full((), 1e9, TYPE).to(tl.float32),
            x.to(tl.int32)[:1].to(TYPE).to(tl.int32),
        )

    x = np.float32([1e6, -1e6, np.inf, np.nan])
    check(
        saturate,
        [x],
        [np.float32([largest, -largest, largest, np.nan]), np.float32(largest), np.int32([largest])],
        dtype,
    )


def test_bitcasts(check):
    @despina.jit
    def reinterpret(single, double):
        return single.to(tl.uint32, bitcast=True), tl.cast(double, tl.int64, bitcast=True)

    single, double = check.sample(9, "float32"), check.sample(9, "float64")
    check(reinterpret, [single, double], [single.view("uint32"), double.view("int64")])


def test_pointers_convert(device):
    @despina.jit
    def kernel(words, out):
        address = (words + 1).to(tl.int64) + 2
        i = tl.arange(0, 3)
        tl.store(out + i, tl.load(address.to(tl.pointer_type(tl.uint8)) + i), mask=words.to(tl.int1))

    words, out = np.uint32([0, 0x04030201, 0x08070605]), device.put(np.zeros(3, "uint8"))
    kernel[(1,)](device.put(words), out)
    assert device.get(out).tolist() == [3, 4, 5]
