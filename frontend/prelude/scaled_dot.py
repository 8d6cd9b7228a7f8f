"""The product of block-scaled matrices (the OCP microscaling formats), through a 16-bit `dot`."""

import despina
import despina.language as tl


@despina.jit
def _from_e2m1(nibbles):
    """The four bits, moved to the same fields of a float16, are the value divided by 2**14."""
    nibbles = nibbles.to(tl.uint16)
    return (((nibbles & 8) << 12) | ((nibbles & 7) << 9)).to(tl.float16, bitcast=True) * 16384.0


@despina.jit
def _from_e8m0(exponents):
    bits = exponents.to(tl.uint8, bitcast=True).to(tl.uint32)
    bits = tl.where(bits == 255, 0x7FC00000, tl.where(bits == 0, 0x400000, bits << 23))
    return bits.to(tl.float32, bitcast=True)


@despina.constexpr_function
def _type_of_format(format):
    for name, dtype in (
        ("e4m3", tl.float8e4nv),
        ("e5m2", tl.float8e5),
        ("bf16", tl.bfloat16),
        ("fp16", tl.float16),
    ):
        if name == format:
            return dtype
    raise ValueError(f"a format must be 'e2m1', 'e4m3', 'e5m2', 'bf16' or 'fp16', not '{format}'")


@despina.jit
def _descale(x, scale, format, packed_along_k, dtype):
    """Decodes an operand whose last axis is K."""
    if format == "e2m1":
        x = x.to(tl.uint8, bitcast=True) if packed_along_k else x.to(tl.uint8, bitcast=True).trans()
        x = tl.interleave(_from_e2m1(x & 15), _from_e2m1(x >> 4))
        x = x if packed_along_k else x.trans()
    else:
        x = x.to(_type_of_format(format), bitcast=True)
    if scale is None:
        return x.to(dtype)

    group: tl.constexpr = 16 if 16 * scale.shape[-1] == x.shape[-1] else 32
    shape: tl.constexpr = (*x.shape[:-1], x.shape[-1] // group)
    if scale.shape != shape:
        raise ValueError(f"one scale for each {group} elements makes the shape {shape}, not {scale.shape}")
    factors = scale.to(tl.float32) if scale.dtype.is_fp8e4nv() else _from_e8m0(scale)
    return (x.to(tl.float32).reshape(*shape, group) * factors[..., None]).reshape(x.shape).to(dtype)


@despina.jit
def dot_scaled(
    lhs,
    lhs_scale,
    lhs_format,
    rhs,
    rhs_scale,
    rhs_format,
    acc=None,
    fast_math=False,
    lhs_k_pack=True,
    rhs_k_pack=True,
    out_dtype=tl.float32,
):
    dtype = tl.float16 if "fp16" in (lhs_format, rhs_format) else tl.bfloat16
    a = _descale(lhs, lhs_scale, lhs_format, lhs_k_pack, dtype)
    b = _descale(rhs.trans(), rhs_scale, rhs_format, rhs_k_pack, dtype)
    return tl.dot(a, b.trans(), acc, out_dtype=out_dtype)
