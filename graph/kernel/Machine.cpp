#include "graph/kernel/Machine.h"

namespace despina::graph {

Machine Machine::of(mlir::ModuleOp module) {
  Machine machine;
  if (auto count = module->getAttrOfType<mlir::IntegerAttr>("graph.multiprocessors"))
    machine.multiprocessors = count.getInt();
  if (auto stated = module->getAttrOfType<mlir::IntegerAttr>("graph.capability");
      stated && stated.getInt() != 90) {
    machine.hasWarpgroups = false;
    machine.hasDependentLaunch = stated.getInt() > 90;
    machine.multiplyAddsPerClock = stated.getInt() == 80 ? 1024 : 512;
    machine.sharedBytes = (stated.getInt() == 80 ? 163 : 99) << 10;
    machine.memoryBytesPerClock = stated.getInt() == 80 ? 1000 : 450;
  }
  return machine;
}

} // namespace despina::graph
