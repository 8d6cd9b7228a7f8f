#include "runtime/sim/TensorCore.h"

#include "llvm/Support/MathExtras.h"

#include <cstring>

namespace despina::sim {

using llvm::ArrayRef;
using llvm::MutableArrayRef;

namespace {

/// How one generation of tensor cores adds one type.
struct Adder {
  unsigned run;    ///< How many products it sums at once.
  int alignedBits; ///< The bits that it keeps below the largest exponent.
  int resultBits;  ///< The fraction bits of a single-precision sum.
};

/// A matrix with each element split into significand * 2^exponent. A subnormal number is not
/// normalized, and what is not finite has a significand of zero.
struct Split {
  Split(ArrayRef<uint64_t> elements, Type type, bool negate);

  llvm::SmallVector<float, 256> significands;
  llvm::SmallVector<int32_t, 256> exponents;
  bool allFinite = true;
};

constexpr int32_t exponentOfZero = -1000;
/// Terms are aligned to no lower an exponent than this.
constexpr int32_t lowestAlignment = -133;

constexpr unsigned width = 8;
using Floats = float __attribute__((vector_size(4 * width)));
using Ints = int32_t __attribute__((vector_size(4 * width)));
using Doubles = double __attribute__((vector_size(8 * width)));

} // namespace

/// The figures for sm_90 reproduce the results recorded in test/sim/probes.txt. Those for
/// earlier GPUs are the published ones.
static Adder adderFor(const MatrixProduct &product) {
  bool isWide = product.target.has(Feature::WideSums);
  if (product.a.bits == 8)
    return {isWide ? 32U : 16U, 13, 13};
  return {(isWide ? 16U : 8U) / (product.a.is(formatTF32) ? 2 : 1), isWide ? 25 : 24, 23};
}

/// A tf32 operand's low bits are ignored.
static uint64_t formatBits(uint64_t element, Type type) {
  return element >> (type.bits - type.format.bits());
}

Split::Split(ArrayRef<uint64_t> elements, Type type, bool negate) {
  FloatFormat format = type.format;
  significands.resize_for_overwrite(elements.size());
  exponents.resize_for_overwrite(elements.size());
  auto unit = float(powerOfTwo(-format.fractionBits));
  for (size_t i = 0; i < elements.size(); ++i) {
    uint64_t bits = formatBits(elements[i], type);
    auto magnitude = int32_t(bits & format.nan());
    if (std::cmp_greater(magnitude, format.largest())) {
      allFinite = false;
      magnitude = 0;
    }
    int32_t steps = std::max((magnitude >> format.fractionBits) - 1, 0);
    float significand = float(magnitude - (steps << format.fractionBits)) * unit;
    significands[i] = bool(bits & format.signBit()) != negate ? -significand : significand;
    exponents[i] = magnitude ? steps + format.minExponent() : exponentOfZero;
  }
}

static uint64_t roundSum(double sum, Type type, Adder adder) {
  if (!type.is(formatF32))
    return encodeFloat(sum, type.format);
  uint64_t dropped = llvm::maskTrailingOnes<uint64_t>(formatF64.fractionBits - adder.resultBits);
  if (std::abs(sum) >= 0x1p-126)
    return std::bit_cast<uint32_t>(
        float(std::bit_cast<double>(std::bit_cast<uint64_t>(sum) & ~dropped)));
  int cut = formatF32.fractionBits - adder.resultBits;
  uint64_t subnormal = encodeFloat(sum, formatF32, Rounding::TowardZero) >> cut << cut;
  return subnormal == formatF32.signBit() ? 0 : subnormal; // A zero is never negative.
}

/// Adds the products for k in [begin, end) to the finite accumulators `c`.
DESPINA_SIM_VECTORIZED static void addRun(const MatrixProduct &product, Adder adder, const Split &a,
                                          const Split &b, const Split &c, size_t begin, size_t end,
                                          MutableArrayRef<uint64_t> sums) {
  for (size_t row = 0; row < product.m; ++row) {
    const float *significandsA = &a.significands[row * product.k];
    const int32_t *exponentsA = &a.exponents[row * product.k];
    for (size_t column = 0; column < product.n; column += width) {
      size_t at = (row * product.n) + column;
      Ints exponents;
      Floats significands;
      std::memcpy(&exponents, &c.exponents[at], sizeof(exponents));
      Ints top = __builtin_elementwise_max(exponents, Ints{} + lowestAlignment);
      for (size_t k = begin; k < end; ++k) {
        Ints exponentsB;
        std::memcpy(&exponentsB, &b.exponents[(k * product.n) + column], sizeof(exponentsB));
        top = __builtin_elementwise_max(top, exponentsB + exponentsA[k]);
      }

      // Each term is scaled so that the bits to keep are its integer part. The scale is built as
      // the bits of a float, and is zero where the term is too small to count.
      Ints bias = 127 + adder.alignedBits - top;
      std::memcpy(&significands, &c.significands[at], sizeof(significands));
      auto scale =
          __builtin_bit_cast(Floats, __builtin_elementwise_max(exponents + bias, Ints{}) << 23);
      Ints partial = __builtin_convertvector(significands * scale, Ints);
      Doubles total = {};
      for (size_t k = begin; k < end; ++k) {
        std::memcpy(&exponents, &b.exponents[(k * product.n) + column], sizeof(exponents));
        std::memcpy(&significands, &b.significands[(k * product.n) + column], sizeof(significands));
        scale = __builtin_bit_cast(
            Floats, __builtin_elementwise_max(exponents + exponentsA[k] + bias, Ints{}) << 23);
        partial += __builtin_convertvector(significands * significandsA[k] * scale, Ints);
        // Sixteen terms could overflow 32 bits.
        if (k % 8 == 7 || k + 1 == end) {
          total += __builtin_convertvector(partial, Doubles);
          partial = Ints{};
        }
      }
      for (unsigned i = 0; i < width; ++i)
        sums[at + i] =
            roundSum(total[i] * powerOfTwo(top[i] - adder.alignedBits), product.accumulator, adder);
    }
  }
}

static void computeFloats(const MatrixProduct &product, ArrayRef<uint64_t> left,
                          ArrayRef<uint64_t> right, MutableArrayRef<uint64_t> sums) {
  Adder adder = adderFor(product);
  Split a(left, product.a, product.negates), b(right, product.b, false);
  for (size_t begin = 0; begin < product.k; begin += adder.run) {
    size_t end = std::min<size_t>(begin + adder.run, product.k);
    Split c(sums, product.accumulator, false);
    llvm::SmallVector<uint64_t, 0> before;
    if (!a.allFinite || !b.allFinite || !c.allFinite)
      before.assign(sums.begin(), sums.end());
    addRun(product, adder, a, b, c, begin, end, sums);

    // Infinities and NaNs behave as in IEEE 754.
    for (auto [at, bits] : llvm::enumerate(before)) {
      double sum = decodeFloat(bits, product.accumulator.format);
      for (size_t k = begin; k < end; ++k)
        sum += (product.negates ? -1 : 1) *
               decodeFloat(formatBits(left[(at / product.n * product.k) + k], product.a),
                           product.a.format) *
               decodeFloat(formatBits(right[(k * product.n) + (at % product.n)], product.b),
                           product.b.format);
      if (!std::isfinite(sum))
        sums[at] = encodeFloat(sum, product.accumulator.format);
    }
  }
}

/// On sm_90 only `wgmma` has fp8 hardware. `mma` widens its operands to f16 and multiplies the low
/// and then the high halves of their registers, from zero; an ordinary addition brings in C.
static void computeWidened(const MatrixProduct &product, ArrayRef<uint64_t> left,
                           ArrayRef<uint64_t> right, MutableArrayRef<uint64_t> sums) {
  MatrixProduct wide = product;
  wide.a = wide.b = {Type::Kind::Float, 16, formatF16};
  std::vector<uint64_t> a(left.size()), b(right.size()), dots(sums.size());
  auto widen = [](uint64_t bits, Type type) {
    return encodeFloat(decodeFloat(bits, type.format), formatF16);
  };
  for (size_t k = 0; k < product.k; ++k) {
    size_t position = (k / 2 % 2 * (product.k / 2)) + (k / 4 * 2) + (k % 2);
    for (size_t row = 0; row < product.m; ++row)
      a[(row * product.k) + position] = widen(left[(row * product.k) + k], product.a);
    for (size_t column = 0; column < product.n; ++column)
      b[(position * product.n) + column] = widen(right[(k * product.n) + column], product.b);
  }
  computeFloats(wide, a, b, dots);
  FloatFormat format = product.accumulator.format;
  for (auto [dot, bits] : llvm::zip_equal(dots, sums))
    bits = encodeFloat(decodeFloat(dot, format) + decodeFloat(bits, format), format);
}

static void computeIntegers(const MatrixProduct &product, ArrayRef<uint64_t> left,
                            ArrayRef<uint64_t> right, MutableArrayRef<uint64_t> sums) {
  auto widen = [](uint64_t bits, Type type) {
    return int16_t(type.isSigned() ? int8_t(bits) : uint8_t(bits));
  };
  std::vector<int16_t> b(right.size());
  llvm::transform(right, b.begin(), [&](uint64_t bits) { return widen(bits, product.b); });
  std::vector<int32_t> dots(product.n);
  for (size_t row = 0; row < product.m; ++row) {
    llvm::fill(dots, 0);
    for (size_t k = 0; k < product.k; ++k) {
      int16_t a = widen(left[(row * product.k) + k], product.a);
      for (size_t column = 0; column < product.n; ++column)
        dots[column] += a * b[(k * product.n) + column];
    }
    for (auto [dot, bits] : llvm::zip(dots, sums.drop_front(row * product.n))) {
      int64_t sum = int64_t(int32_t(bits)) + dot;
      bits = uint32_t(product.saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum);
    }
  }
}

/// Double precision is a chain of fused multiply-adds.
static void computeDoubles(const MatrixProduct &product, ArrayRef<uint64_t> left,
                           ArrayRef<uint64_t> right, MutableArrayRef<uint64_t> sums) {
  for (auto [at, bits] : llvm::enumerate(sums)) {
    auto sum = std::bit_cast<double>(bits);
    for (size_t k = 0; k < product.k; ++k)
      sum = std::fma(std::bit_cast<double>(left[(at / product.n * product.k) + k]),
                     std::bit_cast<double>(right[(k * product.n) + (at % product.n)]), sum);
    bits = std::bit_cast<uint64_t>(sum);
  }
}

void MatrixProduct::compute(ArrayRef<uint64_t> left, ArrayRef<uint64_t> right,
                            MutableArrayRef<uint64_t> sums) const {
  if (!a.isFloat())
    computeIntegers(*this, left, right, sums);
  else if (a.is(formatF64))
    computeDoubles(*this, left, right, sums);
  else if (a.bits == 8 && !target.has(Feature::Fp8WarpProducts) && !isWarpgroup)
    computeWidened(*this, left, right, sums);
  else
    computeFloats(*this, left, right, sums);
}

} // namespace despina::sim
