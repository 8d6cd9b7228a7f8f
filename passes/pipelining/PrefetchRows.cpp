#include "passes/pipelining/PrefetchRows.h"

#include "analysis/Affine.h"
#include "analysis/Loops.h"
#include "analysis/Products.h"
#include "ir/Remarks.h"
#include "passes/pipelining/Lines.h"
#include "passes/pipelining/LookAhead.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// Asks, before a loop, for the row that a load takes on each trip, each `stride` after the last.
static PrefetchOp requestRows(LoadOp load, scf::ForOp loop, int64_t trips,
                              const Polynomial &stride) {
  ImplicitLocOpBuilder b(load.getLoc(), loop);
  unsigned line = lineOf(load);
  Layout all =
      Layout::coalesced({trips, shapeOf(load)[0]}, 1, line, KernelOptions::of(load).numWarps);
  auto spread = [&](unsigned axis, function_ref<Value(const Layout &)> make) -> Value {
    SmallVector<int64_t> shape(all.space().shape());
    shape[1 - axis] = 1;
    Layout thin = all.project(shape);
    Value vector = make(Layout(IndexSpace(shape[axis]), thin.lanes(), thin.warps()));
    Type element = getElementTypeOrSelf(vector);
    return BroadcastOp::create(b, all.tileOf(element),
                               ReshapeOp::create(b, thin.tileOf(element), vector));
  };
  auto onEachTrip = [&](Value row) {
    return spread(1, [&](const Layout &layout) { return recomputeIn(layout, row); });
  };
  auto everywhere = [&](Value scalar) -> Value {
    return SplatOp::create(b, all.tileOf(scalar.getType()), scalar);
  };

  Type i32 = b.getI32Type();
  Value trip = spread(0, [&](const Layout &in) { return RangeOp::create(b, in.tileOf(i32), 0); });
  Value count = convertScalarToDtype(b, b.getLoc(), tripCountOf(b, loop), i32, true);
  Value mask = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, trip, everywhere(count));
  if (load.getMask())
    mask = arith::AndIOp::create(b, mask, onEachTrip(load.getMask()));
  Value first = onEachTrip(FutureTrip(b, loop, 0).valueOf(load.getPtr()));
  Type i64 = b.getI64Type();
  Value offsets = arith::MulIOp::create(b, arith::ExtUIOp::create(b, all.tileOf(i64), trip),
                                        everywhere(stride.materialize(b, b.getLoc(), i64)));
  return PrefetchOp::create(b, AddPtrOp::create(b, first, offsets), mask, 1, line);
}

/// Where a loop is the rolled form of the branch beside it, takes what comes before it out of the
/// branch, so that both forms gain.
static void leaveRolledForm(scf::ForOp loop) {
  auto branch = dyn_cast<scf::IfOp>(loop->getParentOp());
  auto before = llvm::make_range(loop->getBlock()->begin(), loop->getIterator());
  auto isHarmless = [](Operation &op) { return isa<PrefetchOp>(op) || canRunAnywhere(&op); };
  if (branch && branch.elseBlock() == loop->getBlock() && attr::kUnroll.of(loop) == 1 &&
      attr::kNumStages.of(loop) == 1 && llvm::all_of(before, isHarmless))
    for (Operation &op : llvm::make_early_inc_range(before))
      op.moveBefore(branch);
}

bool despina::prefetchRows(scf::ForOp loop) {
  constexpr int64_t kFewTrips = 32;
  int64_t trips = mostTripsOf(loop).value_or(0);
  if (trips < 3 || trips > kFewTrips || multiplies(loop))
    return false;
  int64_t mostBytes = 2 * kLineBytes * KernelOptions::of(loop).numWarps;
  SmallVector<PrefetchOp> requests;
  for (LoadOp load : loop.getOps<LoadOp>()) {
    std::optional<AffineForm> form = AffineAnalysis().formOf(load.getPtr());
    if (!streams(load) || shapeOf(load).size() != 1 || !form || !sweepsOwnPart(load, loop) ||
        shapeOf(load)[0] * elementBytes(load.getType()) > mostBytes ||
        !obstacleToForeseeing(load, loop).empty() ||
        (load.getMask() && !loop.isDefinedOutsideOfLoop(load.getMask())))
      continue;
    Value counter = loop.getInductionVar();
    Polynomial stride = form->base.substitute(counter, Polynomial::symbol(counter) +
                                                           *getConstantIntValue(loop.getStep())) -
                        form->base;
    if (stride.isZero() ||
        !stride.allSymbols([&](Value x) { return loop.isDefinedOutsideOfLoop(x); }))
      continue;
    requests.push_back(requestRows(load, loop, trips, stride));
    despina::remark(load) << "its rows are all prefetched before the loop";
  }
  if (!requests.empty())
    leaveRolledForm(loop);
  llvm::for_each(requests, moveUp);
  return !requests.empty();
}
