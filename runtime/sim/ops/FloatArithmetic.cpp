// Floating-point arithmetic.
//
// Plain `f32` and `f64` operations are the host's own. Every other form is computed in double
// precision and then rounded to its format, which gives the correctly rounded result. The
// `.approx` forms are correctly rounded too, so their last bits differ from the GPU's.

#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"

#include <cfenv>

namespace despina::sim {

namespace {

struct Form {
  Type type;
  Rounding rounding = Rounding::NearestEven;
  bool flushes = false;   ///< `.ftz`
  bool clamps = false;    ///< `.sat`
  bool rectifies = false; ///< `.relu`

  bool isPlain(FloatFormat format) const {
    return type.is(format) && type.count == 1 && rounding == Rounding::NearestEven && !flushes &&
           !clamps && !rectifies;
  }
};

} // namespace

static Form takeForm(Decoder &d) {
  Form form{d.takeType(), d.takeRounding().value_or(Rounding::NearestEven), d.take("ftz"),
            d.take("sat"), d.take("relu")};
  if (!form.type.isFloat() || form.type.elementBits() < 16 || form.type.is(formatTF32)) {
    d.refuse();
    form.type = typeOf<float>();
  }
  d.info.flops = form.type.count;
  return form;
}

using RealFunction = std::function<double(double, double, double)>;

static void emitInDouble(Decoder &d, const Form &form, unsigned arity, RealFunction function) {
  Register result = d.result(form.type);
  Registers sources;
  for (unsigned i = 0; i < arity; ++i)
    sources.push_back(d.source(form.type));
  d.emit([=, function = std::move(function)](Warp &warp, LaneMask lanes) {
    static constexpr std::array hostModes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    FloatFormat format = form.type.format;
    auto flush = [&](uint64_t bits) { return form.flushes ? flushSubnormal(bits, format) : bits; };
    // Rounding twice in one direction is the same as rounding once.
    if (form.rounding != Rounding::NearestEven)
      std::fesetround(hostModes[unsigned(form.rounding)]);
    for (unsigned lane : Lanes(lanes)) {
      uint64_t packed = 0;
      for (unsigned shift = 0; shift < form.type.bits; shift += form.type.elementBits()) {
        std::array<double, 3> x = {};
        for (auto [i, source] : llvm::enumerate(sources))
          x[i] = decodeFloat(flush(warp.get(source, lane) >> shift), format);
        double value = function(x[0], x[1], x[2]);
        if (form.clamps)
          value = clampToUnit(value);
        if (form.rectifies && value <= 0)
          value = 0;
        packed |= flush(encodeFloat(value, format, form.rounding)) << shift;
      }
      warp.set(result, lane, packed);
    }
    if (form.rounding != Rounding::NearestEven)
      std::fesetround(FE_TONEAREST);
  });
}

/// Single-precision arithmetic yields only one NaN.
static float canonical(float value) {
  return std::isnan(value) ? std::bit_cast<float>(uint32_t(formatF32.nan())) : value;
}

template <typename Operator>
static void emitBinary(Decoder &d, const Form &form, Operator op) {
  if (form.isPlain(formatF32))
    lanewise(d, [=](float a, float b) -> float { return canonical(op(a, b)); });
  else if (form.isPlain(formatF64))
    lanewise(d, [=](double a, double b) -> double { return op(a, b); });
  else
    emitInDouble(d, form, 2, [=](double a, double b, double) { return op(a, b); });
}

template <typename Operator>
static void decodeBinary(Decoder &d) {
  emitBinary(d, takeForm(d), Operator());
}

static void decodeDivide(Decoder &d) {
  d.take("full");
  if (!d.take("approx"))
    return decodeBinary<std::divides<>>(d);
  // It multiplies by the reciprocal, which is flushed to zero for the largest divisors.
  emitBinary(d, takeForm(d),
             [](auto a, auto b) { return std::abs(b) > 0x1p126F ? a * (0 / b) : a / b; });
}

/// a * b + c for operands of at most single precision. An inexact sum is moved to its odd
/// neighbour, so that rounding it again to nearest gives what one rounding would.
static double fuseForNarrowing(double a, double b, double c) {
  double product = a * b, sum = product + c;
  double fromC = sum - product;
  double error = (product - (sum - fromC)) + (c - fromC);
  if (!std::isfinite(sum) || error == 0 || std::bit_cast<uint64_t>(sum) & 1)
    return sum;
  return std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

/// Without the processor's own instruction, this is a call of the C library for each lane. It takes
/// bare rows because Clang 22 fails to emit the inline constructors that a cloned function calls.
DESPINA_SIM_VECTORIZED static void fuseLanes(const uint32_t *a, const uint32_t *b,
                                             const uint32_t *c, float *__restrict values) {
  for (unsigned lane = 0; lane < warpSize; ++lane)
    values[lane] =
        canonical(__builtin_fmaf(std::bit_cast<float>(a[lane]), std::bit_cast<float>(b[lane]),
                                 std::bit_cast<float>(c[lane])));
}

static void decodeFusedMultiplyAdd(Decoder &d) {
  Form form = takeForm(d);
  d.info.flops *= 2;
  if (form.isPlain(formatF32)) {
    Register result = d.result(form.type);
    Register a = d.source(form.type), b = d.source(form.type), c = d.source(form.type);
    d.emit([=](Warp &warp, LaneMask lanes) {
      std::array<float, warpSize> values = {};
      fuseLanes(warp.row<uint32_t>(a), warp.row<uint32_t>(b), warp.row<uint32_t>(c), values.data());
      writeLanes<float>(warp, result, lanes, [&](unsigned lane) { return values[lane]; });
    });
  } else if (form.type.is(formatF64) || form.rounding != Rounding::NearestEven) {
    emitInDouble(d, form, 3, [](double a, double b, double c) { return std::fma(a, b, c); });
  } else {
    emitInDouble(d, form, 3, fuseForNarrowing);
  }
}

template <bool greater>
static void decodeExtreme(Decoder &d) {
  bool keepsNaN = d.take("NaN"), xorSign = d.take("xorsign");
  if (xorSign)
    d.require("abs");
  auto extreme = [=]<typename T>(T a, T b) {
    if (keepsNaN && (std::isnan(a) || std::isnan(b)))
      return std::numeric_limits<T>::quiet_NaN();
    auto pick = [](T x, T y) { return greater ? maximumNumber(x, y) : minimumNumber(x, y); };
    if (!xorSign)
      return pick(a, b);
    T magnitude = pick(std::abs(a), std::abs(b));
    return std::signbit(a) == std::signbit(b) ? magnitude : -magnitude;
  };
  Form form = takeForm(d);
  if (d.operandsLeft() != 4 || xorSign || !form.type.is(formatF32))
    return emitBinary(d, form, extreme);
  d.requireTarget(100);
  emitInDouble(d, form, 3, [=](double a, double b, double c) { return extreme(extreme(a, b), c); });
}

template <double (*function)(double)>
static void decodeUnary(Decoder &d) {
  d.take("approx");
  Form form = takeForm(d);
  if (form.isPlain(formatF32))
    lanewise(d, [](float a) -> float { return canonical(float(function(a))); });
  else
    emitInDouble(d, form, 1, [](double a, double, double) { return function(a); });
}

static double negated(double x) { return -x; }
static double absolute(double x) { return std::abs(x); }
static double reciprocal(double x) { return 1 / x; }
static double squareRoot(double x) { return std::sqrt(x); }
static double reciprocalRoot(double x) { return 1 / std::sqrt(x); }
static double sine(double x) { return std::sin(x); }
static double cosine(double x) { return std::cos(x); }
static double logarithm(double x) { return std::log2(x); }
static double power(double x) { return std::exp2(x); }
static double hyperbolicTangent(double x) { return std::tanh(x); }

static void decodeCopySign(Decoder &d) {
  if (d.requireOneOf({"f32", "f64"}) == 0)
    lanewise(d, [](float sign, float a) -> float { return std::copysign(a, sign); });
  else
    lanewise(d, [](double sign, double a) -> double { return std::copysign(a, sign); });
}

static void decodeClassify(Decoder &d) {
  unsigned property =
      d.requireOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  auto test = [=](auto a) {
    // Zero counts as normal.
    bool subnormal = std::fpclassify(a) == FP_SUBNORMAL;
    return std::array{std::isfinite(a),
                      std::isinf(a),
                      !std::isnan(a),
                      std::isnan(a),
                      std::isfinite(a) && !subnormal,
                      subnormal}[property];
  };
  if (d.requireOneOf({"f32", "f64"}) == 0)
    lanewise(d, [=](float a) -> bool { return test(a); });
  else
    lanewise(d, [=](double a) -> bool { return test(a); });
}

llvm::ArrayRef<Rule> floatRules() {
  constexpr auto floats = Rule::Applies::ToFloats;
  static constexpr Rule rules[] = {
      {"add", decodeBinary<std::plus<>>, floats},
      {"sub", decodeBinary<std::minus<>>, floats},
      {"mul", decodeBinary<std::multiplies<>>, floats},
      {"div", decodeDivide, floats},
      {"fma", decodeFusedMultiplyAdd, floats},
      {"mad", decodeFusedMultiplyAdd, floats},
      {"min", decodeExtreme<false>, floats},
      {"max", decodeExtreme<true>, floats},
      {"neg", decodeUnary<negated>, floats},
      {"abs", decodeUnary<absolute>, floats},
      {"rcp", decodeUnary<reciprocal>, floats},
      {"sqrt", decodeUnary<squareRoot>, floats},
      {"rsqrt", decodeUnary<reciprocalRoot>, floats},
      {"sin", decodeUnary<sine>, floats},
      {"cos", decodeUnary<cosine>, floats},
      {"lg2", decodeUnary<logarithm>, floats},
      {"ex2", decodeUnary<power>, floats},
      {"tanh", decodeUnary<hyperbolicTangent>, floats},
      {"copysign", decodeCopySign, floats},
      {"testp", decodeClassify, floats},
  };
  return rules;
}

} // namespace despina::sim
