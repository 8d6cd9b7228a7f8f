#include "analysis/ProgramIds.h"

#include "analysis/Ranges.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

using namespace mlir;
using namespace despina::tile;

namespace despina {

LogicalResult runFlattenGrid(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  auto builder = OpBuilder::atBlockBegin(&kernel.front());
  std::array<Value, 3> ids =
      programIdsOf(builder, kernel.getLoc(), BlockIdOp::create(builder, kernel.getLoc()));
  kernel.walk([&](ProgramIdOp id) {
    id.replaceAllUsesWith(ids[id.getAxis()]);
    id.erase();
  });
  attr::kGridMode.set(module, GridMode::Flat);
  return success();
}

} // namespace despina
