// Makes an instruction out of a function of one lane's values:
//
//     lanewise(d, [](uint32_t a, uint32_t b) -> uint32_t { return a ^ b; });
//
// The function's signature gives the operands: `bool` is a predicate. It is applied to all 32
// lanes, active or not, so that the loop vectorizes; it must therefore be defined for every input.

#pragma once

#include "runtime/sim/Warp.h"
#include "runtime/sim/ptx/Decoder.h"

#include <cstring>

namespace despina::sim {

template <typename T>
using Storage = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
Type typeOf() {
  if constexpr (std::is_same_v<T, bool>)
    return Type::predicate();
  else if constexpr (std::is_floating_point_v<T>)
    return {Type::Kind::Float, 8 * sizeof(T), sizeof(T) == 8 ? formatF64 : formatF32};
  else
    return Type::ofBits(8 * sizeof(T));
}

template <typename T>
class LaneReader {
public:
  LaneReader(const Warp &warp, Register place) : values(warp.row<Storage<T>>(place)) {}
  T operator[](unsigned lane) const {
    if constexpr (std::is_floating_point_v<T>)
      return std::bit_cast<T>(values[lane]);
    else
      return T(values[lane]);
  }

private:
  const Storage<T> *values;
};

template <>
class LaneReader<bool> {
public:
  LaneReader(const Warp &warp, Register place) : values(warp.predicate(place)) {}
  bool operator[](unsigned lane) const { return values & laneBit(lane); }

private:
  LaneMask values;
};

/// The lanes for which `test(lane)` holds.
template <typename Test>
LaneMask lanesWhere(Test test) {
  LaneMask values = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    values |= test(lane) ? laneBit(lane) : 0;
  return values;
}

/// Sets `place` to `compute(lane)` in `lanes`. All lanes are computed before any is set.
template <typename T, typename Compute>
void writeLanes(const Warp &warp, Register place, LaneMask lanes, Compute compute) {
  if constexpr (std::is_same_v<T, bool>) {
    warp.setPredicate(place, lanes, lanesWhere(compute));
  } else {
    std::array<Storage<T>, warpSize> values;
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      if constexpr (std::is_floating_point_v<T>)
        values[lane] = std::bit_cast<Storage<T>>(T(compute(lane)));
      else
        values[lane] = std::make_unsigned_t<T>(compute(lane));
    }
    auto *row = warp.row<Storage<T>>(place);
    if (lanes == allLanes)
      std::memcpy(row, values.data(), sizeof(values));
    else
      for (unsigned lane : Lanes(lanes))
        row[lane] = values[lane];
  }
}

namespace detail {
template <typename Function, typename Result, typename... Operands>
void lanewise(Decoder &d, Function function,
              Result (Function::* /*signature*/)(Operands...) const) {
  Register result = d.result(typeOf<Result>());
  std::array<Register, sizeof...(Operands)> sources = {d.source(typeOf<Operands>())...};
  [&]<size_t... index>(std::index_sequence<index...>) {
    d.emit([=](Warp &warp, LaneMask lanes) {
      std::tuple readers{LaneReader<Operands>(warp, sources[index])...};
      writeLanes<Result>(warp, result, lanes, [&](unsigned lane) {
        return function(std::get<index>(readers)[lane]...);
      });
    });
  }(std::index_sequence_for<Operands...>());
}
} // namespace detail

template <typename Function>
void lanewise(Decoder &d, Function function) {
  detail::lanewise(d, function, &Function::operator());
}

/// Calls `rule` with a value of the unsigned C++ type that is as wide as `type`.
template <typename Rule>
void withWidth(Decoder &d, Type type, Rule rule) {
  if (type.bits == 16)
    rule(uint16_t());
  else if (type.bits == 32)
    rule(uint32_t());
  else if (type.bits == 64)
    rule(uint64_t());
  else
    d.refuse();
}

/// Calls `rule` with a value of the C++ type for the integer type `type`.
template <typename Rule>
void withInteger(Decoder &d, Type type, Rule rule) {
  d.refuseUnless(!type.isFloat() && type.count == 1);
  withWidth(d, type, [&]<typename T>(T zero) {
    if (type.isSigned())
      rule(std::make_signed_t<T>());
    else
      rule(zero);
  });
}

/// A value of an integer type, as 64 bits.
inline uint64_t extend(uint64_t value, Type type) {
  unsigned unused = 64 - type.bits;
  return type.isSigned() ? uint64_t(int64_t(value << unused) >> unused) : value << unused >> unused;
}

inline uint64_t evaluate(const Warp &warp, const Address &address, unsigned lane) {
  uint64_t sum = warp.get(address.base, lane) + address.offset;
  return address.base.bits == 64 ? sum : uint32_t(sum);
}

} // namespace despina::sim
