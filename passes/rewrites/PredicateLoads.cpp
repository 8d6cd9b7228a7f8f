// The predicate-loads pass. See Passes.td.

#include "analysis/Products.h"
#include "ir/Options.h"
#include "ir/Remarks.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// Both sides will run on every trip.
constexpr unsigned kMostWork = 12;
/// For each stage of a ring. More would cost resident blocks.
constexpr int64_t kMostBytesPerWarp = 8 << 10;

static bool onlyLoads(scf::IfOp branch) {
  unsigned work = 0;
  for (Region &side : branch->getRegions())
    for (Operation &op : side.getOps()) {
      auto load = dyn_cast<LoadOp>(op);
      if (load ? load.getIsVolatile() : !isPure(&op) || op.getNumRegions())
        return false;
      work += !isa<scf::YieldOp, arith::ConstantOp>(op) && !movedBy(&op);
    }
  return work <= kMostWork && holds<LoadOp>(branch);
}

static Value spread(ImplicitLocOpBuilder &b, Value condition, Type like) {
  return isTile(like) ? SplatOp::create(b, maskTypeOf(like), condition) : condition;
}

static void maskBy(ImplicitLocOpBuilder &b, LoadOp load, Value condition) {
  Value mask = spread(b, condition, load.getType());
  load.getMaskMutable().assign(load.getMask() ? arith::AndIOp::create(b, load.getMask(), mask)
                                              : mask);
  despina::remark(load) << "its branch becomes a mask";
}

static void predicate(scf::IfOp branch) {
  ImplicitLocOpBuilder b(branch.getLoc(), branch);
  Value taken = branch.getCondition();
  for (Block *side : {branch.thenBlock(), branch.elseBlock()}) {
    for (Operation &op : llvm::make_early_inc_range(side->without_terminator())) {
      if (auto load = dyn_cast<LoadOp>(op))
        maskBy(b, load, taken);
      op.moveBefore(branch);
    }
    taken = arith::XOrIOp::create(b, taken, arith::ConstantIntOp::create(b, true, 1));
  }
  for (auto [result, yes, no] : llvm::zip(branch.getResults(), branch.thenYield().getOperands(),
                                          branch.elseYield().getOperands()))
    result.replaceAllUsesWith(
        arith::SelectOp::create(b, spread(b, branch.getCondition(), result.getType()), yes, no));
  branch.erase();
}

/// Takes the loads at the head of a branch out of it, with all that they need.
static void loadBefore(scf::IfOp branch) {
  ImplicitLocOpBuilder b(branch.getLoc(), branch);
  for (Operation &op : llvm::make_early_inc_range(branch.thenBlock()->without_terminator())) {
    auto load = dyn_cast<LoadOp>(op);
    if (!load && !isMemoryEffectFree(&op))
      return;
    bool isReady = llvm::none_of(op.getOperands(),
                                 [&](Value x) { return x.getParentBlock() == branch.thenBlock(); });
    if (!isReady || op.getNumRegions() || isa<DotOp>(op) ||
        (load ? load.getIsVolatile() : !isPure(&op)))
      continue;
    if (load)
      maskBy(b, load, branch.getCondition());
    op.moveBefore(branch);
  }
}

/// A few small operands are worth loading ahead even if some trips do not multiply them.
static void freeOperands(scf::ForOp loop) {
  SmallVector<scf::IfOp> branches;
  int64_t bytes = 0;
  bool isPlain = true;
  loop.getBody()->walk([&](Operation *op) {
    if (auto branch = dyn_cast<scf::IfOp>(op))
      branches.push_back(branch);
    else if (isa<LoadOp>(op) && op->getParentOp() != loop)
      bytes += llvm::product_of(shapeOf(op->getResult(0))) * elementBytes(op->getResultTypes()[0]);
    else
      isPlain &= isa<LoadOp>(op) || (isMemoryEffectFree(op) && !isa<LoopLikeOpInterface>(op));
    isPlain &= op->getParentRegion()->getRegionNumber() == 0 || !isa<LoadOp>(op);
  });
  if (isPlain && bytes && bytes <= kMostBytesPerWarp * KernelOptions::of(loop).numWarps)
    llvm::for_each(branches, loadBefore);
}

namespace despina {

LogicalResult runPredicateLoads(ModuleOp module) {
  module.walk([](scf::IfOp branch) {
    if (isa<scf::ForOp>(branch->getParentOp()) && branch.getNumResults() && onlyLoads(branch) &&
        !isAmongProducts(branch))
      predicate(branch);
  });
  module.walk([](scf::ForOp loop) {
    if (multiplies(loop))
      freeOperands(loop);
  });
  return success();
}

} // namespace despina
