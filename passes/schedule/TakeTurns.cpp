// The take-turns pass. See Passes.td.

#include "analysis/shared/Scratch.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

using namespace mlir;
using namespace despina::tile;

namespace despina {

LogicalResult runTakeTurns(ModuleOp module) {
  if (KernelOptions::of(module).numWarps != 8)
    return success();
  module.walk([](DotWaitOp wait) {
    if (wait.getValues().empty() || !wait.getPending() || !wait->getParentOfType<SpecializeOp>() ||
        !isa<scf::ForOp>(wait->getParentOp()) || holds<BeginProgramOp>(wait->getParentOp()))
      return;
    // A turn is the products that a trip starts before it first waits.
    auto before = llvm::make_range(wait->getBlock()->begin(), wait->getIterator());
    if (llvm::any_of(before, llvm::IsaPred<DotWaitOp>))
      return;
    Operation *first = &*llvm::find_if(before, llvm::IsaPred<WarpgroupDotOp>);
    auto second =
        cast<WarpgroupDotOp>(*llvm::find_if(llvm::reverse(before), llvm::IsaPred<WarpgroupDotOp>));
    // A warpgroup that met a barrier in its turn would wait for one that waits for the turn.
    for (Operation *op = first; op != second; op = op->getNextNode())
      if (isa<BarrierOp, StoreViewOp, PostOp>(op) || op->getNumRegions() || scratchBytes(op))
        return;
    cast<WarpgroupDotOp>(first).setBeginsTurn(true);
    second.setEndsTurn(true);
  });
  return success();
}

} // namespace despina
