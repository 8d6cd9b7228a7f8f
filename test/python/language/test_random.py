"""Random numbers: the published answers of Philox, and what is derived from them."""

import numpy as np
import pytest

import despina
import despina.language as tl


@pytest.mark.parametrize(
    "counter, key, want",
    [
        ([0] * 4, 0, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([0xFFFFFFFF] * 4, 2**64 - 1, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            0x299F31D0A4093822,
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_the_known_answers_of_philox4x32(check, counter, key, want):
    check(tl.philox, [np.uint64(key), *np.uint32(counter)], np.uint32(want))


def test_philox4x64_is_numpys(check):
    # NumPy adds one to the counter before it uses it.
    want = np.random.Philox(counter=[4, 6, 7, 8], key=[99, 0]).random_raw(4)
    check(tl.philox, [np.uint64(99), *np.uint64([5, 6, 7, 8])], want)


@despina.jit
def words(seed, offsets):
    zero = tl.zeros(offsets.shape, tl.uint32)
    return tl.philox(seed, offsets.to(tl.uint32), (offsets.to(tl.int64) >> 32).to(tl.uint32), zero, zero)


@pytest.mark.parametrize(
    "offsets", [np.arange(100, dtype="int32"), np.arange(100) + (5 << 32)], ids=["int32", "int64"]
)
def test_everything_derives_from_the_words(check, offsets):
    @despina.jit
    def derived(seed, at):
        return (
            *(*tl.randint4x(seed, at), *tl.rand4x(seed, at), *tl.randn4x(seed, at)),
            *(tl.randint(seed, at), tl.rand(seed, at), tl.randn(seed, at)),
        )

    given = [np.int64(-12345), offsets]
    bits = np.array(check.run(words, given, np.zeros((4, 100), "uint32")))
    signed = bits.view("int32")
    uniform = np.float32(np.where(signed < 0, ~signed, signed)) * np.nextafter(np.float32(2**-31), 0)
    radius, angle = np.sqrt(-2 * np.log(uniform[::2])), np.float32(2 * np.pi) * uniform[1::2]
    normal = np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).reshape(4, -1)

    got = check.run(derived, given, [*bits, *uniform, *normal, bits[0], uniform[0], normal[0]])
    np.testing.assert_array_equal([*got[:8], *got[12:14]], [*bits, *uniform, bits[0], uniform[0]])
    np.testing.assert_allclose([*got[8:12], got[14]], [*normal, normal[0]], atol=2e-6)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_uniform_floats_stay_below_one(check, dtype):
    limits = np.iinfo(dtype)
    (got,) = check.run(
        tl.uint_to_uniform_float, [np.array([limits.min, limits.max, 0, -1], dtype)], [np.zeros(4, "float32")]
    )
    assert 0.999999 < got[0] == got[1] < 1
    assert got[2] == got[3] == 0
