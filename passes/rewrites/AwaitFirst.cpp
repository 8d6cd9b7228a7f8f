// The await-first pass. See Passes.td.

#include "ir/Dialect.h"
#include "ir/Marks.h"

using namespace mlir;
using namespace despina::tile;

namespace despina {

LogicalResult runAwaitFirst(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  for (Operation &op : kernel.front()) {
    // Work that the author put before the wait is meant to overlap the earlier launch.
    if (anyOp(&op,
              [](Operation *inner) { return isa<LoadOp>(inner) && isTile(inner->getResult(0)); }))
      break;
    if (isa<AwaitEarlierOp>(op)) {
      attr::kAwaitsEarlier.set(module);
      kernel.walk([](AwaitEarlierOp wait) { wait.erase(); });
      break;
    }
  }
  return success();
}

} // namespace despina
