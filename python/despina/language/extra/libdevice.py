"""NVIDIA's library of accurate mathematics. Most functions take float32 or float64."""

from __future__ import annotations

import inspect
from collections.abc import Callable

from .._builtin import refuse
from .._tensor import tensor

_Function = Callable[..., tensor]


def _declare(name: str, arity: int, summary: str) -> _Function:
    def function(*args: object, **kwargs: object) -> tensor:
        refuse(name)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    vars(function)["__signature__"] = inspect.Signature(
        [inspect.Parameter(f"arg{i}", kind) for i in range(arity)]
    )
    return function


def _rounded(name: str, arity: int, what: str) -> list[_Function]:
    modes = {"rn": "to nearest", "rz": "toward zero", "rd": "down", "ru": "up"}
    return [_declare(f"{name}_{mode}", arity, f"{what}, rounded {way}.") for mode, way in modes.items()]


abs = _declare("abs", 1, "The absolute value.")
acos = _declare("acos", 1, "The inverse cosine.")
acosh = _declare("acosh", 1, "The inverse hyperbolic cosine.")
asin = _declare("asin", 1, "The inverse sine.")
asinh = _declare("asinh", 1, "The inverse hyperbolic sine.")
atan = _declare("atan", 1, "The inverse tangent.")
atanh = _declare("atanh", 1, "The inverse hyperbolic tangent.")
brev = _declare("brev", 1, "The bits in reverse order.")
cbrt = _declare("cbrt", 1, "The cube root.")
ceil = _declare("ceil", 1, "Rounds up.")
clz = _declare("clz", 1, "The number of leading zero bits.")
cos = _declare("cos", 1, "The cosine.")
cosh = _declare("cosh", 1, "The hyperbolic cosine.")
cospi = _declare("cospi", 1, "`cos(pi * x)`.")
cyl_bessel_i0 = _declare("cyl_bessel_i0", 1, "The modified Bessel function of order 0.")
cyl_bessel_i1 = _declare("cyl_bessel_i1", 1, "The modified Bessel function of order 1.")
double2hiint = _declare("double2hiint", 1, "The high word of a float64.")
double2loint = _declare("double2loint", 1, "The low word of a float64.")
double_as_longlong = _declare("double_as_longlong", 1, "The bits of a float64.")
erf = _declare("erf", 1, "The error function.")
erfc = _declare("erfc", 1, "`1 - erf(x)`.")
erfcinv = _declare("erfcinv", 1, "The inverse of `erfc`.")
erfcx = _declare("erfcx", 1, "`exp(x * x) * erfc(x)`.")
erfinv = _declare("erfinv", 1, "The inverse of `erf`.")
exp = _declare("exp", 1, "`e**x`.")
exp10 = _declare("exp10", 1, "`10**x`.")
exp2 = _declare("exp2", 1, "`2**x`.")
expm1 = _declare("expm1", 1, "`exp(x) - 1`.")
fast_cosf = _declare("fast_cosf", 1, "A fast approximation of `cos`, in float32.")
fast_exp10f = _declare("fast_exp10f", 1, "A fast approximation of `exp10`, in float32.")
fast_expf = _declare("fast_expf", 1, "A fast approximation of `exp`, in float32.")
fast_log10f = _declare("fast_log10f", 1, "A fast approximation of `log10`, in float32.")
fast_log2f = _declare("fast_log2f", 1, "A fast approximation of `log2`, in float32.")
fast_logf = _declare("fast_logf", 1, "A fast approximation of `log`, in float32.")
fast_sinf = _declare("fast_sinf", 1, "A fast approximation of `sin`, in float32.")
fast_tanf = _declare("fast_tanf", 1, "A fast approximation of `tan`, in float32.")
fast_tanhf = _declare("fast_tanhf", 1, "A fast approximation of `tanh`, in float32.")
ffs = _declare("ffs", 1, "The place of the lowest set bit, from 1, or 0.")
finitef = _declare("finitef", 1, "Whether a float32 is finite.")
float_as_int = _declare("float_as_int", 1, "The bits of a float32.")
float_as_uint = _declare("float_as_uint", 1, "The bits of a float32.")
floor = _declare("floor", 1, "Rounds down.")
ilogb = _declare("ilogb", 1, "The exponent, as an int32.")
int2double_rn = _declare("int2double_rn", 1, "Converts int32 to float64.")
int_as_float = _declare("int_as_float", 1, "The float32 with the bits of an int32.")
isfinited = _declare("isfinited", 1, "Whether a float64 is finite.")
isinf = _declare("isinf", 1, "Whether it is infinite.")
isnan = _declare("isnan", 1, "Whether it is NaN.")
j0 = _declare("j0", 1, "The Bessel function of the first kind and order 0.")
j1 = _declare("j1", 1, "The Bessel function of the first kind and order 1.")
lgamma = _declare("lgamma", 1, "`log(abs(tgamma(x)))`.")
llrint = _declare("llrint", 1, "`rint`, as an int64.")
llround = _declare("llround", 1, "`round`, as an int64.")
log = _declare("log", 1, "The natural logarithm.")
log10 = _declare("log10", 1, "The logarithm to base 10.")
log1p = _declare("log1p", 1, "`log(1 + x)`.")
log2 = _declare("log2", 1, "The logarithm to base 2.")
logb = _declare("logb", 1, "The exponent, as a float.")
longlong_as_double = _declare("longlong_as_double", 1, "The float64 with the bits of an int64.")
nearbyint = _declare("nearbyint", 1, "Rounds to nearest, with ties to even.")
normcdf = _declare("normcdf", 1, "The standard normal distribution function.")
normcdfinv = _declare("normcdfinv", 1, "The inverse of `normcdf`.")
popc = _declare("popc", 1, "The number of set bits.")
rcbrt = _declare("rcbrt", 1, "`1 / cbrt(x)`.")
rcp64h = _declare("rcp64h", 1, "A rough reciprocal of a float64.")
rint = _declare("rint", 1, "Rounds to nearest, with ties to even.")
round = _declare("round", 1, "Rounds to nearest, with ties away from zero.")
rsqrt = _declare("rsqrt", 1, "`1 / sqrt(x)`.")
rsqrt_rn = _declare("rsqrt_rn", 1, "`1 / sqrt(x)` of a float32, correctly rounded.")
saturatef = _declare("saturatef", 1, "Clamps a float32 to [0, 1].")
signbit = _declare("signbit", 1, "An int32 that is not zero if the sign bit is set.")
sin = _declare("sin", 1, "The sine.")
sinh = _declare("sinh", 1, "The hyperbolic sine.")
sinpi = _declare("sinpi", 1, "`sin(pi * x)`.")
sqrt = _declare("sqrt", 1, "The square root.")
tan = _declare("tan", 1, "The tangent.")
tanh = _declare("tanh", 1, "The hyperbolic tangent.")
tgamma = _declare("tgamma", 1, "The gamma function.")
trunc = _declare("trunc", 1, "Rounds toward zero.")
uint2double_rn = _declare("uint2double_rn", 1, "Converts uint32 to float64.")
uint_as_float = _declare("uint_as_float", 1, "The float32 with the bits of a uint32.")
y0 = _declare("y0", 1, "The Bessel function of the second kind and order 0.")
y1 = _declare("y1", 1, "The Bessel function of the second kind and order 1.")

atan2 = _declare("atan2", 2, "The angle of the point (arg1, arg0).")
copysign = _declare("copysign", 2, "The size of the first with the sign of the second.")
fast_dividef = _declare("fast_dividef", 2, "A fast approximation of `x / y`, in float32.")
fast_powf = _declare("fast_powf", 2, "A fast approximation of `pow`, in float32.")
fdim = _declare("fdim", 2, "`max(x - y, 0)`.")
fmod = _declare("fmod", 2, "The remainder, with the dividend's sign.")
hadd = _declare("hadd", 2, "`(x + y) >> 1`, without overflow.")
hiloint2double = _declare("hiloint2double", 2, "The float64 with these high and low words.")
hypot = _declare("hypot", 2, "`sqrt(x * x + y * y)`.")
jn = _declare("jn", 2, "The Bessel function of the first kind and order arg0.")
ldexp = _declare("ldexp", 2, "`x * 2**n`.")
mul24 = _declare("mul24", 2, "The product of the low 24 bits.")
mulhi = _declare("mulhi", 2, "The high half of the product.")
nextafter = _declare("nextafter", 2, "The float next to the first, toward the second.")
pow = _declare("pow", 2, "`x**y`.")
remainder = _declare("remainder", 2, "The remainder from the nearest multiple.")
rhadd = _declare("rhadd", 2, "`(x + y + 1) >> 1`, without overflow.")
rhypot = _declare("rhypot", 2, "`1 / hypot(x, y)`.")
scalbn = _declare("scalbn", 2, "`x * 2**n`.")
yn = _declare("yn", 2, "The Bessel function of the second kind and order arg0.")

byte_perm = _declare("byte_perm", 3, "The four bytes of the first two that the third selects.")
fma = _declare("fma", 3, "`x * y + z`, rounded once.")
norm3d = _declare("norm3d", 3, "The length of a vector of three.")
rnorm3d = _declare("rnorm3d", 3, "`1 / norm3d(x, y, z)`.")
sad = _declare("sad", 3, "`abs(x - y) + z`.")

norm4d = _declare("norm4d", 4, "The length of a vector of four.")
rnorm4d = _declare("rnorm4d", 4, "`1 / norm4d(x, y, z, w)`.")

add_rn, add_rz, add_rd, add_ru = _rounded("add", 2, "`x + y`")
sub_rn, sub_rz, sub_rd, sub_ru = _rounded("sub", 2, "`x - y`")
mul_rn, mul_rz, mul_rd, mul_ru = _rounded("mul", 2, "`x * y`")
div_rn, div_rz, div_rd, div_ru = _rounded("div", 2, "`x / y`")
rcp_rn, rcp_rz, rcp_rd, rcp_ru = _rounded("rcp", 1, "`1 / x`")
sqrt_rn, sqrt_rz, sqrt_rd, sqrt_ru = _rounded("sqrt", 1, "`sqrt(x)`")
fma_rn, fma_rz, fma_rd, fma_ru = _rounded("fma", 3, "`x * y + z`")
double2float_rn, double2float_rz, double2float_rd, double2float_ru = _rounded(
    "double2float", 1, "float64 to float32"
)
double2int_rn, double2int_rz, double2int_rd, double2int_ru = _rounded("double2int", 1, "float64 to int32")
double2uint_rn, double2uint_rz, double2uint_rd, double2uint_ru = _rounded(
    "double2uint", 1, "float64 to uint32"
)
double2ll_rn, double2ll_rz, double2ll_rd, double2ll_ru = _rounded("double2ll", 1, "float64 to int64")
double2ull_rn, double2ull_rz, double2ull_rd, double2ull_ru = _rounded("double2ull", 1, "float64 to uint64")
float2int_rn, float2int_rz, float2int_rd, float2int_ru = _rounded("float2int", 1, "float32 to int32")
float2uint_rn, float2uint_rz, float2uint_rd, float2uint_ru = _rounded("float2uint", 1, "float32 to uint32")
float2ll_rn, float2ll_rz, float2ll_rd, float2ll_ru = _rounded("float2ll", 1, "float32 to int64")
float2ull_rn, float2ull_rz, float2ull_rd, float2ull_ru = _rounded("float2ull", 1, "float32 to uint64")
int2float_rn, int2float_rz, int2float_rd, int2float_ru = _rounded("int2float", 1, "int32 to float32")
uint2float_rn, uint2float_rz, uint2float_rd, uint2float_ru = _rounded("uint2float", 1, "uint32 to float32")
ll2float_rn, ll2float_rz, ll2float_rd, ll2float_ru = _rounded("ll2float", 1, "int64 to float32")
ull2float_rn, ull2float_rz, ull2float_rd, ull2float_ru = _rounded("ull2float", 1, "uint64 to float32")
ll2double_rn, ll2double_rz, ll2double_rd, ll2double_ru = _rounded("ll2double", 1, "int64 to float64")
ull2double_rn, ull2double_rz, ull2double_rd, ull2double_ru = _rounded("ull2double", 1, "uint64 to float64")
