// The overlap-dots and take-turns passes. See Passes.td.

#include "analysis/shared/Scratch.h"
#include "analysis/shared/SharedUses.h"
#include "ir/Layout.h"
#include "ir/Options.h"
#include "ir/Remarks.h"
#include "passes/dots/RotateLoop.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// The wait that follows the next product, if that product can start before `wait` is over.
DotWaitOp laterWait(DotWaitOp wait, SmallVectorImpl<Operation *> &releases) {
  for (Operation *op = wait->getNextNode(); op; op = op->getNextNode()) {
    auto dot = dyn_cast<WarpgroupDotOp>(op);
    for (OpOperand &use : op->getOpOperands())
      if (use.get().getDefiningOp() == wait &&
          !(dot && use == dot.getAccMutable() && use.get().hasOneUse()))
        return nullptr;
    if (dot)
      return dyn_cast<DotWaitOp>(dot->getNextNode());
    // A ring that is not bulk takes any later `acquire` to mean that its readers are done.
    if (isa<ReleaseOp>(op))
      releases.push_back(op);
    else if (op->getNumRegions() || isa<AcquireOp, ConvertOp>(op) ||
             !(isMemoryEffectFree(op) || isa<AwaitOp>(op)))
      return nullptr;
  }
  return nullptr;
}

/// Folds a wait into the next product's, if it can. Returns the wait to go on from.
DotWaitOp mergeWithLater(DotWaitOp wait) {
  SmallVector<Operation *> releases;
  DotWaitOp later = laterWait(wait, releases);
  if (!later)
    return nullptr;
  SmallVector<Value> values(later.getValues()), results(later.getResults());
  for (auto [value, result] : llvm::zip(wait.getValues(), wait.getResults())) {
    if (llvm::is_contained(result.getUsers(), later->getPrevNode())) {
      result.replaceAllUsesWith(value);
      continue;
    }
    values.push_back(value);
    results.push_back(result);
  }
  SetVector<Value> reads(llvm::from_range, wait.getReads());
  reads.insert_range(later.getReads());
  OpBuilder builder(later);
  auto merged = DotWaitOp::create(builder, later.getLoc(), ValueRange(values).getTypes(), values,
                                  reads.getArrayRef(), 0);
  for (auto [old, result] : llvm::zip(results, merged.getResults()))
    old.replaceAllUsesWith(result);
  for (Operation *release : llvm::reverse(releases))
    release->moveAfter(merged);
  wait.erase();
  later.erase();
  return merged;
}

void mergeWaits(Block &block) {
  for (Operation *op = &block.front(); op;) {
    auto wait = dyn_cast<DotWaitOp>(op);
    DotWaitOp merged = wait ? mergeWithLater(wait) : nullptr;
    op = merged ? merged : op->getNextNode();
  }
}

/// The ring whose slot a buffer is part of, if any.
Value ringOf(Value buffer) {
  while (auto transpose = buffer.getDefiningOp<TransposeBufferOp>())
    buffer = transpose.getSource();
  auto await = buffer.getDefiningOp<AwaitOp>();
  return await ? await.getRing() : nullptr;
}

/// In a loop that only accumulates, waits for the products of the trip before.
bool leaveInFlight(scf::ForOp loop) {
  Block *body = loop.getBody();
  auto waits = body->getOps<DotWaitOp>();
  if (!llvm::hasSingleElement(waits))
    return false;
  DotWaitOp wait = *waits.begin();

  SmallVector<unsigned> positions;
  for (auto [value, result] : llvm::zip(wait.getValues(), wait.getResults())) {
    if (!result.hasOneUse() || *result.user_begin() != body->getTerminator())
      return false;
    Value origin = value;
    while (auto dot = origin.getDefiningOp<WarpgroupDotOp>())
      origin = dot.getAcc();
    positions.push_back(result.use_begin()->getOperandNumber());
    if (origin != loop.getRegionIterArg(positions.back()) || !origin.hasOneUse())
      return false;
  }

  // The trip before keeps its slot, so the ring needs another, and copies by threads one more.
  SetVector<Value> rings;
  SmallVector<Value> lasting;
  for (Value read : wait.getReads()) {
    if (!isTile(read) && loop.isDefinedOutsideOfLoop(read)) {
      lasting.push_back(read);
      continue;
    }
    Value ring = ringOf(read);
    if (!ring || cast<RingType>(ring.getType()).getStages() < (isBulkRing(ring) ? 2 : 3))
      return false;
    rings.insert(ring);
  }
  SmallVector<ReleaseOp> releases;
  for (ReleaseOp release : body->getOps<ReleaseOp>())
    if (rings.contains(release.getRing()))
      releases.push_back(release);

  ImplicitLocOpBuilder b(wait.getLoc(), wait);
  wait.replaceAllUsesWith(wait.getValues());
  DotWaitOp::create(b, TypeRange(), ValueRange(), wait.getReads(),
                    llvm::range_size(body->getOps<WarpgroupDotOp>()));
  wait.erase();
  auto releaseIf = [&](arith::CmpIPredicate predicate, Value limit, ArrayRef<ReleaseOp> some) {
    auto branch =
        scf::IfOp::create(b, arith::CmpIOp::create(b, predicate, loop.getLowerBound(), limit));
    for (ReleaseOp release : some)
      branch.getThenBodyBuilder().clone(*release);
  };
  for (ReleaseOp release : releases) {
    b.setInsertionPoint(release);
    releaseIf(arith::CmpIPredicate::ne, loop.getInductionVar(), release);
  }

  b.setInsertionPointAfter(loop);
  auto sums = llvm::map_to_vector(
      positions, [&](unsigned position) -> Value { return loop.getResult(position); });
  auto last = DotWaitOp::create(b, ValueRange(sums).getTypes(), sums, lasting, 0);
  for (auto [sum, result] : llvm::zip(sums, last.getResults()))
    sum.replaceAllUsesExcept(result, last);
  releaseIf(loop.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt,
            loop.getUpperBound(), releases);
  for (ReleaseOp release : releases)
    release.erase();
  despina::remark(last) << "one trip's products run while the next trip starts";
  return true;
}

} // namespace

namespace despina {

LogicalResult runOverlapDots(ModuleOp module) {
  KernelOptions options = KernelOptions::of(module);
  module.walk([](Block *block) { mergeWaits(*block); });
  module.walk([&](scf::ForOp loop) {
    if (!leaveInFlight(loop) && options.isEnabled("rotate-dots"))
      delaySecondDot(loop, options);
  });
  return success();
}

LogicalResult runTakeTurns(ModuleOp module) {
  if (KernelOptions::of(module).numWarps != 8)
    return success();
  module.walk([](DotWaitOp wait) {
    auto second = dyn_cast_or_null<WarpgroupDotOp>(wait->getPrevNode());
    if (!second || wait.getValues().empty() || !wait.getPending() ||
        !wait->getParentOfType<SpecializeOp>())
      return;
    // A warpgroup that met a barrier in its turn would wait for one that waits for the turn.
    Operation *first = wait.getValues().front().getDefiningOp();
    for (Operation *op = first; op != second; op = op->getNextNode())
      if (isa<BarrierOp, StoreViewOp>(op) || op->getNumRegions() || scratchBytes(op))
        return;
    cast<WarpgroupDotOp>(first).setBeginsTurn(true);
    second.setEndsTurn(true);
  });
  return success();
}

} // namespace despina
