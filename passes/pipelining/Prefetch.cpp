// The prefetch pass: asks the L2 cache for what a later program, or a later trip, will load.

#include "ir/Dialect.h"
#include "ir/Options.h"
#include "passes/Remarks.h"
#include "passes/analysis/AccessWidth.h"
#include "passes/pipelining/LookAhead.h"
#include "passes/shared/Moves.h"

#include "mlir/Analysis/SliceAnalysis.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// How far the requests run ahead of the loads, over the whole device. On an H100, 2 and 4 MB both
/// sped row kernels up, and 8 MB slowed some by a tenth. Other GPUs have not been measured.
constexpr int64_t kLeadBytes = 3 << 20;
constexpr int64_t kLineBytes = 128;

static int64_t bytesOf(LoadOp load) {
  return llvm::product_of(shapeOf(load)) * elementBytes(load.getType());
}

/// Whether a load takes whole cache lines, in few instructions, from an array that stays as it is.
static bool streams(LoadOp load) {
  AccessWidth width(load);
  int64_t each = elementBytes(load.getType());
  return load.getReadOnly() && width.isUniform() && width.elements * each == kVectorBytes &&
         load.getSpan() * each >= kLineBytes;
}

static void makeRequest(LoadOp load) {
  load.getOtherMutable().clear();
  load->setAttr(kPrefetch, UnitAttr::get(load.getContext()));
}

/// The ops that compute a load's operands, in order, if they are arithmetic on the program's id.
static std::optional<SetVector<Operation *>> indexOpsOf(LoadOp load) {
  SetVector<Operation *> ops;
  BackwardSliceOptions options;
  options.omitBlockArguments = true;
  options.inclusive = true;
  (void)getBackwardSlice(load.getPtr(), &ops, options);
  auto isFirstId = [](Operation *op) {
    auto id = dyn_cast<ProgramIdOp>(op);
    return id && id.getAxis() == 0;
  };
  if (llvm::none_of(ops, isFirstId))
    return std::nullopt;
  if (load.getMask())
    (void)getBackwardSlice(load.getMask(), &ops, options);
  auto isCheap = [](Operation *op) {
    return isMemoryEffectFree(op) && !op->getNumRegions() && !isa<HistogramOp>(op) &&
           (!isMove(op) || MovePlan::of(op).isFree());
  };
  return llvm::all_of(ops, isCheap) ? std::optional(ops) : std::nullopt;
}

static void prefetchForProgram(LoadOp load, const SetVector<Operation *> &ops, int64_t distance) {
  ImplicitLocOpBuilder builder(load.getLoc(), load->getNextNode());
  Value own = ProgramIdOp::create(builder, builder.getI32Type(), 0);
  Value step = arith::ConstantIntOp::create(builder, distance, 32);
  Value limit =
      arith::SubIOp::create(builder, NumProgramsOp::create(builder, builder.getI32Type(), 0), step);
  // The last programs ask for their own data again, so every address is one that is really loaded.
  Value later = arith::SelectOp::create(
      builder, arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, own, limit),
      arith::AddIOp::create(builder, own, step), own);

  IRMapping mapping;
  for (Operation *op : ops) {
    if (auto id = dyn_cast<ProgramIdOp>(op); id && id.getAxis() == 0)
      mapping.map(id, later);
    else if (llvm::any_of(op->getOperands(), [&](Value x) { return mapping.contains(x); }))
      builder.clone(*op, mapping);
  }
  makeRequest(cast<LoadOp>(builder.clone(*load, mapping)));
  despina::remark(load) << "also prefetched for the program " << distance << " later";
}

static void prefetchForPrograms(Block &body) {
  SmallVector<std::pair<LoadOp, SetVector<Operation *>>> loads;
  int64_t bytes = 0;
  for (LoadOp load : llvm::make_filter_range(body.getOps<LoadOp>(), streams)) {
    if (auto ops = indexOpsOf(load)) {
      loads.emplace_back(load, std::move(*ops));
      bytes += bytesOf(load);
    }
  }
  for (const auto &[load, ops] : loads)
    prefetchForProgram(load, ops, llvm::divideCeil(kLeadBytes, bytes));
}

static void prefetchForNextTrip(scf::ForOp loop) {
  auto loads = llvm::filter_to_vector(loop.getOps<LoadOp>(), [&](LoadOp load) {
    // One that only feeds the next trip is early already.
    return streams(load) && !loop.isDefinedOutsideOfLoop(load.getPtr()) &&
           !llvm::all_of(load->getUsers(), llvm::IsaPred<scf::YieldOp>) &&
           obstacleToLookingAhead(load, loop).empty();
  });
  if (loads.empty())
    return;
  OpBuilder builder(loads.back()->getNextNode());
  FutureTrip trip(builder, loop, 1);
  auto copies = llvm::map_to_vector(loads, [&](LoadOp load) { return trip.valueOf(load); });
  for (auto [load, copy] : llvm::zip(loads, copies)) {
    if (!copy.use_empty()) // It holds another's addresses, so it must really be loaded.
      continue;
    makeRequest(copy.getDefiningOp<LoadOp>());
    despina::remark(load) << "also prefetched for the next trip";
  }
}

/// Without one of these, a thread stores as soon as its loads arrive, and soon asks for more.
static bool waitsForOthers(Block &block) {
  return llvm::any_of(block, llvm::IsaPred<ReduceOp, ScanOp>);
}

namespace despina {

LogicalResult runPrefetch(ModuleOp module) {
  Block &body = kernelOf(module).front();
  // Products keep a kernel busy by themselves, and have their own pipelines.
  if (module
          .walk([](Operation *op) {
            return isa<DotOp, WarpgroupDotOp>(op) ? WalkResult::interrupt() : WalkResult::advance();
          })
          .wasInterrupted())
    return success();
  if (waitsForOthers(body) && !module->hasAttr(attr::kGridMode) &&
      KernelOptions::of(module).target.isHopper())
    prefetchForPrograms(body);
  module.walk([](scf::ForOp loop) {
    if (waitsForOthers(*loop.getBody()))
      prefetchForNextTrip(loop);
  });
  return success();
}

} // namespace despina
