// The share-registers pass. See Passes.td.

#include "analysis/Resources.h"

using namespace mlir;

namespace despina {

LogicalResult runShareRegisters(ModuleOp module) {
  module.walk([](tile::SpecializeOp op) {
    Budget budget = Budget::of(op);
    if (!budget.producerRegisters)
      return;
    op.setLaunchRegisters(budget.launchRegisters);
    op.setProducerRegisters(budget.producerRegisters);
    op.setConsumerRegisters(budget.registers);
  });
  return success();
}

} // namespace despina
