"""`**` and `@` of run-time values."""

import despina
import despina.language as tl


@despina.constexpr_function
def _multiply_out(x, count):
    """`x ** count` for a constant count, by repeated squaring."""
    result = None
    while count:
        if count & 1:
            result = x if result is None else result * x
        x, count = x * x, count >> 1
    return tl.full(x.shape, 1, x.dtype) if result is None else result


@despina.jit
def _integer_power(x, y, base):
    tl._require(y >= 0, "an integer's exponent is negative; for a fraction, cast the base to a float")
    result = tl.full(x.shape, 1, x.dtype)
    if base == 2:
        return result << y
    for _ in range(y.dtype.int_bitwidth):
        result = tl.where(y & 1, result * x, result)
        x, y = x * x, y >> 1
    return result


@despina.jit
def _float_power(x, y, base, exponent):
    # Each product adds half a unit in the last place, and each square doubles the error so far.
    if exponent in (0, 1, 2, 3, 4):
        return _multiply_out(x, int(exponent))
    if exponent in (-1, -2):
        return 1 / _multiply_out(x, -int(exponent))
    if exponent == 0.5:
        return tl.sqrt(x)
    if exponent == -0.5:
        return tl.rsqrt(x)
    if base == 2:
        return tl.exp2(y)
    return tl.extra.libdevice.pow(x, y if exponent is None else float(exponent))


@despina.jit
def _power(x, y, base, exponent):
    """`x ** y`, of one type and shape. `base` and `exponent` are their values if known, or None."""
    if x.dtype.is_floating():
        wide = tl.float64 if x.dtype.is_fp64() else tl.float32
        return _float_power(x.to(wide), y.to(wide), base, exponent).to(x.dtype)
    if exponent is not None and exponent < 0:
        return _float_power(x.to(tl.float32), y.to(tl.float32), base, exponent)
    if x.dtype.is_bool():
        x, y = x.to(tl.int32), y.to(tl.int32)
    return _integer_power(x, y, base) if exponent is None else _multiply_out(x, int(exponent))


@despina.constexpr_function
def _batched(x, like):
    """Broadcasts the axes before the last two against those of `like`."""
    batch = tl.broadcast(tl.zeros(x.shape[:-2], tl.int1), tl.zeros(like.shape[:-2], tl.int1))[0].shape
    return x.broadcast_to(batch + x.shape[-2:])


@despina.jit
def _matmul(a, b):
    if not isinstance(a, tl.tensor) or not isinstance(b, tl.tensor) or not a.shape or not b.shape:
        raise TypeError(f"'@' takes two tiles, not {a} and {b}")
    if len(a.shape) > 1 and len(b.shape) > 1:
        return tl.dot(_batched(a, b), _batched(b, a))

    # A vector would leave the tensor cores almost idle.
    inner: tl.constexpr = -2 if len(b.shape) > 1 else -1
    if a.shape[-1] != b.shape[inner]:
        raise ValueError(
            f"cannot multiply {a} by {b}: the inner sizes {a.shape[-1]} and {b.shape[inner]} differ"
        )
    a, b = (
        x.to(tl.float32 if x.dtype.is_floating() else tl.int32) if x.dtype.primitive_bitwidth < 32 else x
        for x in (a, b)
    )
    return tl.sum((a[:, None] if inner == -2 else a) * b, inner)
