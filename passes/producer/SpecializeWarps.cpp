// The specialize-warps pass. See Passes.td.

#include "analysis/Loops.h"
#include "ir/Layout.h"
#include "ir/Remarks.h"
#include "passes/producer/Producer.h"
#include "passes/producer/ProducerSlice.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

using Copies = SmallVector<Operation *>;

Value ringOf(Operation *copy) {
  auto view = dyn_cast<CopyViewOp>(copy);
  return view ? view.getRing()
              : cast<CopyAsyncOp>(copy).getBuffer().getDefiningOp<AcquireOp>().getRing();
}

/// The copies of each producer. A warp that both gathers and drives the copy engine takes longer
/// over it than many a trip, so the two get a warp each, unless the gathers need them all.
SmallVector<Copies, 2> dealOut(const Copies &copies) {
  auto isGather = llvm::IsaPred<CopyAsyncOp>;
  Copies gathers = llvm::filter_to_vector(copies, isGather);
  auto spansWarps = [](Operation *copy) {
    return layoutOf(cast<CopyAsyncOp>(copy).getPtr()).warps().support() != 0;
  };
  if (gathers.empty() || gathers == copies || llvm::any_of(gathers, spansWarps))
    return {copies};
  return {gathers, llvm::filter_to_vector(copies, std::not_fn(isGather))};
}

/// A window's place takes dozens of scalar instructions, each of which waits for the last. Few of
/// them change from trip to trip.
void hoistScalars(Region &producer) {
  producer.walk([](scf::ForOp loop) {
    if (!loop.getOps<BeginProgramOp>().empty())
      return;
    for (Operation &op : llvm::make_early_inc_range(*loop.getBody()))
      if (op.getNumResults() && !isTile(op.getResult(0)))
        moveOutOf(loop, op.getResult(0));
  });
}

/// The assembler moves no load past a wait, so a scalar that is read late in a program would cost
/// the consumer a whole trip to memory. It is asked for at the start instead.
void loadScalarsFirst(BeginProgramOp begin) {
  Block *program = begin->getBlock();
  for (LoadOp load : llvm::to_vector(program->getOps<LoadOp>())) {
    if (isTile(load) || !load.getReadOnly() || load.getIsVolatile())
      continue;
    SetVector<Operation *> needed;
    needed.insert(load);
    for (unsigned next = 0; next < needed.size(); ++next)
      for (Value operand : needed[next]->getOperands())
        if (Operation *op = operand.getDefiningOp();
            op && op->getBlock() == program && begin->isBeforeInBlock(op))
          needed.insert(op);
    if (!llvm::all_of(llvm::drop_begin(needed), canRunAnywhere))
      continue;
    Operation *last = begin;
    for (Operation *op : topologicalSort(needed))
      op->moveAfter(std::exchange(last, op));
  }
}

} // namespace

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
  Copies copies, mail;
  kernel.walk([&](Operation *op) {
    if (isa<CollectOp>(op))
      mail.append({*op->user_begin(), op});
    else if (isa<CopyViewOp, CopyAsyncOp>(op))
      copies.push_back(op);
    else if (isa<AcquireOp, CommitOp>(op) && isBulkRing(op->getOperand(0)))
      steps.push_back(op);
  });
  if (copies.empty())
    return success();
  SmallVector<Copies, 2> jobs = dealOut(copies);
  for (Copies &job : jobs) {
    SmallVector<Value> rings = llvm::map_to_vector(job, ringOf);
    llvm::copy_if(steps, std::back_inserter(job),
                  [&](Operation *step) { return llvm::is_contained(rings, step->getOperand(0)); });
  }
  if (!mail.empty())
    jobs.push_back(mail);
  SmallVector<ProducerSlice, 0> slices;
  for (Copies &all : jobs) {
    ProducerSlice &slice = slices.emplace_back(/*hasTiles=*/true);
    // Every side says which program it is on.
    kernel.walk([&](BeginProgramOp begin) { all.push_back(begin); });
    for (Operation *op : all)
      if (failed(slice.addOp(op)))
        return op->emitError("the producer cannot start this copy by itself");
  }

  Block &body = kernel.front();
  Operation *start = gatherPreamble(kernel);
  OpBuilder builder(body.getTerminator());
  auto specialize =
      SpecializeOp::create(builder, kernel.getLoc(), nullptr, nullptr, nullptr, slices.size());
  Block *consumer = builder.createBlock(&specialize.getConsumer());
  consumer->getOperations().splice(consumer->end(), body.getOperations(), start->getIterator(),
                                   specialize->getIterator());
  YieldOp::create(builder, kernel.getLoc());

  for (auto [slice, producer] : llvm::zip(slices, specialize.getProducers())) {
    builder.createBlock(&producer);
    IRMapping mapping;
    slice.clone(*consumer, builder, mapping);
    YieldOp::create(builder, kernel.getLoc());
    hoistScalars(producer);
  }
  for (Operation *step : llvm::concat<Operation *>(copies, steps, mail))
    step->erase();
  specialize.getConsumer().walk(loadScalarsFirst);
  remark(kernel) << (holds<CopyAsyncOp>(kernel) ? "a producer warpgroup starts the copies"
                                                : "a producer warp starts the TMA copies");
  return success();
}

} // namespace despina
