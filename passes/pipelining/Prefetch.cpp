// The prefetch pass: asks the L2 cache for what a later block, or a later trip, will load.

#include "analysis/Loops.h"
#include "analysis/Products.h"
#include "analysis/Recompute.h"
#include "ir/Options.h"
#include "ir/Remarks.h"
#include "passes/pipelining/Lines.h"
#include "passes/pipelining/LookAhead.h"
#include "passes/pipelining/PrefetchRows.h"

#include "mlir/Analysis/SliceAnalysis.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// How far the requests of each warp of a sparse launch run ahead of its loads.
constexpr int64_t kLeadBytesPerWarp = 2 << 10, kMostLeadTrips = 8;

static int64_t bytesOf(ArrayRef<LoadOp> loads) {
  int64_t bytes = 0;
  for (LoadOp load : loads)
    bytes += llvm::product_of(shapeOf(load)) * elementBytes(load.getType());
  return bytes;
}

/// Whether an op gives the number in whose order the GPU starts blocks.
static bool numbersBlocks(Operation *op) {
  auto id = dyn_cast<ProgramIdOp>(op);
  return id ? id.getAxis() == 0 : isa<BlockIdOp>(op);
}

/// The ops that compute some values, in order.
static SetVector<Operation *> opsBehind(ArrayRef<Value> values) {
  SetVector<Operation *> ops;
  BackwardSliceOptions options;
  options.omitBlockArguments = true;
  options.inclusive = true;
  for (Value value : values)
    if (value && value.getDefiningOp())
      (void)getBackwardSlice(value, &ops, options);
  return ops;
}

/// Asks for each line of what a load would take with these operands.
static void request(OpBuilder &builder, LoadOp load, Value pointers, Value mask) {
  unsigned line = lineOf(load);
  Layout layout =
      Layout::coalesced(shapeOf(load), load.getAxis(), line, KernelOptions::of(load).numWarps);
  PrefetchOp::create(builder, load.getLoc(), recomputeIn(layout, pointers),
                     recomputeIn(layout, mask), load.getAxis(), line);
}

static void prefetchForBlock(LoadOp load, int64_t distance) {
  SetVector<Operation *> ops = opsBehind({load.getPtr(), load.getMask()});
  Operation *number = *llvm::find_if(ops, numbersBlocks);
  ImplicitLocOpBuilder b(load.getLoc(), load->getNextNode());
  Value own = number->getResult(0), step = arith::ConstantIntOp::create(b, distance, 32);
  Value count =
      isa<BlockIdOp>(number) ? Value(NumBlocksOp::create(b)) : NumProgramsOp::create(b, 0);
  Value exists = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, own,
                                       arith::SubIOp::create(b, count, step));

  // The last blocks work out their own addresses again, which are sure to have a meaning.
  IRMapping mapping;
  Value later = arith::SelectOp::create(b, exists, arith::AddIOp::create(b, own, step), own);
  for (Operation *op : ops) {
    if (numbersBlocks(op))
      mapping.map(op->getResult(0), later);
    else if (llvm::any_of(op->getOperands(), [&](Value x) { return mapping.contains(x); }))
      b.clone(*op, mapping);
  }
  // A branch would keep ptxas from starting later loads early.
  Value mask = SplatOp::create(b, maskTypeOf(load.getType()), exists);
  if (load.getMask())
    mask = arith::AndIOp::create(b, mapping.lookupOrDefault(load.getMask()), mask);
  request(b, load, mapping.lookup(load.getPtr()), mask);
  despina::remark(load) << "also prefetched for the block " << distance << " later";
}

/// Whether a block goes on working after its threads have met, with nothing in flight.
static bool lingers(Block &body) {
  bool hasMet = false;
  for (Operation &op : body) {
    if (hasMet && (isa<ReduceOp>(op) || (isa<StoreOp>(op) && isTile(op.getOperand(0)))))
      return true;
    hasMet |= isa<ReduceOp, ScanOp>(op);
  }
  return false;
}

static void prefetchForBlocks(Block &body, int64_t leadBytes) {
  auto loads = llvm::filter_to_vector(body.getOps<LoadOp>(), [](LoadOp load) {
    auto isArithmetic = [](Operation *op) {
      return isMemoryEffectFree(op) && !op->getNumRegions() && !isa<ExtractOp>(op);
    };
    return streams(load) && llvm::any_of(opsBehind(load.getPtr()), numbersBlocks) &&
           llvm::all_of(opsBehind({load.getPtr(), load.getMask()}), isArithmetic);
  });
  for (LoadOp load : loads)
    prefetchForBlock(load, llvm::divideCeil(leadBytes, bytesOf(loads)));
}

/// For the loads that no ring took, such as those of unaligned rows or of an array that is written.
static void prefetchForTrips(scf::ForOp loop, unsigned numWarps) {
  auto loads = llvm::filter_to_vector(loop.getOps<LoadOp>(), [&](LoadOp load) {
    // What all programs read is in the cache already, and their requests would queue for one line.
    return streams(load) && sweepsOwnPart(load, loop) && obstacleToForeseeing(load, loop).empty();
  });
  if (loads.empty() || attr::kNumStages.of(loop))
    return;
  int64_t distance = std::min(kLeadBytesPerWarp * numWarps / bytesOf(loads), kMostLeadTrips);
  if (!distance)
    return;
  // A full multiprocessor has enough in flight, unless it asks for half a line at a time.
  if (!isInSparseLaunch(loop)) {
    auto isNarrow = [](LoadOp load) {
      return load.getRun() * elementBytes(load.getType()) < kVectorBytes / 4;
    };
    if (distance < 2 || llvm::none_of(loads, isNarrow))
      return;
    distance = 1;
  }
  OpBuilder builder(loads.back()->getNextNode());
  FutureTrip trip(builder, loop, distance);
  for (LoadOp load : loads) {
    Value pointers = trip.valueOf(load.getPtr());
    request(builder, load, pointers, trip.maskOf(load));
    despina::remark(load) << "also prefetched " << distance << (distance == 1 ? " trip" : " trips")
                          << " ahead";
  }
}

namespace despina {

LogicalResult runPrefetch(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  KernelOptions options = KernelOptions::of(module);
  if (!options.target->tuning.leadBytes)
    return success();
  // Products keep their warps busy by themselves, and have their own pipelines.
  if (!isAmongProducts(kernel) && lingers(kernel.front()))
    prefetchForBlocks(kernel.front(), options.target->tuning.leadBytes);
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
  for (scf::ForOp loop : loops)
    if (!prefetchRows(loop) && !isAmongProducts(loop))
      prefetchForTrips(loop, options.numWarps);
  return success();
}

} // namespace despina
