// Comparisons and selections.

#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"

namespace despina::sim {

namespace {

/// The lanes in which each relation holds. In the others, an operand is NaN.
struct Relations {
  LaneMask less = 0, equal = 0, greater = 0;
};

/// `eq`, `ltu` and so on, and the `.and q` that may follow.
class Comparison {
public:
  /// Takes the modifiers, but for the type.
  explicit Comparison(Decoder &d);
  void takeOperands(Decoder &d, Type operandType);
  /// Of one half of a packed type.
  LaneMask holds(const Warp &warp, unsigned half) const;
  LaneMask combine(const Warp &warp, LaneMask value) const;

private:
  enum : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
  template <typename Read>
  static Relations relate(Read left, Read right);

  unsigned accepted = 0;
  bool flushes = false;
  std::optional<unsigned> combiner;
  Type type;
  Register a, b, other;
  Relations (*relateNatively)(const Warp &, Register, Register) = nullptr;
};

} // namespace

Comparison::Comparison(Decoder &d)
    : flushes(d.take("ftz")), combiner(d.takeOneOf({"and", "or", "xor"})) {
  // In the order of the bits that they accept; then the four spellings for unsigned types.
  unsigned choice = d.requireOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                                    "leu", "gtu", "neu", "geu", "lo", "ls", "hi", "hs"});
  constexpr std::array<unsigned, 4> unsignedForms = {Less, Less | Equal, Greater, Greater | Equal};
  accepted = choice < 14 ? choice + 1 : unsignedForms[choice - 14];
}

template <typename Read>
Relations Comparison::relate(Read left, Read right) {
  return {lanesWhere([&](unsigned lane) { return left[lane] < right[lane]; }),
          lanesWhere([&](unsigned lane) { return left[lane] == right[lane]; }),
          lanesWhere([&](unsigned lane) { return left[lane] > right[lane]; })};
}

void Comparison::takeOperands(Decoder &d, Type operandType) {
  type = operandType;
  a = d.source(type);
  b = d.source(type);
  if (combiner)
    other = d.source(Type::predicate());
  auto natively = [&]<typename T>(T) {
    relateNatively = [](const Warp &warp, Register left, Register right) {
      return relate(LaneReader<T>(warp, left), LaneReader<T>(warp, right));
    };
  };
  if (!type.isFloat())
    withInteger(d, type, natively);
  else if (type.is(formatF32) && !flushes)
    natively(float());
}

LaneMask Comparison::holds(const Warp &warp, unsigned half) const {
  auto decode = [&](Register place) {
    std::array<double, warpSize> values = {};
    for (auto [lane, value] : llvm::enumerate(values)) {
      uint64_t bits = warp.get(place, lane) >> (half * type.elementBits());
      value = decodeFloat(flushes ? flushSubnormal(bits, type.format) : bits, type.format);
    }
    return values;
  };
  auto [less, equal, greater] =
      relateNatively ? relateNatively(warp, a, b) : relate(decode(a), decode(b));
  return (accepted & Less ? less : 0) | (accepted & Equal ? equal : 0) |
         (accepted & Greater ? greater : 0) |
         (accepted & Unordered ? ~(less | equal | greater) : 0);
}

LaneMask Comparison::combine(const Warp &warp, LaneMask value) const {
  if (!combiner)
    return value;
  LaneMask with = warp.predicate(other);
  return std::array{value & with, value | with, value ^ with}[*combiner];
}

static void decodeSetPredicate(Decoder &d) {
  Comparison comparison(d);
  Type type = d.takeType();
  Register first = d.result(Type::predicate()), second = d.secondResult();
  comparison.takeOperands(d, type);
  d.emit([=](Warp &warp, LaneMask lanes) {
    LaneMask holds = comparison.holds(warp, 0);
    LaneMask p = comparison.combine(warp, holds);
    LaneMask q = comparison.combine(warp, type.count == 2 ? comparison.holds(warp, 1) : ~holds);
    warp.setPredicate(first, lanes, p);
    warp.setPredicate(second, lanes, q);
  });
}

static void decodeSet(Decoder &d) {
  Comparison comparison(d);
  Type resultType = d.takeType(), type = d.takeType();
  d.refuseUnless(resultType.bits == 16 || resultType.bits == 32);
  Register result = d.result(resultType);
  comparison.takeOperands(d, type);
  unsigned width = resultType.bits / type.count;
  uint32_t truth = resultType.isFloat() ? encodeFloat(1.0, resultType.format)
                                        : (uint64_t(1) << (width % 64)) - 1;
  d.emit([=](Warp &warp, LaneMask lanes) {
    LaneMask low = comparison.combine(warp, comparison.holds(warp, 0));
    LaneMask high = type.count == 2 ? comparison.combine(warp, comparison.holds(warp, 1)) : 0;
    for (unsigned lane : Lanes(lanes))
      warp.set(result, lane,
               (low & laneBit(lane) ? truth : 0) | (high & laneBit(lane) ? truth << width : 0));
  });
}

/// Calls `rule` with a value of a C++ type that carries `type` unchanged.
template <typename Rule>
static void withCarrier(Decoder &d, Type type, Rule rule) {
  d.info.flow = PointerFlow::Choice;
  if (type.is(formatF64))
    rule(double());
  else
    withWidth(d, type, rule);
}

static void decodeSelect(Decoder &d) {
  withCarrier(d, d.takeType(), [&]<typename T>(T) {
    lanewise(d, [](T a, T b, bool condition) -> T { return condition ? a : b; });
  });
}

static void decodeSelectBySign(Decoder &d) {
  withCarrier(d, d.takeType(), [&]<typename T>(T) {
    if (d.requireOneOf({"s32", "f32"}) == 0)
      lanewise(d, [](T a, T b, int32_t c) -> T { return c >= 0 ? a : b; });
    else
      lanewise(d, [](T a, T b, float c) -> T { return c >= 0 ? a : b; });
  });
}

llvm::ArrayRef<Rule> comparisonRules() {
  static constexpr Rule rules[] = {
      {"setp", decodeSetPredicate},
      {"set", decodeSet},
      {"selp", decodeSelect},
      {"slct", decodeSelectBySign},
  };
  return rules;
}

} // namespace despina::sim
