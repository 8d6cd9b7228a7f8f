// The hoist pass: what every trip of a loop would compute alike is computed once, before it.

#include "analysis/Aliasing.h"
#include "analysis/Loops.h"
#include "analysis/Ranges.h"
#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Options.h"
#include "ir/Remarks.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// A hoisted load holds its registers for the whole loop. This many bytes for each thread leave
/// room for an accumulator beside them.
constexpr int64_t kHoistedBytesPerThread = 128;

/// Masks a load that now stands before its loop, so that it reads nothing if there are no trips.
static void guardWithFirstTrip(LoadOp load, scf::ForOp loop) {
  Ranges ranges;
  if (ranges.of(loop.getLowerBound())
          .icmp(llvm::CmpInst::ICMP_SLT, ranges.of(loop.getUpperBound())))
    return;
  OpBuilder builder(load);
  Location loc = load.getLoc();
  Value runs = builder.createOrFold<arith::CmpIOp>(loc, arith::CmpIPredicate::slt,
                                                   loop.getLowerBound(), loop.getUpperBound());
  if (isTile(load.getType()))
    runs = SplatOp::create(builder, loc, maskTypeOf(load.getType()), runs);
  if (load.getMask())
    runs = arith::AndIOp::create(builder, loc, load.getMask(), runs);
  load.getMaskMutable().assign(runs);
}

static void hoistFrom(LoopLikeOpInterface loop, Aliasing &aliasing, int64_t budget) {
  auto counted = dyn_cast<scf::ForOp>(*loop);
  bool loadsMayMove = counted && !counted.getUnsignedCmp() && !aliasing.synchronizes(loop);
  auto isInvariant = [&](Value value) { return loop.isDefinedOutsideOfLoop(value); };
  for (Region *region : loop.getLoopRegions()) {
    for (Operation &op : llvm::make_early_inc_range(region->front())) {
      if (!llvm::all_of(op.getOperands(), isInvariant))
        continue;
      if (canRunAnywhere(&op)) {
        loop.moveOutOfLoop(&op);
        continue;
      }
      auto load = dyn_cast<LoadOp>(op);
      if (!load || !loadsMayMove || aliasing.isWrittenIn(loop, load.getPtr()))
        continue;
      int64_t bytes = llvm::product_of(shapeOf(load.getType())) * elementBytes(load.getType());
      if (bytes > budget)
        continue;
      budget -= bytes;
      loop.moveOutOfLoop(load);
      guardWithFirstTrip(load, counted);
      despina::remark(load) << "loaded once, before the loop";
    }
  }
}

namespace despina {

LogicalResult runHoist(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  Aliasing aliasing(kernel);
  int64_t budget = kHoistedBytesPerThread * KernelOptions::of(module).numWarps * kWarpSize;
  kernel.walk([&](LoopLikeOpInterface loop) { hoistFrom(loop, aliasing, budget); });
  return success();
}

} // namespace despina
