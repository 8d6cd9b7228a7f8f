// Moves between registers, and of addresses between state spaces.

#include "runtime/sim/Grid.h"
#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"

namespace despina::sim {

/// `mov.b64 {a, b}, c` and `mov.b64 c, {a, b}`: the first of the list is the lowest.
static void decodePacking(Decoder &d, Type whole, const Operand &list, bool unpacks) {
  unsigned count = list.elements.size();
  if (whole.isPredicate() || !llvm::is_contained({1U, 2U, 4U}, count) || whole.bits < 8 * count)
    return d.refuse();
  Type part = Type::ofBits(whole.bits / count);
  if (unpacks) {
    Registers parts = d.results(count, part);
    Register source = d.source(whole);
    return d.emit([=](Warp &warp, LaneMask lanes) {
      for (auto [i, result] : llvm::enumerate(parts))
        for (unsigned lane : Lanes(lanes))
          warp.set(result, lane, warp.get(source, lane) >> (i * part.bits));
    });
  }
  Register result = d.result(whole);
  Registers parts = d.sources(count, part);
  // A part that nobody needs may never have been written, and is then poisoned beyond its width.
  uint64_t mask = llvm::maskTrailingOnes<uint64_t>(part.bits);
  d.emit([=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : Lanes(lanes)) {
      uint64_t value = 0;
      for (auto [i, source] : llvm::enumerate(parts))
        value |= (warp.get(source, lane) & mask) << (i * part.bits);
      warp.set(result, lane, value);
    }
  });
}

static void decodeMove(Decoder &d) {
  Type type = d.takeType();
  d.info.isMove = true;
  d.info.flow = PointerFlow::Choice;
  llvm::ArrayRef<Operand> operands = d.statement.operands;
  if (operands.size() != 2)
    return d.fail("takes two operands");
  for (const Operand &operand : operands)
    if (operand.kind == Operand::Kind::List)
      return decodePacking(d, type, operand, /*unpacks=*/&operand == operands.begin());

  Register result = d.result(type);
  if (d.nextIs(Operand::Kind::Timer) && !type.isPredicate()) {
    d.next();
    d.info.flow = PointerFlow::Loaded;
    return d.emit([=](Warp &warp, LaneMask lanes) {
      ++warp.grid.executed;
      for (unsigned lane : Lanes(lanes))
        warp.set(result, lane, warp.grid.executed);
    });
  }
  Register source = d.source(type);
  if (type.isPredicate())
    return d.emit([=](Warp &warp, LaneMask lanes) {
      warp.setPredicate(result, lanes, warp.predicate(source));
    });
  withWidth(d, type, [&]<typename T>(T) {
    d.emit([=](Warp &warp, LaneMask lanes) {
      LaneReader<T> values(warp, source);
      writeLanes<T>(warp, result, lanes, [&](unsigned lane) { return values[lane]; });
    });
  });
}

static void decodeConvertAddress(Decoder &d) {
  bool fromGeneric = d.take("to");
  Space space = d.takeSpace();
  d.refuseUnless(space != Space::Generic);
  d.require("u64");
  d.info.flow = PointerFlow::Choice;
  uint64_t shift = fromGeneric ? -windowOf(space) : windowOf(space);
  lanewise(d, [=](uint64_t address) -> uint64_t { return address + shift; });
}

static void decodeIsInSpace(Decoder &d) {
  Space space = d.takeSpace();
  lanewise(d, [=](uint64_t address) -> bool {
    return (spaceOf(address) == Space::Module ? Space::Global : spaceOf(address)) == space;
  });
}

/// `mapa`: the same place in another block's shared memory.
static void decodeMapAddress(Decoder &d) {
  d.requireTarget(90);
  d.take("shared::cluster");
  withWidth(d, d.takeType(), [&]<typename T>(T) {
    lanewise(d, [](T address, uint32_t rank) -> T {
      uint64_t field = uint64_t(0xFF) << sharedRankShift;
      return (address & ~field) | (uint64_t(std::min(rank, 0xFEU) + 1) << sharedRankShift);
    });
  });
}

llvm::ArrayRef<Rule> moveRules() {
  static constexpr Rule rules[] = {
      {"mov", decodeMove},
      {"cvta", decodeConvertAddress},
      {"isspacep", decodeIsInSpace},
      {"mapa", decodeMapAddress},
  };
  return rules;
}

} // namespace despina::sim
