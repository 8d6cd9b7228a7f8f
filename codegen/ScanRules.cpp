// Scans, in any layout.
//
// The bits of the scanned coordinate form levels, such as registers, lanes, warps and registers
// again. Going up, each level combines its groups into totals, which are the next level's items.
// Coming down, each item learns what lies before it: what lies before its group, then the group's
// earlier items.

#include "codegen/Combiner.h"

using namespace mlir;
using namespace despina;

namespace {

/// By the first register of what each covers.
using Items = std::map<unsigned, Partial>;

class Scan {
public:
  Scan(Emitter &e, tile::ScanOp op)
      : e(e), op(op), layout(e.layout(op->getOperand(0))), combiner(e, op) {}

  void emit();

private:
  /// For each item, all that comes before it.
  Items prefixes(ArrayRef<ScanLevel> levels, const Items &items);
  Items acrossRegisters(ArrayRef<ScanLevel> levels, const Items &items);
  /// These turn each item into its group's total, and return what is before it in the group.
  Items acrossLanes(const ScanLevel &level, Items &items);
  Items acrossLanesByHalves(const ScanLevel &level, Items &items);
  Items acrossWarps(const ScanLevel &level, Items &items);

  Emitter &e;
  tile::ScanOp op;
  const Layout &layout;
  Combiner combiner;
};

} // namespace

Items Scan::acrossRegisters(ArrayRef<ScanLevel> levels, const Items &items) {
  unsigned within = layout.registerOf(levels[0].bits);
  SmallVector<unsigned> order(llvm::make_first_range(items));
  if (op.getReverse())
    std::ranges::reverse(order);

  Items totals;
  for (unsigned reg : order) {
    Partial &total = totals.try_emplace(reg & ~within, combiner.nothing()).first->second;
    total = combiner.combine(total, items.at(reg));
  }
  Items running = prefixes(levels.drop_front(), totals), before;
  for (unsigned reg : order) {
    before[reg] = running[reg & ~within];
    running[reg & ~within] = combiner.combine(before[reg], items.at(reg));
  }
  return before;
}

/// At each step, the later half of a group takes in the total that ends the earlier half. That is
/// one combination where a butterfly has two, for two more shuffles at the end.
Items Scan::acrossLanesByHalves(const ScanLevel &level, Items &items) {
  LinearMap laneAt; // From a position in the scan's order, but for `flip`.
  for (uint32_t bits = level.bits; bits; bits &= bits - 1)
    laneAt.append(layout.threadBitsOf(bits & -bits));
  uint32_t all = laneAt.support(), flip = op.getReverse() ? all : 0;
  LinearMap positionOf;
  for (unsigned bit = 1; bit < kWarpSize; bit *= 2)
    positionOf.append(laneAt.preimage(bit).value_or(0));
  llvm::Value *lane = e.CreateXor(e.laneId(), flip), *position = e.apply(positionOf, lane);
  auto from = [&](const Partial &partial, uint32_t cleared, llvm::Value *set) {
    llvm::Value *source = e.CreateXor(e.CreateOr(e.CreateAnd(lane, ~cleared), set), flip);
    return llvm::map_to_vector<3>(partial,
                                  [&](llvm::Value *x) { return e.shuffleFrom(x, source); });
  };

  Items before;
  for (auto &[reg, total] : items) {
    uint32_t below = 0;
    for (uint32_t bit : laneAt.bases()) {
      Partial joined = combiner.combine(from(total, bit, e.getInt32(below)), total);
      total = combiner.select(e.CreateIsNull(e.CreateAnd(lane, bit)), total, joined);
      below |= bit;
    }
    Partial previous = from(total, all, e.apply(laneAt, e.CreateSub(position, e.getInt32(1))));
    before[reg] = combiner.select(e.CreateIsNull(position), combiner.nothing(), previous);
    total = from(total, all, e.getInt32(all));
  }
  return before;
}

Items Scan::acrossLanes(const ScanLevel &level, Items &items) {
  if (combiner.knownOps().empty() && std::popcount(level.bits) > 1)
    return acrossLanesByHalves(level, items);
  Items before;
  for (auto &[reg, total] : items) {
    Partial prefix = combiner.nothing();
    for (uint32_t bits = level.bits; bits; bits &= bits - 1) {
      uint32_t laneBit = layout.threadBitsOf(bits & -bits);
      llvm::Value *isEarlier = e.threadBitsAreZero(laneBit);
      if (op.getReverse())
        isEarlier = e.CreateNot(isEarlier);
      Partial other = combiner.shuffleXor(total, laneBit);
      prefix = combiner.select(isEarlier, prefix, combiner.combine(other, prefix));
      total = combiner.combineCopies(total, other, isEarlier);
    }
    before[reg] = prefix;
  }
  return before;
}

Items Scan::acrossWarps(const ScanLevel &level, Items &items) {
  const Exchange &plan = level.exchange;
  ExchangeTables tables(e, op, plan);
  uint32_t idle = (e.tileThreads() - 1) & ~plan.warpBits & ~plan.columnBits;
  for (auto [number, total] : llvm::enumerate(llvm::make_second_range(items)))
    tables.write(total, number, nullptr, idle);
  e.barrier();

  // The tables are in the order of the warps' numbers, which need not be that of the coordinate.
  LinearMap numberAt;
  for (uint32_t bits = level.bits; bits; bits &= bits - 1)
    numberAt.append(gatherBits(plan.warpBits)(layout.threadBitsOf(bits & -bits)));

  Items before;
  unsigned number = 0;
  for (auto &[reg, total] : items) {
    SmallVector<Partial> all = tables.read(number++, nullptr, plan.warps());
    Partial prefix = total = combiner.nothing();
    for (unsigned n = 0; n < all.size(); ++n) {
      unsigned warp = numberAt(op.getReverse() ? all.size() - 1 - n : n);
      prefix = combiner.select(e.CreateICmpEQ(tables.ownWarp(), e.getInt32(warp)), total, prefix);
      total = combiner.combine(total, all[warp]);
    }
    before[reg] = prefix;
  }
  return before;
}

Items Scan::prefixes(ArrayRef<ScanLevel> levels, const Items &items) {
  Items totals = items;
  if (levels.empty()) {
    for (Partial &partial : llvm::make_second_range(totals))
      partial = combiner.nothing();
    return totals;
  }
  if (levels[0].owner == ScanLevel::Owner::Registers)
    return acrossRegisters(levels, items);
  Items before = levels[0].owner == ScanLevel::Owner::Lanes ? acrossLanes(levels[0], totals)
                                                            : acrossWarps(levels[0], totals);
  for (const auto &[reg, earlier] : prefixes(levels.drop_front(), totals))
    before[reg] = combiner.combine(earlier, before[reg]);
  return before;
}

void Scan::emit() {
  // Padding lies after every element, so only a scan from the end can see it.
  Items items;
  for (unsigned reg : e.liveRegisters(op->getOperand(0)))
    items[reg] =
        combiner.take(reg, op.getReverse() ? e.isReal(layout, reg, op.getAxis()) : e.getTrue());
  for (const auto &[reg, before] : prefixes(levelsOf(op), items))
    combiner.defineResults(reg, combiner.combine(before, items[reg]));
}

void despina::addScanRules(Rules &rules) {
  rules.add<tile::ScanOp>([](Emitter &e, tile::ScanOp op) { Scan(e, op).emit(); });
}
