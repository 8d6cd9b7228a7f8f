// The specialize-warps pass. See Passes.td.

#include "ir/Remarks.h"
#include "passes/producer/Producer.h"
#include "passes/producer/ProducerSlice.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace despina {

Operation *gatherPreamble(func::FuncOp kernel) {
  Block &body = kernel.front();
  DenseSet<Operation *> shared;
  for (Operation &op : llvm::reverse(body))
    if (isa<RingOp, ViewOp, RequireOp>(op) || shared.contains(&op)) {
      shared.insert(&op);
      for (Value operand : op.getOperands())
        shared.insert(operand.getDefiningOp());
    }
  Operation *start = nullptr;
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (!shared.contains(&op))
      start = start ? start : &op;
    else if (start)
      op.moveBefore(start);
  }
  return start;
}

LogicalResult runSpecializeWarps(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  SmallVector<Operation *> steps;
  kernel.walk([&](Operation *op) {
    if (isa<CopyViewOp, CopyAsyncOp>(op) ||
        (isa<AcquireOp, CommitOp>(op) && isBulkRing(op->getOperand(0))))
      steps.push_back(op);
  });
  if (steps.empty())
    return success();
  ProducerSlice slice(/*hasTiles=*/true);
  for (Operation *step : steps)
    if (failed(slice.addOp(step)))
      return step->emitError("the producer cannot start this copy by itself");
  // Both sides say which program they are on.
  kernel.walk([&](BeginProgramOp begin) { (void)slice.addOp(begin); });

  Block &body = kernel.front();
  Operation *start = gatherPreamble(kernel);
  OpBuilder builder(body.getTerminator());
  auto specialize = SpecializeOp::create(builder, kernel.getLoc(), nullptr, nullptr, nullptr);
  Block *consumer = builder.createBlock(&specialize.getConsumer());
  consumer->getOperations().splice(consumer->end(), body.getOperations(), start->getIterator(),
                                   specialize->getIterator());
  YieldOp::create(builder, kernel.getLoc());

  builder.createBlock(&specialize.getProducer());
  IRMapping mapping;
  slice.clone(*consumer, builder, mapping);
  YieldOp::create(builder, kernel.getLoc());
  for (Operation *step : llvm::reverse(steps))
    step->erase();
  remark(kernel) << (holds<CopyAsyncOp>(kernel) ? "a producer warpgroup starts the copies"
                                                : "a producer warp starts the TMA copies");
  return success();
}

} // namespace despina
