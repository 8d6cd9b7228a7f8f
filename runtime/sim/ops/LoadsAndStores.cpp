// Loads, stores, atomics and fences.

#include "runtime/sim/AtomicOrder.h"
#include "runtime/sim/ops/CacheHints.h"
#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"

namespace despina::sim {

namespace {

/// The registers that one lane moves to or from memory.
struct Vector {
  static constexpr unsigned maxBytes = 16;
  using Bytes = std::array<uint8_t, maxBytes + sizeof(uint64_t)>;

  Type type;
  Registers places;

  unsigned bytes() const { return places.size() * type.bits / 8; }
  uint64_t element(const Bytes &data, unsigned i) const {
    uint64_t value = 0;
    std::memcpy(&value, &data[i * type.bits / 8], sizeof(value));
    return extend(value, type);
  }
  /// Overwrites the elements after it too.
  void setElement(Bytes &data, unsigned i, uint64_t value) const {
    std::memcpy(&data[i * type.bits / 8], &value, sizeof(value));
  }
  void unpack(const Warp &warp, unsigned lane, const Bytes &data) const {
    for (auto [i, place] : llvm::enumerate(places))
      warp.set(place, lane, element(data, i));
  }
  void pack(const Warp &warp, unsigned lane, Bytes &data) const {
    for (auto [i, place] : llvm::enumerate(places))
      setElement(data, i, warp.get(place, lane));
  }
};

} // namespace

static std::pair<Type, unsigned> takeVectorType(Decoder &d) {
  Type type = d.takeType();
  unsigned count = d.takeVector();
  d.refuseUnless(!type.isPredicate() && type.bits * count <= 8 * Vector::maxBytes);
  return {type, count};
}

static bool takeBlockScope(Decoder &d) {
  return d.takeOneOf({"cta", "cluster", "gpu", "sys"}).value_or(2) < 2;
}

/// Nothing for an access that is not atomic. A volatile one is relaxed.
static std::optional<Semantics> takeSemantics(Decoder &d) {
  std::optional<unsigned> order =
      d.takeOneOf({"relaxed", "acquire", "release", "acq_rel", "volatile"});
  if (!order)
    return std::nullopt;
  return Semantics{(*order & 1) != 0, (*order & 2) != 0, takeBlockScope(d)};
}

/// An atomic access that changes nothing may be waiting for another thread.
static void notePoll(Warp &warp, const Place &place) {
  warp.poll();
  warp.cluster.polledGlobal |= place.space != Space::Shared;
}

static void emitAtomicLoad(Decoder &d, const Vector &results, Address address,
                           Semantics semantics) {
  d.emit([=](Warp &warp, LaneMask lanes) {
    MemoryRequest request(warp, address.space, AccessKind::AtomicRead);
    if (semantics.blockScoped)
      request.limitScopeToBlock();
    AtomicOrder order(warp, lanes, semantics);
    Vector::Bytes data = {};
    for (unsigned lane : Lanes(lanes)) {
      Place place =
          request.locate(lane, evaluate(warp, address, lane), results.bytes(), results.bytes());
      if (!place)
        return;
      order.read(place);
      if (!request.touch(lane, place, results.bytes()))
        return;
      std::memcpy(data.data(), place.data, results.bytes());
      results.unpack(warp, lane, data);
      notePoll(warp, place);
    }
  });
}

static void decodeLoad(Decoder &d) {
  d.take("weak");
  std::optional<Semantics> semantics = takeSemantics(d);
  auto [type, count] = takeVectorType(d);
  Vector results{type, d.results(count, type, Fit::OrWider)};
  const Operand &operand = d.next();
  Address address = d.address(operand, d.takeSpace());
  bool readOnly = d.take("nc");
  takeCacheHints(d);
  if (address.space == Space::Param && !operand.elements.empty())
    for (auto [index, parameter] : llvm::enumerate(d.program.parameters))
      if (operand.elements[0].kind == Operand::Kind::Variable &&
          parameter.address == operand.elements[0].value + address.offset)
        d.info.loadedParameter = index;
  if (semantics)
    return emitAtomicLoad(d, results, address, *semantics);
  d.emit([=](Warp &warp, LaneMask lanes) {
    MemoryRequest request(warp, address.space, AccessKind::Read);
    if (readOnly)
      request.useReadOnlyCache();
    unsigned bytes = results.bytes();
    Vector::Bytes data = {};
    std::optional<uint64_t> previous;
    for (unsigned lane : Lanes(lanes)) {
      uint64_t at = evaluate(warp, address, lane);
      // Parameters are the same for all lanes, and nothing writes them.
      bool isKnown = address.space == Space::Param && std::exchange(previous, at) == at;
      if (!isKnown && !request.read(lane, at, bytes, bytes, data.data()))
        return;
      results.unpack(warp, lane, data);
    }
  });
}

static void decodeStore(Decoder &d) {
  d.take("weak");
  std::optional<Semantics> semantics = takeSemantics(d);
  auto [type, count] = takeVectorType(d);
  Address address = d.address(d.takeSpace());
  Vector values{type, d.sources(count, type, Fit::OrWider)};
  takeCacheHints(d);
  if (address.space == Space::Param)
    d.fail("cannot write a kernel's parameter");
  d.emit([=](Warp &warp, LaneMask lanes) {
    MemoryRequest request(warp, address.space,
                          semantics ? AccessKind::AtomicWrite : AccessKind::Write);
    if (semantics && semantics->blockScoped)
      request.limitScopeToBlock();
    AtomicOrder order(warp, lanes, semantics.value_or(Semantics()));
    unsigned bytes = values.bytes();
    Vector::Bytes data = {};
    for (unsigned lane : Lanes(lanes)) {
      values.pack(warp, lane, data);
      Place place = request.locate(lane, evaluate(warp, address, lane), bytes, bytes);
      if (!place || !request.touch(lane, place, bytes, data.data()))
        return;
      request.store(lane, place, bytes, data.data());
      if (semantics)
        order.write(place);
    }
    order.finish();
  });
}

//===-- Atomics -------------------------------------------------------------------------------===//

namespace {
enum class Update : uint8_t { Add, Min, Max, And, Or, Xor, Increment, Decrement, Exchange, Swap };
} // namespace

static uint64_t updateFloats(Update update, Type type, bool flushes, uint64_t old, uint64_t value) {
  auto flush = [&](uint64_t bits) { return flushes ? flushSubnormal(bits, type.format) : bits; };
  uint64_t packed = 0;
  for (unsigned shift = 0; shift < type.bits; shift += type.elementBits()) {
    double a = decodeFloat(flush(old >> shift), type.format);
    double b = decodeFloat(flush(value >> shift), type.format);
    double result = update == Update::Add   ? a + b
                    : update == Update::Min ? minimumNumber(a, b)
                                            : maximumNumber(a, b);
    packed |= flush(encodeFloat(result, type.format)) << shift;
  }
  return packed;
}

static uint64_t updateInteger(Update update, Type type, uint64_t old, uint64_t value,
                              uint64_t replacement) {
  bool less = type.isSigned() ? int64_t(old) < int64_t(value) : old < value;
  switch (update) {
  case Update::Add:
    return old + value;
  case Update::Min:
    return less ? old : value;
  case Update::Max:
    return less ? value : old;
  case Update::And:
    return old & value;
  case Update::Or:
    return old | value;
  case Update::Xor:
    return old ^ value;
  case Update::Increment:
    return less ? old + 1 : 0;
  case Update::Decrement:
    return old == 0 || old > value ? value : old - 1;
  case Update::Exchange:
    return value;
  case Update::Swap:
    return old == value ? replacement : old;
  }
  return old;
}

/// `atom`, and `red`, which returns nothing.
template <bool returns>
static void decodeAtomic(Decoder &d) {
  std::optional<Semantics> named = takeSemantics(d);
  Semantics semantics = named ? *named : Semantics{false, false, takeBlockScope(d)};
  auto update = Update(
      d.requireOneOf({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
  auto [type, count] = takeVectorType(d);
  d.take("noftz");
  d.refuseUnless(!type.isFloat() || update <= Update::Max);
  if (count > 1 || type.is(formatBF16))
    d.requireTarget(90);
  Vector results{type, returns ? d.results(count, type) : Registers()};
  Address address = d.address(d.takeSpace());
  Vector values{type, d.sources(count, type)};
  Register replacement = update == Update::Swap ? d.source(type) : values.places[0];
  takeCacheHints(d);
  d.info.flops = type.isFloat() ? count * type.count : 0;

  d.emit([=](Warp &warp, LaneMask lanes) {
    MemoryRequest request(warp, address.space, AccessKind::AtomicWrite);
    if (semantics.blockScoped)
      request.limitScopeToBlock();
    AtomicOrder order(warp, lanes, semantics);
    unsigned bytes = values.bytes();
    for (unsigned lane : Lanes(lanes)) {
      Place place = request.locate(lane, evaluate(warp, address, lane), bytes, bytes);
      if (!place)
        return;
      order.read(place);
      if (!request.touch(lane, place, bytes))
        return;
      Vector::Bytes before = {}, after = {};
      std::memcpy(before.data(), place.data, bytes);
      // Only single-precision sums in global memory flush subnormal numbers.
      bool flushes = type.is(formatF32) && place.space != Space::Shared;
      for (auto [i, source] : llvm::enumerate(values.places)) {
        uint64_t old = values.element(before, i), value = extend(warp.get(source, lane), type);
        values.setElement(
            after, i,
            type.isFloat() ? updateFloats(update, type, flushes, old, value)
                           : updateInteger(update, type, old, value, warp.get(replacement, lane)));
      }
      request.store(lane, place, bytes, after.data());
      order.write(place);
      results.unpack(warp, lane, before);
      if (returns && std::memcmp(before.data(), after.data(), bytes) == 0)
        notePoll(warp, place);
    }
    order.finish();
  });
}

//===-- Fences and hints ----------------------------------------------------------------------===//

static void decodeProxyFence(Decoder &d) {
  d.require("async");
  d.requireTarget(90);
  d.takeSpace();
  d.emit([](Warp &warp, LaneMask lanes) {
    if (!warp.grid.checksRaces)
      return;
    Actors actors = warp.grid.actors;
    Time now = warp.cluster.tick();
    warp.clocks.update(lanes, [&](Clock &clock) {
      clock.fence(actors);
      clock.advanceRow(actors.row(Role::FencedThread, warp.clusterIndex), lanes, now);
    });
  });
}

static void decodeFence(Decoder &d) {
  if (d.take("proxy"))
    return decodeProxyFence(d);
  // The barrier that must follow this fence orders the initialization here.
  if (d.take("mbarrier_init")) {
    takeSemantics(d);
    return d.emitNothing();
  }
  d.takeOneOf({"sc", "gl"});
  std::optional<Semantics> named = takeSemantics(d);
  Semantics semantics = named ? *named : Semantics{true, true, takeBlockScope(d)};
  d.emit([=](Warp &warp, LaneMask lanes) { fenceMemory(warp, lanes, semantics); });
}

static void decodePrefetch(Decoder &d) {
  d.takeOneOf({"L1", "L2", "tensormap"});
  d.address(d.takeSpace());
  takeCacheHints(d);
  d.emitNothing();
}

static void decodeCreatePolicy(Decoder &d) {
  d.require("fractional");
  d.require("b64");
  d.result(Type::ofBits(64));
  if (d.peek())
    d.source(typeOf<float>());
  takeCacheHints(d);
  d.emitNothing();
}

llvm::ArrayRef<Rule> memoryRules() {
  static constexpr Rule rules[] = {
      {"ld", decodeLoad},
      {"ldu", decodeLoad},
      {"st", decodeStore},
      {"atom", decodeAtomic<true>},
      {"red", decodeAtomic<false>},
      {"fence", decodeFence},
      {"membar", decodeFence},
      {"prefetch", decodePrefetch},
      {"createpolicy", decodeCreatePolicy},
  };
  return rules;
}

} // namespace despina::sim
