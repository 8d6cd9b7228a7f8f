// The share-reciprocals pass. See Passes.td.

#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Marks.h"

using namespace mlir;
using namespace despina::tile;

namespace despina {

LogicalResult runShareReciprocals(ModuleOp module) {
  constexpr unsigned kLeastSharers = 4;
  auto elements = [](Value value) {
    return isTile(value) ? layoutOf(value).numLiveRegisters() : 1;
  };
  module.walk([&](arith::DivFOp division) {
    Operation *op = division.getRhs().getDefiningOp();
    if (isa_and_nonnull<SplatOp, BroadcastOp>(op) &&
        elements(division.getRhs()) >= kLeastSharers * elements(op->getOperand(0)))
      attr::kSharesDivisor.set(division);
  });
  return success();
}

} // namespace despina
