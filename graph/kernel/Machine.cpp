#include "graph/kernel/Machine.h"

namespace despina::graph {

Machine Machine::of(mlir::ModuleOp module) {
  Machine machine;
  if (auto capability = module->getAttrOfType<mlir::IntegerAttr>("graph.capability"))
    machine = {Target::forDevice(capability.getInt()).value_or(Target())};
  if (auto count = module->getAttrOfType<mlir::IntegerAttr>("graph.multiprocessors"))
    machine.multiprocessors = count.getInt();
  return machine;
}

} // namespace despina::graph
