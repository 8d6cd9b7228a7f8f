#include "codegen/Combiner.h"

using namespace mlir;
using namespace despina;

LinearMap despina::gatherBits(uint32_t bits) {
  LinearMap map;
  for (unsigned next = 1; bits; bits >>= 1) {
    map.append(bits & 1 ? next : 0);
    next <<= bits & 1;
  }
  return map;
}

/// The value that leaves every other as it is, signed zeros and NaNs included; or null.
static llvm::Constant *identityOf(Operation *op, llvm::Type *type) {
  using llvm::ConstantFP, llvm::ConstantInt;
  if (type->isFloatingPointTy())
    return TypeSwitch<Operation *, llvm::Constant *>(op)
        .Case([&](arith::AddFOp) { return ConstantFP::getNegativeZero(type); })
        .Case([&](arith::MulFOp) { return ConstantFP::get(type, 1); })
        .Case<arith::MaxNumFOp, arith::MinNumFOp>([&](auto) { return ConstantFP::getQNaN(type); })
        .Case([&](arith::MaximumFOp) { return ConstantFP::getInfinity(type, /*Negative=*/true); })
        .Case([&](arith::MinimumFOp) { return ConstantFP::getInfinity(type); })
        .Default(nullptr);
  if (!type->isIntegerTy())
    return nullptr;
  unsigned bits = type->getIntegerBitWidth();
  return TypeSwitch<Operation *, llvm::Constant *>(op)
      .Case<arith::AddIOp, arith::OrIOp, arith::XOrIOp, arith::MaxUIOp>(
          [&](auto) { return ConstantInt::getNullValue(type); })
      .Case<arith::AndIOp, arith::MinUIOp>([&](auto) { return ConstantInt::getAllOnesValue(type); })
      .Case([&](arith::MulIOp) { return ConstantInt::get(type, 1); })
      .Case([&](arith::MaxSIOp) { return ConstantInt::get(type, APInt::getSignedMinValue(bits)); })
      .Case([&](arith::MinSIOp) { return ConstantInt::get(type, APInt::getSignedMaxValue(bits)); })
      .Default(nullptr);
}

Combiner::Combiner(Emitter &e, Operation *op) : e(e), op(op) {
  Block &body = op->getRegion(0).front();
  unsigned count = op->getNumOperands();
  for (auto [n, result] : llvm::enumerate(body.getTerminator()->getOperands())) {
    Operation *step = result.getDefiningOp();
    llvm::Constant *neutral = step ? identityOf(step, e.elementType(result)) : nullptr;
    if (!neutral || !llvm::is_contained(step->getOperands(), body.getArgument(n)) ||
        !llvm::is_contained(step->getOperands(), body.getArgument(count + n))) {
      ops.clear();
      identity.clear();
      return;
    }
    ops.push_back(step);
    identity.push_back(neutral);
  }
}

Partial Combiner::take(unsigned reg, llvm::Value *isReal) {
  Partial partial;
  for (Value source : op->getOperands())
    partial.push_back(e.element(source, reg));
  if (!ops.empty())
    return select(isReal, partial, identity);
  partial.push_back(isReal);
  return partial;
}

Partial Combiner::nothing() {
  if (!ops.empty())
    return identity;
  Partial partial;
  for (Value source : op->getOperands())
    partial.push_back(llvm::Constant::getNullValue(e.elementType(source)));
  partial.push_back(e.getFalse());
  return partial;
}

void Combiner::defineResults(unsigned reg, const Partial &partial) {
  for (auto [result, value] : llvm::zip(op->getResults(), partial))
    e.define(result, reg, value);
}

Partial Combiner::select(llvm::Value *condition, const Partial &yes, const Partial &no) {
  if (auto *known = dyn_cast<llvm::ConstantInt>(condition))
    return known->isOne() ? yes : no;
  Partial chosen;
  for (auto [a, b] : llvm::zip(yes, no))
    chosen.push_back(a == b ? a : e.CreateSelect(condition, a, b));
  return chosen;
}

Partial Combiner::combine(const Partial &earlier, const Partial &later) {
  if (earlier == nothing())
    return later;
  if (later == nothing())
    return earlier;
  unsigned count = op->getNumOperands();
  Elements arguments(ArrayRef(earlier).take_front(count));
  llvm::append_range(arguments, ArrayRef(later).take_front(count));
  Partial both(ArrayRef(e.emitBlock(op->getRegion(0).front(), arguments)));
  if (!ops.empty())
    return both;

  both.push_back(e.getTrue());
  if (earlier.back() == e.getTrue())
    return select(later.back(), both, earlier);
  if (later.back() == e.getTrue())
    return select(earlier.back(), both, later);
  return select(later.back(), select(earlier.back(), both, later), earlier);
}

Partial Combiner::shuffleXor(const Partial &partial, unsigned laneBit) {
  return llvm::map_to_vector<3>(partial, [&](llvm::Value *x) { return e.shuffleXor(x, laneBit); });
}

Partial Combiner::combineCopies(const Partial &own, const Partial &other,
                                llvm::Value *ownIsEarlier) {
  // A lane that fused the product behind its own value with this sum would round unlike the other.
  llvm::IRBuilderBase::FastMathFlagGuard guard(e);
  e.clearFastMathFlags();
  if (!ops.empty())
    return combine(own, other);
  return combine(select(ownIsEarlier, own, other), select(ownIsEarlier, other, own));
}

// A table is indexed [item][warp / run][column][warp % run], so that a reader takes a run of warps
// in one access, and neighbouring columns are in different banks.

ExchangeTables::ExchangeTables(Emitter &e, Operation *op, const Exchange &plan)
    : e(e), op(op), plan(plan),
      adjacent(std::min(plan.warps(), kVectorBytes / *llvm::max_element(plan.elementBytes))) {}

llvm::Value *ExchangeTables::ownWarp() { return e.ofThread(gatherBits(plan.warpBits)); }

llvm::Value *ExchangeTables::slotOfWarp(llvm::Value *warp) {
  LinearMap slots;
  for (unsigned bit = 1; bit < plan.warps(); bit *= 2)
    slots.append(bit < adjacent ? bit : bit * plan.columns());
  return e.apply(slots, warp);
}

/// `slots` is what the run-time parts of the item and the warp add, or null.
llvm::Value *ExchangeTables::address(unsigned table, unsigned item, unsigned warp,
                                     llvm::Value *slots) {
  llvm::Value *column = e.CreateMul(e.ofThread(gatherBits(plan.columnBits)), e.getInt32(adjacent));
  unsigned bytes = plan.elementBytes[table];
  llvm::Value *variable =
      e.CreateMul(slots ? e.CreateAdd(slots, column) : column, e.getInt32(bytes));
  unsigned constant = plan.startOf(table) + (item * plan.warps() + warp) * plan.columns() * bytes;
  return e.offset(e.offset(e.sharedAddress(op), variable), constant);
}

void ExchangeTables::write(const Partial &partial, unsigned item, llvm::Value *moreItems,
                           uint32_t idleBits, uint32_t copyBits) {
  written = partial;
  llvm::Value *slots = slotOfWarp(ownWarp());
  if (moreItems)
    slots = e.CreateAdd(slots, e.CreateMul(moreItems, e.getInt32(plan.warps() * plan.columns())));
  unsigned count = std::min(partial.size(), plan.elementBytes.size());
  unsigned bytes = plan.elementBytes[0], needed = llvm::Log2_32_Ceil(count);
  if (count == 1 || unsigned(std::popcount(copyBits)) < needed ||
      llvm::any_of(ArrayRef(partial).take_front(count),
                   [&](llvm::Value *x) { return x->getType() != partial[0]->getType(); })) {
    for (unsigned table = 0; table < count; ++table)
      e.storeShared(address(table, item, 0, slots), partial[table], e.threadBitsAreZero(idleBits));
    return;
  }

  // Each table gets a lane of its own. ptxas would put a branch around several stores.
  uint32_t choosing = LinearMap::onto(copyBits)((1u << needed) - 1);
  llvm::Value *table = e.ofThread(gatherBits(choosing)), *value = partial[0];
  for (unsigned n = 1; n < count; ++n)
    value = e.CreateSelect(e.CreateICmpEQ(table, e.getInt32(n)), partial[n], value);
  slots =
      e.CreateAdd(slots, e.CreateMul(table, e.getInt32((plan.startOf(1) - plan.start) / bytes)));
  llvm::Value *exists =
      llvm::isPowerOf2_32(count) ? nullptr : e.CreateICmpULT(table, e.getInt32(count));
  e.storeShared(address(0, item, 0, slots), value,
                e.both(exists, e.threadBitsAreZero(idleBits & ~choosing)));
}

SmallVector<Partial> ExchangeTables::read(unsigned item, llvm::Value *firstWarp, unsigned count) {
  SmallVector<Partial> partials(count, written);
  llvm::Value *slots = firstWarp ? slotOfWarp(firstWarp) : nullptr;
  for (unsigned table = 0; table < std::min(written.size(), plan.elementBytes.size()); ++table) {
    for (unsigned warp = 0; warp < count; warp += adjacent) {
      Elements run =
          e.loadShared(address(table, item, warp, slots), written[table]->getType(), adjacent);
      for (auto [n, value] : llvm::enumerate(run))
        partials[warp + n][table] = value;
    }
  }
  return partials;
}
