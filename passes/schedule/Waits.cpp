#include "analysis/shared/SharedUses.h"
#include "ir/Remarks.h"
#include "passes/schedule/Schedule.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// The ring whose slot a buffer is part of, if the block that uses it has awaited that slot.
Value ringOf(Value buffer, Block &block) {
  while (auto transpose = buffer.getDefiningOp<TransposeBufferOp>())
    buffer = transpose.getSource();
  auto await = buffer.getDefiningOp<AwaitOp>();
  return await && await->getBlock() == &block ? await.getRing() : nullptr;
}

bool accumulates(Value sum) {
  auto dot = sum.hasOneUse() ? dyn_cast<WarpgroupDotOp>(*sum.user_begin()) : nullptr;
  return dot && dot.getAcc() == sum && dot->getBlock() == sum.getParentBlock();
}

class WaitPlacer {
public:
  explicit WaitPlacer(Block &block)
      : block(block), loop(dyn_cast<scf::ForOp>(block.getParentOp())) {}

  void run(bool mayCarry);

private:
  /// How many of the running products, from the oldest, include all that satisfy a predicate.
  unsigned through(function_ref<bool(WarpgroupDotOp)> predicate) const {
    return llvm::find_if(llvm::reverse(running), predicate).base() - running.begin();
  }
  unsigned neededBy(Operation *op) const;
  unsigned readersOf(Value ring) const;
  bool overwritesLhs(Operation *op, WarpgroupDotOp dot) const;
  void waitFor(unsigned count, Operation *before);
  bool canCarry() const;
  void carry();

  Block &block;
  mutable scf::ForOp loop;
  SmallVector<WarpgroupDotOp> running;
  SmallVector<ReleaseOp> deferred;
  DotWaitOp firstWait;
};

unsigned WaitPlacer::readersOf(Value ring) const {
  SetVector<Value> buffers = aliasesOf(ring);
  return through([&](WarpgroupDotOp dot) {
    return buffers.contains(dot.getLhs()) || buffers.contains(dot.getRhs());
  });
}

/// Whether an op makes what the next trip will have in the registers that a product reads.
bool WaitPlacer::overwritesLhs(Operation *op, WarpgroupDotOp dot) const {
  auto origin = [](Value value) {
    while (Value source = movedBy(value.getDefiningOp()))
      value = source;
    return value;
  };
  auto carried = dyn_cast<BlockArgument>(origin(dot.getLhs()));
  return loop && carried && carried.getOwner() == &block && isTile(carried) &&
         origin(loop.getTiedLoopYieldedValue(carried)->get()).getDefiningOp() == op;
}

unsigned WaitPlacer::neededBy(Operation *op) const {
  if (running.empty() || Dependences::isFence(op))
    return running.size();
  // A ring that is not bulk takes any later `acquire` to mean that its readers are done.
  if (isa<AcquireOp>(op) && llvm::any_of(deferred, [&](ReleaseOp release) {
        return release.getRing() == op->getOperand(0);
      }))
    return readersOf(op->getOperand(0));
  SmallVector<Value> inputs = inputsOf(op);
  return through([&](WarpgroupDotOp dot) {
    return (llvm::is_contained(inputs, dot.getResult()) && !accumulates(dot)) ||
           overwritesLhs(op, dot);
  });
}

void WaitPlacer::waitFor(unsigned count, Operation *before) {
  if (!count)
    return;
  SmallVector<Value> values;
  SetVector<Value> reads;
  for (WarpgroupDotOp dot : ArrayRef(running).take_front(count)) {
    // A sum that a later product has taken over is that one's to pass on.
    if (!accumulates(dot) || !dot->user_begin()->isBeforeInBlock(before))
      values.push_back(dot);
    reads.insert_range(ValueRange{dot.getLhs(), dot.getRhs()});
  }
  OpBuilder builder(before);
  auto wait = DotWaitOp::create(builder, running[count - 1].getLoc(), ValueRange(values).getTypes(),
                                values, reads.getArrayRef(), running.size() - count);
  for (auto [value, result] : llvm::zip(values, wait.getResults()))
    value.replaceAllUsesExcept(result, wait);
  running.erase(running.begin(), running.begin() + count);
  firstWait = firstWait ? firstWait : wait;
  llvm::erase_if(deferred, [&](ReleaseOp release) {
    if (readersOf(release.getRing()))
      return false;
    release->moveBefore(before);
    return true;
  });
}

/// The products must only accumulate, and read only what lasts. The trip before keeps its slot, so
/// the ring needs another, and copies by the consumer's own threads one more.
bool WaitPlacer::canCarry() const {
  auto lasts = [&](Value operand) {
    if (isTile(operand) || loop.isDefinedOutsideOfLoop(operand))
      return !isTile(operand);
    Value ring = ringOf(operand, block);
    return ring && (isBulkRing(ring) || !firstWait) &&
           cast<RingType>(ring.getType()).getStages() >= (isBulkRing(ring) ? 2 : 3);
  };
  return loop && !running.empty() && llvm::all_of(running, [&](WarpgroupDotOp dot) {
           bool isYielded = dot->hasOneUse() && *dot->user_begin() == block.getTerminator();
           return lasts(dot.getLhs()) && lasts(dot.getRhs()) &&
                  accumulates(
                      isYielded ? Value(loop.getRegionIterArg(dot->use_begin()->getOperandNumber()))
                                : dot.getResult());
         });
}

void WaitPlacer::carry() {
  SmallVector<Value> sums;
  SetVector<Value> reads, lasting;
  for (WarpgroupDotOp dot : running) {
    if (!accumulates(dot))
      sums.push_back(loop.getResult(dot->use_begin()->getOperandNumber()));
    for (Value operand : {dot.getLhs(), Value(dot.getRhs())})
      if (reads.insert(operand); loop.isDefinedOutsideOfLoop(operand))
        lasting.insert(operand);
  }
  // Any wait of a trip covers what the trip before left running.
  ImplicitLocOpBuilder b(running.back().getLoc(), running.back()->getNextNode());
  if (!firstWait)
    firstWait =
        DotWaitOp::create(b, TypeRange(), ValueRange(), reads.getArrayRef(), running.size());
  auto releaseIf = [&](arith::CmpIPredicate predicate, Value limit) {
    if (deferred.empty())
      return;
    auto branch =
        scf::IfOp::create(b, arith::CmpIOp::create(b, predicate, loop.getLowerBound(), limit));
    for (ReleaseOp release : deferred)
      branch.getThenBodyBuilder().clone(*release);
  };
  bool areBulk =
      llvm::all_of(deferred, [](ReleaseOp release) { return isBulkRing(release.getRing()); });
  b.setInsertionPoint(areBulk ? firstWait->getNextNode() : block.getTerminator());
  releaseIf(arith::CmpIPredicate::ne, loop.getInductionVar());

  b.setInsertionPointAfter(loop);
  auto last = DotWaitOp::create(b, ValueRange(sums).getTypes(), sums, lasting.getArrayRef(), 0);
  for (auto [sum, result] : llvm::zip(sums, last.getResults()))
    sum.replaceAllUsesExcept(result, last);
  releaseIf(loop.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt,
            loop.getUpperBound());
  for (ReleaseOp release : deferred)
    release.erase();
  despina::remark(last) << "one trip's products run while the next trip starts";
}

void WaitPlacer::run(bool mayCarry) {
  for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    waitFor(neededBy(&op), &op);
    if (auto dot = dyn_cast<WarpgroupDotOp>(op))
      running.push_back(dot);
    else if (auto release = dyn_cast<ReleaseOp>(op); release && readersOf(release.getRing()))
      deferred.push_back(release);
  }
  if (mayCarry && canCarry())
    carry();
  else
    waitFor(running.size(), block.getTerminator());
}

} // namespace

void despina::placeWaits(Block &block, bool mayCarry) { WaitPlacer(block).run(mayCarry); }
