// The predicate-loads pass. See Passes.td.

#include "analysis/Products.h"
#include "ir/Remarks.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// Both sides will run on every trip.
constexpr unsigned kMostWork = 12;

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

static void predicate(scf::IfOp branch) {
  ImplicitLocOpBuilder b(branch.getLoc(), branch);
  auto spread = [&](Value condition, Type like) -> Value {
    return isTile(like) ? SplatOp::create(b, maskTypeOf(like), condition) : condition;
  };
  Value taken = branch.getCondition();
  for (Block *side : {branch.thenBlock(), branch.elseBlock()}) {
    for (Operation &op : llvm::make_early_inc_range(side->without_terminator())) {
      if (auto load = dyn_cast<LoadOp>(op)) {
        Value mask = spread(taken, load.getType());
        load.getMaskMutable().assign(load.getMask() ? arith::AndIOp::create(b, load.getMask(), mask)
                                                    : mask);
        despina::remark(load) << "its branch becomes a mask";
      }
      op.moveBefore(branch);
    }
    taken = arith::XOrIOp::create(b, taken, arith::ConstantIntOp::create(b, true, 1));
  }
  for (auto [result, yes, no] : llvm::zip(branch.getResults(), branch.thenYield().getOperands(),
                                          branch.elseYield().getOperands()))
    result.replaceAllUsesWith(
        arith::SelectOp::create(b, spread(branch.getCondition(), result.getType()), yes, no));
  branch.erase();
}

namespace despina {

LogicalResult runPredicateLoads(ModuleOp module) {
  module.walk([](scf::IfOp branch) {
    if (isa<scf::ForOp>(branch->getParentOp()) && branch.getNumResults() && onlyLoads(branch) &&
        !isAmongProducts(branch))
      predicate(branch);
  });
  return success();
}

} // namespace despina
