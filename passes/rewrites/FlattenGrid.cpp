#include "passes/rewrites/FlattenGrid.h"

#include "ir/Dialect.h"
#include "ir/Options.h"
#include "passes/analysis/Ranges.h"

using namespace mlir;
using namespace despina::tile;

namespace despina {

std::array<Value, 3> programIdsOf(OpBuilder &builder, Location loc, Value number) {
  std::array<Value, 3> ids;
  for (unsigned axis : {0, 1}) {
    Value extent = NumProgramsOp::create(builder, loc, axis);
    auto id = arith::RemUIOp::create(builder, loc, number, extent);
    auto rest = arith::DivUIOp::create(builder, loc, number, extent);
    id->setAttr(kNonNegative, builder.getUnitAttr());
    rest->setAttr(kNonNegative, builder.getUnitAttr());
    ids[axis] = id;
    number = rest;
  }
  ids[2] = number;
  return ids;
}

LogicalResult runFlattenGrid(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  auto builder = OpBuilder::atBlockBegin(&kernel.front());
  std::array<Value, 3> ids =
      programIdsOf(builder, kernel.getLoc(), BlockIdOp::create(builder, kernel.getLoc()));
  kernel.walk([&](ProgramIdOp id) {
    id.replaceAllUsesWith(ids[id.getAxis()]);
    id.erase();
  });
  module->setAttr(attr::kGridMode, builder.getStringAttr("flat"));
  return success();
}

} // namespace despina
