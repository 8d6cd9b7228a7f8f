// Integer arithmetic, logic and bit manipulation.

#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"

#include "llvm/Support/MathExtras.h"

namespace despina::sim {

using U32 = uint32_t;
using U128 = __uint128_t;

template <typename T>
static constexpr U32 bitsOf = 8 * sizeof(T);

/// An unsigned type in which sums and products of `T` wrap.
template <typename T>
static Storage<T> wrapping(T value) {
  return Storage<T>(value);
}

template <typename T>
static T highProduct(T a, T b) {
  using Wide = std::conditional_t<sizeof(T) == 8, U128, uint64_t>;
  return T(Wide(a) * Wide(b) >> bitsOf<T>);
}

static U32 lowBits(U32 count) { return count >= 32 ? ~0U : (1U << count) - 1; }

//===-- Arithmetic ----------------------------------------------------------------------------===//

/// The `.u16x2` and `.s16x2` forms.
template <typename Function>
static void emitPacked(Decoder &d, Type type, Function function) {
  d.requireTarget(90);
  Type half{type.kind, 16};
  lanewise(d, [=](U32 a, U32 b) -> U32 {
    auto at = [&](unsigned shift) {
      int32_t value =
          function(int32_t(extend(a >> shift, half)), int32_t(extend(b >> shift, half)));
      return U32(uint16_t(value)) << shift;
    };
    return at(0) | at(16);
  });
}

/// `add.cc`, `addc` and their kin, which pass a carry or a borrow from one to the next.
static void emitCarrying(Decoder &d, Type type, bool takesCarry) {
  bool givesCarry = d.take("cc"), subtracts = d.statement.name.starts_with("sub");
  bool multiplies = d.statement.name.starts_with("mad");
  bool high = multiplies && d.requireOneOf({"lo", "hi"}) == 1;
  d.refuseUnless(type.bits >= 32 && type.count == 1 && !type.isFloat());
  Register result = d.result(type), a = d.source(type);
  Register factor = multiplies ? d.source(type) : d.registers.constant(1, type.bits);
  Register b = d.source(type);
  d.emit([=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : Lanes(lanes)) {
      auto wide = [&](Register place) {
        uint64_t value = extend(warp.get(place, lane), type);
        return type.isSigned() ? U128(int64_t(value)) : U128(value);
      };
      U128 left = wide(a) * wide(factor) >> (high ? type.bits : 0) & ((U128(1) << type.bits) - 1);
      U128 right = U128(warp.get(b, lane)) + (takesCarry && (warp.carry & laneBit(lane)));
      U128 sum = subtracts ? left - right : left + right;
      warp.set(result, lane, uint64_t(sum));
      if (givesCarry)
        warp.carry = (warp.carry & ~laneBit(lane)) | (LaneMask(sum >> type.bits & 1) << lane);
    }
  });
}

static void decodeCarrying(Decoder &d) { emitCarrying(d, d.takeType(), /*takesCarry=*/true); }

template <int sign>
static void decodeAdd(Decoder &d) {
  Type type = d.takeType();
  d.info.flow = sign > 0 ? PointerFlow::Offset : PointerFlow::Difference;
  if (d.has("cc"))
    return emitCarrying(d, type, /*takesCarry=*/false);
  if (type.count == 2)
    return emitPacked(d, type, [](int32_t a, int32_t b) { return a + (sign * b); });
  if (type.isSigned() && d.take("sat"))
    return lanewise(d, [](int32_t a, int32_t b) -> int32_t {
      return int32_t(std::clamp<int64_t>(a + (sign * int64_t(b)), INT32_MIN, INT32_MAX));
    });
  withWidth(d, type, [&]<typename T>(T) {
    lanewise(d, [](T a, T b) -> T { return sign > 0 ? a + b : a - b; });
  });
}

/// `mul`, and `mad` with its addend.
template <bool adds>
static void decodeMultiply(Decoder &d) {
  Type type = d.takeType();
  if (adds && d.has("cc"))
    return emitCarrying(d, type, /*takesCarry=*/false);
  if (adds)
    d.info.flow = PointerFlow::Offset;
  unsigned part = d.requireOneOf({"lo", "hi", "wide"});
  withInteger(d, type, [&]<typename T>(T) {
    auto emit = [&](auto product) {
      using R = std::make_unsigned_t<decltype(product(T(), T()))>;
      if constexpr (adds)
        lanewise(d, [=](T a, T b, R c) -> R { return R(product(a, b)) + c; });
      else
        lanewise(d, [=](T a, T b) -> R { return product(a, b); });
    };
    using Wide = std::conditional_t<sizeof(T) == 2, U32, uint64_t>;
    if (part == 0)
      emit([](T a, T b) { return T(wrapping(a) * wrapping(b)); });
    else if (part == 1)
      emit([](T a, T b) { return highProduct(a, b); });
    else if constexpr (sizeof(T) < 8)
      emit([](T a, T b) { return Wide(a) * Wide(b); });
  });
}

template <bool adds>
static void decodeMultiply24(Decoder &d) {
  Type narrow{d.takeType().kind, 24};
  unsigned shift = 16 * d.requireOneOf({"lo", "hi"});
  auto product = [=](U32 a, U32 b) -> U32 {
    return extend(a, narrow) * extend(b, narrow) >> shift;
  };
  if constexpr (adds)
    lanewise(d, [=](U32 a, U32 b, U32 c) -> U32 { return product(a, b) + c; });
  else
    lanewise(d, product);
}

/// PTX leaves the result for a zero divisor open; the GPU gives all ones.
template <bool remainder>
static void decodeDivide(Decoder &d) {
  withInteger(d, d.takeType(), [&]<typename T>(T) {
    lanewise(d, [](T a, T b) -> T {
      if (b == 0)
        return T(-1);
      if (std::is_signed_v<T> && b == T(-1))
        return remainder ? 0 : -wrapping(a);
      return remainder ? a % b : a / b;
    });
  });
}

template <bool greater>
static void decodeExtreme(Decoder &d) {
  Type type = d.takeType();
  auto pick = [](auto a, auto b) { return greater ? std::max(a, b) : std::min(a, b); };
  int32_t floor = d.take("relu") ? 0 : INT32_MIN;
  auto floored = [=](int32_t a, int32_t b) -> int32_t { return std::max(pick(a, b), floor); };
  if (type.count == 2)
    return emitPacked(d, type, floored);
  if (floor == 0)
    return lanewise(d, floored);
  withInteger(d, type,
              [&]<typename T>(T) { lanewise(d, [=](T a, T b) -> T { return pick(a, b); }); });
}

template <bool onlyNegative>
static void decodeNegate(Decoder &d) {
  withInteger(d, d.takeType(), [&]<typename T>(T) {
    lanewise(d, [](T a) -> T { return onlyNegative && a > 0 ? a : -wrapping(a); });
  });
}

static void decodeAbsoluteDifference(Decoder &d) {
  withInteger(d, d.takeType(), [&]<typename T>(T) {
    lanewise(d, [](T a, T b, T c) -> T {
      return wrapping(std::max(a, b)) - wrapping(std::min(a, b)) + wrapping(c);
    });
  });
}

/// `dp4a` and `dp2a`.
template <unsigned terms>
static void decodeDotProduct(Decoder &d) {
  unsigned skipped = terms == 2 ? 16 * d.requireOneOf({"lo", "hi"}) : 0;
  Type left{d.takeType().kind, 32 / terms}, right{d.takeType().kind, 8};
  lanewise(d, [=](U32 a, U32 b, U32 c) -> U32 {
    for (unsigned i = 0; i < terms; ++i)
      c += extend(a >> (i * left.bits), left) * extend(b >> skipped >> (i * 8), right);
    return c;
  });
}

//===-- Logic and shifts ----------------------------------------------------------------------===//

template <typename Operator>
static void decodeLogic(Decoder &d) {
  Type type = d.takeType();
  if (!type.isPredicate()) {
    if (!std::is_same_v<Operator, std::bit_xor<>>)
      d.info.flow = PointerFlow::Offset;
    return withWidth(d, type, [&]<typename T>(T) {
      lanewise(d, [](T a, T b) -> T { return Operator()(a, b); });
    });
  }
  Register result = d.result(type), a = d.source(type), b = d.source(type);
  d.emit([=](Warp &warp, LaneMask lanes) {
    warp.setPredicate(result, lanes, Operator()(warp.predicate(a), warp.predicate(b)));
  });
}

static void decodeNot(Decoder &d) {
  Type type = d.takeType();
  if (type.isPredicate())
    return lanewise(d, [](bool a) -> bool { return !a; });
  withWidth(d, type, [&]<typename T>(T) { lanewise(d, [](T a) -> T { return ~a; }); });
}

static void decodeIsZero(Decoder &d) {
  withWidth(d, d.takeType(), [&]<typename T>(T) { lanewise(d, [](T a) -> T { return a == 0; }); });
}

static void decodeTruthTable(Decoder &d) {
  d.require("b32");
  lanewise(d, [](U32 a, U32 b, U32 c, U32 table) -> U32 {
    U32 result = 0;
    for (unsigned row = 0; row < 8; ++row)
      result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  });
}

static void decodeShiftLeft(Decoder &d) {
  withWidth(d, d.takeType(), [&]<typename T>(T) {
    lanewise(d, [](T a, U32 count) -> T { return count < bitsOf<T> ? wrapping(a) << count : 0; });
  });
}

static void decodeShiftRight(Decoder &d) {
  withInteger(d, d.takeType(), [&]<typename T>(T) {
    lanewise(d, [](T a, U32 count) -> T {
      return count < bitsOf<T> || std::is_signed_v<T> ? a >> std::min(count, bitsOf<T> - 1) : 0;
    });
  });
}

/// Reads a count of bits under `.clamp` or `.wrap`.
static auto takeCountMode(Decoder &d) {
  bool clamps = d.requireOneOf({"clamp", "wrap"}) == 0;
  return [=](U32 count) { return clamps ? std::min(count, 32U) : count % 32; };
}

static void decodeFunnelShift(Decoder &d) {
  bool left = d.requireOneOf({"l", "r"}) == 0;
  auto limit = takeCountMode(d);
  d.require("b32");
  lanewise(d, [=](U32 low, U32 high, U32 count) -> U32 {
    return llvm::Make_64(high, low) >> (left ? 32 - limit(count) : limit(count));
  });
}

//===-- Bit fields ----------------------------------------------------------------------------===//

static void decodePopulationCount(Decoder &d) {
  withWidth(d, d.takeType(),
            [&]<typename T>(T) { lanewise(d, [](T a) -> U32 { return std::popcount(a); }); });
}

static void decodeLeadingZeros(Decoder &d) {
  withWidth(d, d.takeType(),
            [&]<typename T>(T) { lanewise(d, [](T a) -> U32 { return std::countl_zero(a); }); });
}

static void decodeReverse(Decoder &d) {
  withWidth(d, d.takeType(),
            [&]<typename T>(T) { lanewise(d, [](T a) -> T { return llvm::reverseBits(a); }); });
}

static void decodeFindBit(Decoder &d) {
  bool asShift = d.take("shiftamt");
  withInteger(d, d.takeType(), [&]<typename T>(T) {
    lanewise(d, [=](T a) -> U32 {
      U32 width = std::bit_width(std::make_unsigned_t<T>(std::cmp_less(a, 0) ? ~a : a));
      return asShift && width != 0 ? bitsOf<T> - width : width - 1;
    });
  });
}

static void decodeExtract(Decoder &d) {
  withInteger(d, d.takeType(), [&]<typename T>(T) {
    lanewise(d, [](T a, U32 start, U32 length) -> T {
      start &= 0xFF;
      length &= 0xFF;
      if (length == 0 || (start >= bitsOf<T> && !std::is_signed_v<T>))
        return 0;
      U32 end = std::min(start + length, bitsOf<T>);
      return T(wrapping(a) << (bitsOf<T> - end)) >>
             std::min(bitsOf<T> - end + start, bitsOf<T> - 1);
    });
  });
}

static void decodeInsert(Decoder &d) {
  withWidth(d, d.takeType(), [&]<typename T>(T) {
    lanewise(d, [](T field, T into, U32 start, U32 length) -> T {
      start &= 0xFF;
      if (start >= bitsOf<T>)
        return into;
      uint64_t mask = llvm::maskTrailingOnes<uint64_t>(std::min(length & 0xFF, 64U)) << start;
      return (into & ~mask) | ((uint64_t(field) << start) & mask);
    });
  });
}

static void decodeMask(Decoder &d) {
  auto limit = takeCountMode(d);
  d.require("b32");
  lanewise(d, [=](U32 start, U32 length) -> U32 {
    return uint64_t(lowBits(limit(length))) << limit(start);
  });
}

static void decodeExtend(Decoder &d) {
  auto limit = takeCountMode(d);
  Type::Kind kind = d.takeType().kind;
  lanewise(d, [=](U32 a, U32 width) -> U32 {
    return limit(width) ? extend(a, {kind, limit(width)}) : 0;
  });
}

static void decodePermute(Decoder &d) {
  // Each named mode is four selectors, of which the low bits of the operand pick one.
  static constexpr std::array<std::array<uint16_t, 4>, 6> modes = {{
      {0x3210, 0x4321, 0x5432, 0x6543},
      {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333},
      {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210},
      {0x1010, 0x3232, 0x1010, 0x3232},
  }};
  std::optional<unsigned> mode = d.takeOneOf({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  d.require("b32");
  lanewise(d, [=](U32 low, U32 high, U32 selector) -> U32 {
    if (mode)
      selector = modes[*mode][selector % 4];
    U32 result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8, selector >>= 4) {
      auto byte = int8_t(llvm::Make_64(high, low) >> (8 * (selector & 7)));
      result |= U32(uint8_t(selector & 8 ? byte >> 7 : byte)) << shift;
    }
    return result;
  });
}

llvm::ArrayRef<Rule> integerRules() {
  static constexpr Rule rules[] = {
      {"add", decodeAdd<1>},
      {"sub", decodeAdd<-1>},
      {"addc", decodeCarrying},
      {"subc", decodeCarrying},
      {"madc", decodeCarrying},
      {"mul", decodeMultiply<false>},
      {"mad", decodeMultiply<true>},
      {"mul24", decodeMultiply24<false>},
      {"mad24", decodeMultiply24<true>},
      {"div", decodeDivide<false>},
      {"rem", decodeDivide<true>},
      {"min", decodeExtreme<false>},
      {"max", decodeExtreme<true>},
      {"neg", decodeNegate<false>},
      {"abs", decodeNegate<true>},
      {"sad", decodeAbsoluteDifference},
      {"dp4a", decodeDotProduct<4>},
      {"dp2a", decodeDotProduct<2>},
      {"and", decodeLogic<std::bit_and<>>},
      {"or", decodeLogic<std::bit_or<>>},
      {"xor", decodeLogic<std::bit_xor<>>},
      {"not", decodeNot},
      {"cnot", decodeIsZero},
      {"lop3", decodeTruthTable},
      {"shl", decodeShiftLeft},
      {"shr", decodeShiftRight},
      {"shf", decodeFunnelShift},
      {"popc", decodePopulationCount},
      {"clz", decodeLeadingZeros},
      {"brev", decodeReverse},
      {"bfind", decodeFindBit},
      {"bfe", decodeExtract},
      {"bfi", decodeInsert},
      {"bmsk", decodeMask},
      {"szext", decodeExtend},
      {"prmt", decodePermute},
  };
  return rules;
}

} // namespace despina::sim
