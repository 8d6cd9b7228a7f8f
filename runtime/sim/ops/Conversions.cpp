// `cvt`: conversions between every pair of integer and floating-point types.

#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"

#include "llvm/Support/MathExtras.h"

namespace despina::sim {

namespace {

struct Conversion {
  Type to, from;
  Rounding rounding = Rounding::NearestEven;
  bool toIntegral = false; ///< `.rni` and its kin.
  bool flushes = false, clamps = false, rectifies = false, staysFinite = false;

  uint64_t integerToInteger(uint64_t bits) const;
  uint64_t integerToFloat(uint64_t bits) const;
  uint64_t floatToInteger(uint64_t bits) const;
  uint64_t floatToFloat(uint64_t bits) const;

private:
  double read(uint64_t bits) const;
  std::optional<uint64_t> carriedNaN(uint64_t bits) const;
  uint64_t clampToResult(__int128_t value) const;
};

} // namespace

double Conversion::read(uint64_t bits) const {
  if (flushes && from.is(formatF32))
    bits = flushSubnormal(bits, formatF32);
  double value = decodeFloat(bits, from.format);
  if (!toIntegral)
    return value;
  switch (rounding) {
  case Rounding::TowardZero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  default:
    return std::nearbyint(value);
  }
}

uint64_t Conversion::clampToResult(__int128_t value) const {
  __int128_t end = __int128_t(1) << (to.bits - to.isSigned());
  return uint64_t(std::clamp<__int128_t>(value, to.isSigned() ? -end : 0, end - 1));
}

uint64_t Conversion::integerToInteger(uint64_t bits) const {
  uint64_t value = extend(bits, from);
  if (clamps)
    return clampToResult(from.isSigned() ? __int128_t(int64_t(value)) : __int128_t(value));
  return extend(value, to);
}

uint64_t Conversion::integerToFloat(uint64_t bits) const {
  uint64_t value = extend(bits, from);
  bool negative = from.isSigned() && int64_t(value) < 0;
  if (clamps)
    value = !std::exchange(negative, false) && value != 0;
  return encodeFloat(negative, negative ? -value : value, 0, to.format, rounding);
}

uint64_t Conversion::floatToInteger(uint64_t bits) const {
  double value = read(bits);
  if (std::isnan(value))
    return from.bits == 64 || to.bits == 64 ? extend(uint64_t(1) << (to.bits - 1), to) : 0;
  if (std::abs(value) < 0x1p63)
    return clampToResult(int64_t(value));
  return clampToResult(__int128_t(std::clamp(value, -0x1p64, 0x1p64)));
}

/// Most conversions give the one NaN of their format. These keep some of the bits.
std::optional<uint64_t> Conversion::carriedNaN(uint64_t bits) const {
  if (rounding == Rounding::NearestAway)
    return (uint32_t(bits) & ~0x1FFFU) - (staysFinite ? 0x2000 : 0);
  if (from.is(formatBF16) && to.is(formatF32))
    return uint32_t(bits << 16);
  if (!from.is(formatF64) || to.is(formatF64))
    return std::nullopt;
  uint64_t payload =
      (bits & ~formatF64.signBit()) >> (formatF64.fractionBits - to.format.fractionBits);
  uint64_t quiet = uint64_t(1) << (to.format.fractionBits - 1);
  return (bits & formatF64.signBit() ? to.format.signBit() : 0) | to.format.infinity() | quiet |
         (payload % quiet);
}

uint64_t Conversion::floatToFloat(uint64_t bits) const {
  double value = read(bits);
  if (std::isnan(value) && !clamps)
    if (std::optional<uint64_t> nan = carriedNaN(bits))
      return *nan;
  if (clamps)
    value = clampToUnit(value);
  if (rectifies && value <= 0)
    value = 0;
  uint64_t result = encodeFloat(value, to.format, rounding, staysFinite);
  if (flushes && to.is(formatF32))
    result = flushSubnormal(result, formatF32);
  return result << (to.elementBits() - to.format.bits());
}

template <uint64_t (Conversion::*convert)(uint64_t) const>
static void emitConversion(Decoder &d, const Conversion &conversion) {
  Type to = conversion.to, from = conversion.from;
  Register result = d.result(to, Fit::OrWider), high = d.source(from, Fit::OrWider);
  if (to.count == 1)
    return d.emit([=](Warp &warp, LaneMask lanes) {
      for (unsigned lane : Lanes(lanes))
        warp.set(result, lane, (conversion.*convert)(warp.get(high, lane)));
    });
  // A pair comes from one packed operand, or from two of which the first is the upper half.
  Register low = from.count == 2 ? high : d.source(from);
  unsigned highShift = from.count == 2 ? from.elementBits() : 0;
  d.emit([=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : Lanes(lanes))
      warp.set(result, lane,
               (conversion.*convert)(warp.get(high, lane) >> highShift) << to.elementBits() |
                   (conversion.*convert)(warp.get(low, lane)));
  });
}

/// `cvt.pack.sat`: two clamped integers, below whatever fits of a third operand.
static void decodePack(Decoder &d) {
  d.require("sat");
  Conversion narrow{d.takeType(), d.takeType()};
  narrow.clamps = true;
  unsigned bits = narrow.to.bits;
  d.refuseUnless(!narrow.to.isFloat() && (bits == 8 || bits == 16) && narrow.from.isSigned() &&
                 narrow.from.bits == 32);
  auto pack = [=](uint32_t high, uint32_t low) -> uint32_t {
    auto field = [&](uint32_t value) {
      return extend(narrow.integerToInteger(value), Type::ofBits(bits));
    };
    return field(high) << bits | field(low);
  };
  if (bits == 16)
    return lanewise(d, pack);
  d.require("b32");
  lanewise(d, [=](uint32_t high, uint32_t low, uint32_t rest) -> uint32_t {
    return rest << 16 | pack(high, low);
  });
}

static void decodeConvert(Decoder &d) {
  if (d.take("pack"))
    return decodePack(d);
  Conversion conversion{d.takeType(), d.takeType()};
  Type to = conversion.to, from = conversion.from;
  if (std::optional<unsigned> mode = d.takeOneOf({"rni", "rzi", "rmi", "rpi"})) {
    conversion.rounding = Rounding(*mode);
    conversion.toIntegral = true;
  } else if (to.is(formatTF32) && d.take("rna")) {
    conversion.rounding = Rounding::NearestAway;
  } else {
    conversion.rounding = d.takeRounding().value_or(Rounding::NearestEven);
  }
  conversion.flushes = d.take("ftz");
  conversion.clamps = d.take("sat");
  bool bothFloat = to.isFloat() && from.isFloat();
  conversion.rectifies = bothFloat && d.take("relu");
  conversion.staysFinite = bothFloat && d.take("satfinite");
  d.refuseUnless(!to.isPredicate() && !from.isPredicate() && !from.is(formatTF32) &&
                 from.count <= to.count && (bothFloat || to.count == 1));
  if (bothFloat && std::min(to.elementBits(), from.elementBits()) == 8)
    d.requireTarget(89);
  if (to.is(formatE2M1) || from.is(formatE2M1))
    d.requireTarget(100);

  if (bothFloat)
    emitConversion<&Conversion::floatToFloat>(d, conversion);
  else if (to.isFloat())
    emitConversion<&Conversion::integerToFloat>(d, conversion);
  else if (!from.isFloat())
    emitConversion<&Conversion::integerToInteger>(d, conversion);
  else if (conversion.toIntegral)
    emitConversion<&Conversion::floatToInteger>(d, conversion);
}

llvm::ArrayRef<Rule> conversionRules() {
  static constexpr Rule rules[] = {{"cvt", decodeConvert}};
  return rules;
}

} // namespace despina::sim
