"""Conversions that take shortcuts, or are done in software on some targets, over every value."""

import numpy as np
import pytest

import despina
import despina.language as tl

FORMATS = {"e4m3": (tl.float8e4nv, 3, 7), "e5m2": (tl.float8e5, 2, 15)}


def values_of(name):
    """What each of the 256 bytes means."""
    _, fraction_bits, bias = FORMATS[name]
    byte = np.arange(128)
    exponent, fraction = byte >> fraction_bits, byte % 2**fraction_bits / 2**fraction_bits
    size = np.where(exponent > 0, (1 + fraction) * 2.0 ** (exponent - bias), fraction * 2.0 ** (1 - bias))
    size[124:] = [*size[124:127], np.nan] if name == "e4m3" else [np.inf, np.nan, np.nan, np.nan]
    return np.concatenate([size, -size])


@despina.jit
def cast(x, out, N: tl.constexpr, ROUNDING: tl.constexpr = None):
    i = tl.arange(0, N)
    tl.store(out + i, tl.load(x + i).to(out.dtype.element_ty, fp_downcast_rounding=ROUNDING))


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("wide", [np.float16, np.float32])
def test_every_fp8_value_widens(device, arch, name, wide):
    out = device.put(np.zeros(256, wide))
    cast[(1,)](device.put(np.arange(256, dtype=np.uint8), FORMATS[name][0]), out, 256, num_warps=1)
    np.testing.assert_array_equal(device.get(out), values_of(name))
    assert np.signbit(device.get(out)[128])


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("wide", "rounding"), [(np.float32, "rtne"), (np.float32, "rtz"), (np.float64, "rtne")]
)
def test_fp8_rounds_at_every_boundary(device, arch, name, wide, rounding):
    values = values_of(name)
    steps = values[:128][np.isfinite(values[:128])]
    edges = np.concatenate([steps, (steps[:-1] + steps[1:]) / 2, [1e9, np.inf]]).astype(wide)
    size = np.concatenate([edges, np.nextafter(edges, wide(0)), np.nextafter(edges, wide(np.inf))])
    below = np.searchsorted(steps, size, side="right") - 1
    above = np.minimum(below + 1, len(steps) - 1)
    middle = (steps[below] + steps[above]) / 2
    goes_up = (rounding == "rtne") & ((size > middle) | ((size == middle) & (below % 2 == 1)))
    want = np.where(goes_up, above, below)

    x = np.concatenate([size, -size, [np.nan]]).astype(wide)
    out = device.put(np.zeros(len(x), np.uint8), FORMATS[name][0])
    cast[(1,)](device.put(x), out, len(x), rounding, num_warps=8)
    np.testing.assert_array_equal(device.get(out)[:-1], np.concatenate([want, want + 128]))
    assert np.isnan(values[device.get(out)[-1]])


def test_float64_rounds_once(device, arch):
    """Just above a tie, which a stop at float32 would turn into the tie itself."""
    x = np.array([1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-11, 65520 - 2.0**-20, 1e300])
    out = device.put(np.zeros(4, np.float16))
    cast[(1,)](device.put(x), out, 4)
    np.testing.assert_array_equal(device.get(out), [1 + 2.0**-10, 1, 65504, np.inf])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_every_byte_as_a_half(device, dtype):
    x = np.arange(256).astype(dtype)
    out = device.put(np.zeros(256, np.float16))
    cast[(1,)](device.put(x), out, 256, num_warps=1)
    np.testing.assert_array_equal(device.get(out), x)


@despina.jit
def divide(x, divisors, out):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + i, tl.load(x + i) / tl.load(divisors + tl.program_id(0)))


def test_a_shared_divisor_of_any_size(device):
    divisors = np.array([3, -1e-42, 3e38, 1e-38, 0, np.inf, np.nan], np.float32)
    scales = np.array([1, 1e-38, 1e38, 1e-30, 1, 1, 1], np.float32)
    x = np.linspace(-2, 2, 256, dtype=np.float32) * scales[:, None]
    out = device.put(np.zeros_like(x))
    divide[(len(divisors),)](device.put(x), device.put(divisors), out, num_warps=1)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(device.get(out), x / divisors[:, None], rtol=3e-7)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64])
def test_an_integer_reaches_bfloat16_with_one_rounding(device, arch, dtype):
    @despina.jit
    def narrow(x, out):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.load(x + i).to(tl.bfloat16).to(tl.float64))

    # Just past a tie and just short of one, by less than float32 can hold; a tie; an exact value.
    top = 1 << (np.dtype(dtype).itemsize * 8 - 2)
    step, sign = top >> 7, 1 if dtype == np.uint32 else -1
    x = [top + step // 2 + 1, sign * (top + 3 * step // 2 - 1), top + step // 2, 3]
    out = device.put(np.zeros(4))
    narrow[(1,)](device.put(np.array(x, dtype)), out)
    assert list(device.get(out)) == [top + step, sign * (top + step), top, 3]
