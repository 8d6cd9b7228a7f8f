// Reductions: within each thread, then across lanes, then across warps. And histograms.
//
// Across lanes, several rows can share the work. Instead of both lanes of a pair finishing both of
// two rows, each takes one and sends the other, which halves the shuffles of every later step.

#include "codegen/Combiner.h"

#include "llvm/IR/IntrinsicsNVPTX.h"

using namespace mlir;
using namespace despina;
namespace Intrinsic = llvm::Intrinsic;

namespace {

/// A chain fuses each product with its sum, and several chains run side by side.
constexpr unsigned kChainLength = 8;
/// A multiprocessor shuffles for one warp a cycle, while it can compute for four.
constexpr unsigned kShuffleCost = 3;

class Reduction {
public:
  Reduction(Emitter &e, tile::ReduceOp op)
      : e(e), op(op), layout(e.layout(op->getOperand(0))), combiner(e, op), plan(exchangeOf(op)),
        laneBits(layout.threadBitsOf(layout.space().mask(op.getAxis())) % kWarpSize) {}

  void emit();

private:
  Partial combineAsTree(ArrayRef<Partial> partials);
  void combineRegisters();
  bool canUseRedux() const;
  llvm::Value *redux(Operation *step, llvm::Value *value);
  /// Unless `forAll`, only the lanes in which these bits are zero are sure of the same result.
  Partial combineLanes(Partial partial, uint32_t bits, bool forAll = true);
  uint32_t chooseSharingLanes() const;
  void shareRows(unsigned laneBit);
  void gatherRows(uint32_t sharing);
  void combineWarps(uint32_t sharing);

  Emitter &e;
  tile::ReduceOp op;
  const Layout &layout;
  Combiner combiner;
  Exchange plan;
  uint32_t laneBits;         ///< Of the lane's number: those along the axis.
  SmallVector<Partial> rows; ///< At the start and at the end, one for each live result register.
};

} // namespace

Partial Reduction::combineAsTree(ArrayRef<Partial> partials) {
  if (partials.size() == 1)
    return partials[0];
  Partial first = combineAsTree(partials.take_front(partials.size() / 2));
  return combiner.combine(first, combineAsTree(partials.drop_front(partials.size() / 2)));
}

void Reduction::combineRegisters() {
  const Layout &reduced = e.layout(op.getResult(0));
  LinearMap toReduced = layout.space().mapTo(reduced.space());
  struct Row {
    SmallVector<Partial, 2> chains;
    unsigned count = 0;
  };
  SmallVector<Row> all(reduced.numRegisters());
  // In the order of the registers, which is the order in which a fused source is best computed.
  for (unsigned reg : e.liveRegisters(op->getOperand(0))) {
    Row &row = all[reduced.registerOf(toReduced(layout.registers()(reg)))];
    Partial next = combiner.take(reg, e.isReal(layout, reg, op.getAxis()));
    if (row.count++ % kChainLength)
      row.chains.back() = combiner.combine(row.chains.back(), next);
    else
      row.chains.push_back(next);
  }
  for (unsigned reg : e.liveRegisters(op.getResult(0)))
    rows.push_back(combineAsTree(all[reg].chains));
}

static Intrinsic::ID reduxFor(Operation *step) {
  Type type = step->getResult(0).getType();
  if (!type.isInteger(32) && !type.isF32())
    return Intrinsic::not_intrinsic;
  return TypeSwitch<Operation *, Intrinsic::ID>(step)
      .Case([](arith::AddIOp) { return Intrinsic::nvvm_redux_sync_add; })
      .Case([](arith::AndIOp) { return Intrinsic::nvvm_redux_sync_and; })
      .Case([](arith::OrIOp) { return Intrinsic::nvvm_redux_sync_or; })
      .Case([](arith::XOrIOp) { return Intrinsic::nvvm_redux_sync_xor; })
      .Case([](arith::MaxUIOp) { return Intrinsic::nvvm_redux_sync_umax; })
      .Case([](arith::MinUIOp) { return Intrinsic::nvvm_redux_sync_umin; })
      .Case<arith::MaxSIOp, arith::MaxNumFOp>([](auto) { return Intrinsic::nvvm_redux_sync_max; })
      .Case<arith::MinSIOp, arith::MinNumFOp>([](auto) { return Intrinsic::nvvm_redux_sync_min; })
      .Default(Intrinsic::ID(Intrinsic::not_intrinsic));
}

/// One instruction reduces a whole warp's integers. With many rows, sharing them is cheaper still.
bool Reduction::canUseRedux() const {
  return laneBits == kWarpSize - 1 && rows.size() <= 4 && !combiner.knownOps().empty() &&
         llvm::all_of(combiner.knownOps(), reduxFor);
}

llvm::Value *Reduction::redux(Operation *step, llvm::Value *value) {
  auto reduce = [&](llvm::Value *x) {
    return e.CreateIntrinsic(reduxFor(step), {x, e.getInt32(~0u)});
  };
  if (!value->getType()->isFloatTy())
    return reduce(value);
  // Floats compare as integers once the negative ones are flipped. NaNs then lie beyond the
  // infinities at both ends, and one addition wraps those that would win around to the losing end.
  constexpr int32_t kNansOfOneSign = (1 << 23) - 1;
  auto flip = [&](llvm::Value *x) { return e.CreateXor(x, e.CreateLShr(e.CreateAShr(x, 31), 1)); };
  llvm::Value *shift = e.getInt32(isa<arith::MaxNumFOp>(step) ? kNansOfOneSign : -kNansOfOneSign);
  llvm::Value *key = e.CreateAdd(flip(e.reinterpret(value, e.getInt32Ty())), shift);
  return e.CreateBitCast(flip(e.CreateSub(reduce(key), shift)), e.getFloatTy());
}

Partial Reduction::combineLanes(Partial partial, uint32_t bits, bool forAll) {
  for (; bits; bits &= bits - 1) {
    unsigned bit = bits & -bits;
    partial = combiner.combineCopies(partial, combiner.shuffleXor(partial, bit),
                                     forAll ? e.threadBitsAreZero(bit) : e.getTrue());
  }
  return partial;
}

/// The lane bits across which rows are shared out, rather than copied.
uint32_t Reduction::chooseSharingLanes() const {
  auto costOf = [&](unsigned steps) {
    unsigned cost = 0, count = rows.size();
    for (unsigned step = 0; step < unsigned(std::popcount(laneBits)); ++step) {
      count >>= step < steps;
      cost += count * (kShuffleCost + (step < steps ? 3 : 1));
    }
    if (plan.warpBits)
      return cost + count * kShuffleCost;
    return cost + (steps ? unsigned(rows.size()) * kShuffleCost : 0);
  };
  unsigned most = std::min(std::popcount(laneBits), std::countr_zero(rows.size()));
  unsigned best = 0;
  for (unsigned steps = 1; steps <= most; ++steps)
    if (costOf(steps) < costOf(best))
      best = steps;
  return LinearMap::onto(laneBits)((1u << best) - 1);
}

/// Of each two rows, the lanes that have this bit keep the second, and the others the first.
void Reduction::shareRows(unsigned laneBit) {
  llvm::Value *keepsFirst = e.threadBitsAreZero(laneBit);
  for (unsigned n = 0; n < rows.size(); n += 2) {
    Partial kept = combiner.select(keepsFirst, rows[n], rows[n + 1]);
    Partial sent = combiner.select(keepsFirst, rows[n + 1], rows[n]);
    rows[n / 2] = combiner.combine(kept, combiner.shuffleXor(sent, laneBit));
  }
  rows.truncate(rows.size() / 2);
}

void Reduction::gatherRows(uint32_t sharing) {
  LinearMap holders = LinearMap::onto(sharing);
  llvm::Value *first = e.CreateAnd(e.laneId(), ~sharing);
  for (const Partial &share : std::exchange(rows, {})) {
    for (unsigned n = 0; n < 1u << holders.inputBits(); ++n) {
      llvm::Value *lane = e.CreateOr(first, holders(n));
      rows.push_back(
          llvm::map_to_vector<3>(share, [&](llvm::Value *x) { return e.shuffleFrom(x, lane); }));
    }
  }
}

void Reduction::combineWarps(uint32_t sharing) {
  ExchangeTables tables(e, op, plan);
  uint32_t idle = (e.tileThreads() - 1) & ~plan.warpBits & ~plan.columnBits & ~sharing;
  uint32_t copies = combiner.knownOps().empty() ? 0 : idle % kWarpSize;
  llvm::Value *share = sharing ? e.ofThread(gatherBits(sharing)) : nullptr;
  for (auto [n, row] : llvm::enumerate(rows))
    tables.write(row, n << std::popcount(sharing), share, idle, copies);
  e.barrier();

  // Each thread reads every warp's result, unless they are so many, or so dear to combine, that
  // lanes had better help.
  uint32_t helpers = 0;
  if (unsigned runs = plan.warps() / tables.run(); runs > (combiner.knownOps().empty() ? 1 : 2))
    helpers = LinearMap::onto(~plan.columnBits % kWarpSize)(runs - 1);
  unsigned count = plan.warps() >> std::popcount(helpers);
  llvm::Value *first =
      helpers ? e.CreateMul(e.ofThread(gatherBits(helpers)), e.getInt32(count)) : nullptr;
  rows.clear();
  for (unsigned item = 0; item < plan.items; ++item)
    rows.push_back(combineLanes(combineAsTree(tables.read(item, first, count)), helpers));
}

void Reduction::emit() {
  combineRegisters();

  uint32_t sharing = 0;
  if (canUseRedux()) {
    for (Partial &row : rows)
      for (auto [step, value] : llvm::zip(combiner.knownOps(), row))
        value = redux(step, value);
  } else {
    sharing = chooseSharingLanes();
    for (uint32_t bits = sharing; bits; bits &= bits - 1)
      shareRows(bits & -bits);
    for (Partial &row : rows)
      row = combineLanes(row, laneBits & ~sharing, /*forAll=*/!plan.warpBits);
  }

  if (plan.warpBits)
    combineWarps(sharing);
  else if (sharing)
    gatherRows(sharing);
  for (auto [reg, row] : llvm::zip_equal(e.liveRegisters(op.getResult(0)), rows))
    combiner.defineResults(reg, row);
}

static void emitHistogram(Emitter &e, tile::HistogramOp op) {
  const Layout &source = e.layout(op.getSource()), &result = e.layout(op);
  auto bin = [&](llvm::Value *number) {
    return e.offset(e.sharedAddress(op), e.CreateShl(number, 2));
  };
  for (unsigned reg : e.liveRegisters(op))
    e.storeShared(bin(e.coordinate(result, reg, 0)), e.getInt32(0), e.isOwner(result));
  e.barrier();
  for (unsigned reg : e.liveRegisters(op.getSource())) {
    llvm::Value *value = e.element(op.getSource(), reg);
    llvm::Value *counts = e.both(e.both(e.isOwner(source), e.isReal(source, reg)),
                                 e.CreateICmpULT(value, e.getInt32(result.space().shape()[0])));
    if (op.getMask())
      counts = e.both(counts, e.element(op.getMask(), reg));
    e.ptxIf(counts, "red.relaxed.cta.shared.add.u32 [$0], 1;", bin(value));
  }
  e.barrier();
  for (unsigned reg : e.liveRegisters(op))
    e.define(op, reg, e.loadShared(bin(e.coordinate(result, reg, 0)), e.getInt32Ty())[0]);
}

void despina::addReductionRules(Rules &rules) {
  rules.add<tile::ReduceOp>([](Emitter &e, tile::ReduceOp op) { Reduction(e, op).emit(); });
  rules.add<tile::HistogramOp>(emitHistogram);
}
