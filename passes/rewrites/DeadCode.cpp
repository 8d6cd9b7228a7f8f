// The dead-code pass. See Passes.td.

#include "ir/Dialect.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace despina {

LogicalResult runDeadCode(ModuleOp module) {
  tile::kernelOf(module).getBody().walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op) || (isa<tile::StageOp>(op) && op->use_empty()))
      op->erase();
  });
  return success();
}

} // namespace despina
