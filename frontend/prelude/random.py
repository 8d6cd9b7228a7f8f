"""Counter-based random numbers, which match Triton's bit for bit.

The generator is Philox4x32 or Philox4x64, from Salmon and others, "Parallel random numbers: as easy
as 1, 2, 3" (2011).
"""

import math

import despina
import despina.language as tl


@despina.constexpr_function
def _philox_constants(dtype):
    """The two multipliers, and what each round adds to the two halves of the key."""
    if dtype == tl.uint32:
        return 0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85
    if dtype == tl.uint64:
        return 0xD2E7470EE14C6C93, 0xCA5A826395121157, 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B
    raise TypeError(f"Philox counts in uint32 or uint64, not in {dtype}")


@despina.jit
def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds=10):
    m0, m1, w0, w1 = _philox_constants(c0.dtype)
    for _ in tl.static_range(n_rounds):
        c0, c1, c2, c3 = tl.umulhi(m1, c2) ^ c1 ^ k0, m1 * c2, tl.umulhi(m0, c0) ^ c3 ^ k1, m0 * c0
        k0, k1 = k0 + w0, k1 + w1
    return c0, c1, c2, c3


@despina.jit
def philox(seed, c0, c1, c2, c3, n_rounds=10):
    if not seed.dtype.is_int():
        raise TypeError(f"the seed must be an integer, not {seed.dtype}")
    word = tl.get_int_dtype(c0.dtype.primitive_bitwidth, False)
    seed = seed.to(tl.uint64)
    high = (seed >> 32).to(word) if word == tl.uint32 else tl.full((), 0, word)
    counters = [c.to(word, bitcast=True) for c in (c0, c1, c2, c3)]
    return philox_impl(*counters, seed.to(word), high, n_rounds)


@despina.jit
def randint4x(seed, offset, n_rounds=10):
    zero = tl.zeros(offset.shape, tl.uint32)
    high = (offset >> 32).to(tl.uint32) if offset.dtype.primitive_bitwidth > 32 else zero
    return philox(seed, offset.to(tl.uint32), high, zero, zero, n_rounds)


@despina.jit
def randint(seed, offset, n_rounds=10):
    return randint4x(seed, offset, n_rounds)[0]


@despina.jit
def uint_to_uniform_float(x):
    if not x.dtype.is_int() or x.dtype.int_bitwidth < 32:
        raise TypeError(f"'uint_to_uniform_float' takes 32-bit and 64-bit integers, not {x.dtype}")
    bits: tl.constexpr = x.dtype.int_bitwidth
    x = x.to(tl.get_int_dtype(bits, True), bitcast=True)
    # The largest integers round up to a power of two, and must still give less than 1.
    below_one: tl.constexpr = 1 - 2.0 ** (-24 if bits == 32 else -23)
    return tl.where(x < 0, ~x, x).to(tl.float32) * (below_one * 2.0 ** (1 - bits))


@despina.jit
def rand(seed, offset, n_rounds=10):
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


@despina.jit
def rand4x(seed, offsets, n_rounds=10):
    return [uint_to_uniform_float(word) for word in randint4x(seed, offsets, n_rounds)]


@despina.jit
def pair_uniform_to_normal(u1, u2):
    """The Box-Muller transform."""
    radius = tl.sqrt(-2.0 * tl.log(tl.maximum(u1, 1e-7)))
    angle = math.tau * u2
    return radius * tl.cos(angle), radius * tl.sin(angle)


@despina.jit
def randn4x(seed, offset, n_rounds=10):
    u = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(u[0], u[1]) + pair_uniform_to_normal(u[2], u[3])


@despina.jit
def randn(seed, offset, n_rounds=10):
    return randn4x(seed, offset, n_rounds)[0]
