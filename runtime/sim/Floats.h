// The floating-point formats of PTX, and correctly rounded conversions between them. This is on
// the path of every half-precision instruction, where APFloat is too slow.

#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

/// Compiles a function a second time with AVX2 and FMA, for the processors that have them.
#ifdef __x86_64__
#define DESPINA_SIM_VECTORIZED [[gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define DESPINA_SIM_VECTORIZED
#endif

namespace despina::sim {

enum class Rounding : uint8_t { NearestEven, TowardZero, Down, Up, NearestAway };

struct FloatFormat {
  int exponentBits = 0;
  int fractionBits = 0;
  bool hasInfinity = true; ///< Without it, only the pattern of all ones is not a number.
  bool hasNaN = true;

  constexpr int bits() const { return 1 + exponentBits + fractionBits; }
  constexpr int minExponent() const { return 2 - (1 << (exponentBits - 1)); }
  constexpr uint64_t signBit() const { return uint64_t(1) << (bits() - 1); }
  /// The one that the GPU produces.
  constexpr uint64_t nan() const { return signBit() - 1; }
  constexpr uint64_t infinity() const { return nan() >> fractionBits << fractionBits; }
  constexpr uint64_t largest() const { return (hasInfinity ? infinity() : nan()) - hasNaN; }
  bool operator==(const FloatFormat &) const = default;
};

inline constexpr FloatFormat formatF64{11, 52};
inline constexpr FloatFormat formatF32{8, 23};
inline constexpr FloatFormat formatTF32{8, 10}; ///< Held in the top 19 bits of a register.
inline constexpr FloatFormat formatF16{5, 10};
inline constexpr FloatFormat formatBF16{8, 7};
inline constexpr FloatFormat formatE5M2{5, 2};
inline constexpr FloatFormat formatE4M3{4, 3, false};
inline constexpr FloatFormat formatE2M1{2, 1, false, false};

/// For exponents of normal doubles.
inline double powerOfTwo(int exponent) {
  return std::bit_cast<double>(uint64_t(exponent + 1023) << 52);
}

/// Bits above the format's are ignored.
inline double decodeFloat(uint64_t bits, FloatFormat format) {
  if (format.fractionBits == formatF64.fractionBits)
    return std::bit_cast<double>(bits);
  if (format.fractionBits == formatF32.fractionBits)
    return std::bit_cast<float>(uint32_t(bits));
  uint64_t magnitude = bits & format.nan();
  double value = 0;
  if (magnitude > format.largest()) {
    value = format.hasInfinity && magnitude == format.infinity()
                ? std::numeric_limits<double>::infinity()
                : std::numeric_limits<double>::quiet_NaN();
  } else {
    int steps = std::max(int(magnitude >> format.fractionBits) - 1, 0);
    auto significand = int64_t(magnitude - (uint64_t(steps) << format.fractionBits));
    value = double(significand) * powerOfTwo(format.minExponent() + steps - format.fractionBits);
  }
  return bits & format.signBit() ? -value : value;
}

/// Rounds significand * 2^exponent. With `saturate`, what overflows becomes the largest number.
inline uint64_t encodeFloat(bool negative, uint64_t significand, int exponent, FloatFormat format,
                            Rounding rounding, bool saturate = false) {
  uint64_t sign = negative ? format.signBit() : 0;
  if (significand == 0)
    return sign;
  int leading = std::max(exponent + int(std::bit_width(significand)) - 1, format.minExponent());
  int dropped = leading - format.fractionBits - exponent;
  // `rest` is the part that is rounded off, as a fraction of 2^64.
  uint64_t kept = 0, rest = 1;
  if (dropped <= 0) {
    kept = significand << -dropped;
    rest = 0;
  } else if (dropped <= 64) {
    kept = significand >> (dropped - 1) >> 1;
    rest = significand << (64 - dropped);
  }
  constexpr uint64_t half = uint64_t(1) << 63;
  bool nearest = rounding == Rounding::NearestEven || rounding == Rounding::NearestAway;
  bool outward = rounding == (negative ? Rounding::Down : Rounding::Up);
  if (nearest)
    kept += rest > half - (rounding == Rounding::NearestAway ? 1 : kept & 1);
  else
    kept += outward && rest != 0;
  // A carry out of the fraction lands in the exponent, as it should.
  uint64_t magnitude = (uint64_t(leading - format.minExponent()) << format.fractionBits) + kept;
  if (magnitude > format.largest())
    magnitude = format.largest() + (!saturate && (nearest || outward));
  return sign | magnitude;
}

inline uint64_t encodeFloat(double value, FloatFormat format,
                            Rounding rounding = Rounding::NearestEven, bool saturate = false) {
  auto bits = std::bit_cast<uint64_t>(value);
  if (format.fractionBits == formatF64.fractionBits)
    return bits;
  if (std::isnan(value))
    return format.nan();
  bool negative = std::signbit(value);
  if (std::isinf(value))
    return (negative ? format.signBit() : 0) | (format.largest() + !saturate);
  int steps = std::max(int(bits >> 52 & 0x7FF) - 1, 0);
  uint64_t significand = (bits & formatF64.nan()) - (uint64_t(steps) << 52);
  return encodeFloat(negative, significand, steps - 1074, format, rounding, saturate);
}

/// What `.ftz` does: a subnormal number becomes a zero of its sign.
inline uint64_t flushSubnormal(uint64_t bits, FloatFormat format) {
  return bits & format.infinity() ? bits : bits & format.signBit();
}

/// What `.sat` does: clamps to [+0, 1], and takes NaN to zero.
template <typename T>
T clampToUnit(T value) {
  return value > 0 ? std::min(value, T(1)) : T(0);
}

/// The `min` and `max` of PTX: NaN loses, and -0 is below +0.
template <typename T>
T minimumNumber(T a, T b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}
template <typename T>
T maximumNumber(T a, T b) {
  return std::isnan(b) || a > b || (a == b && !std::signbit(a)) ? a : b;
}

} // namespace despina::sim
