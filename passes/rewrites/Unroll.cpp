// The unroll pass: honours a loop's `loop_unroll_factor`, and unrolls short loops over a tile's
// rows.

#include "analysis/Loops.h"
#include "analysis/Picks.h"
#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Options.h"
#include "ir/Remarks.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace despina {

/// The factor is a wish, and is lowered until the new body has no more ops than this.
constexpr int64_t kMaxUnrolledOps = 8192;

/// The most operations in each thread for a loop that is unrolled unasked. About half of them fold
/// or fuse, and the rest, at 16 bytes each, fill the 128 KB that a multiprocessor caches.
constexpr int64_t kMaxUnaskedInstructions = 16384;

/// Appends one trip, and returns what it carries to the next.
static SmallVector<Value> copyTrip(OpBuilder &builder, scf::ForOp loop, Value counter,
                                   ValueRange carried) {
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), counter);
  mapping.map(loop.getRegionIterArgs(), carried);
  for (Operation &op : loop.getBody()->without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(loop.getYieldedValues(),
                             [&](Value value) { return mapping.lookupOrDefault(value); });
}

/// Puts a loop of `factor` trips at a time before the given one, which is left with the rest.
static void unroll(scf::ForOp loop, int64_t factor) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Value lower = loop.getLowerBound(), step = loop.getStep();
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(builder, step.getType(), value);
  };
  auto stepsFrom = [&](Value start, Value count) {
    return builder.createOrFold<arith::AddIOp>(start,
                                               builder.createOrFold<arith::MulIOp>(count, step));
  };
  // A group's stride, and the place where the groups end, may wrap. Their number does not.
  Value trips = tripCountOf(builder, loop);
  Value groups = builder.createOrFold<arith::DivUIOp>(trips, constant(factor));
  Value grouped = builder.createOrFold<arith::MulIOp>(groups, constant(factor));
  Value end = stepsFrom(lower, grouped);
  Value hasRest = builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ne, grouped, trips);
  loop.setUpperBound(builder.createOrFold<arith::SelectOp>(hasRest, loop.getUpperBound(), end));

  auto unrolled = scf::ForOp::create(builder, constant(0), groups, constant(1), loop.getInitArgs());
  unrolled->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  unrolled.getBody()->clear();
  builder.setInsertionPointToStart(unrolled.getBody());
  SmallVector<Value> carried(unrolled.getRegionIterArgs());
  Value first = stepsFrom(
      lower, arith::MulIOp::create(builder, unrolled.getInductionVar(), constant(factor)));
  for (int64_t trip = 0; trip < factor; ++trip)
    carried = copyTrip(builder, loop, stepsFrom(first, constant(trip)), carried);
  scf::YieldOp::create(builder, carried);

  loop.setLowerBound(end);
  loop.getInitArgsMutable().assign(unrolled.getResults());
  attr::kNumStages.set(loop, 1);
}

/// Whether each trip's value follows from the counter and constants alone.
static bool followsCounter(Value value, scf::ForOp loop) {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    if (Operation *op = sources[next].getDefiningOp();
        op && isa<arith::ArithDialect>(op->getDialect()))
      sources.insert_range(op->getOperands());
    else if (sources[next] != loop.getInductionVar())
      return false;
  }
  return sources.contains(loop.getInductionVar());
}

/// Registers have no addresses, so `x[i]` selects among all of them, and so does `x[i] = v`. With a
/// constant `i` both are free.
static void unrollOverRows(scf::ForOp loop) {
  int64_t threads = KernelOptions::of(loop).numWarps * kWarpSize, instructions = 1;
  bool picks = false, isPipelined = false;
  loop.getBody()->walk([&](Operation *op) {
    Value place = pickedPlace(op);
    picks |= place && followsCounter(place, loop);
    isPipelined |= isa<tile::DotOp, LoopLikeOpInterface>(op) ||
                   (isa<tile::LoadOp>(op) && tile::isTile(op->getResult(0)));
    if (op->getNumOperands() && !place &&
        !isa<tile::BroadcastOp, tile::ReshapeOp, tile::SplatOp, scf::YieldOp>(op))
      instructions +=
          llvm::divideCeil(ShapedType::getNumElements(tile::shapeOf(op->getOperand(0))), threads);
  });
  std::optional<APInt> trips = loop.getStaticTripCount();
  if (!picks)
    return;
  if (!trips || isPipelined || trips->ugt(kMaxUnaskedInstructions / instructions)) {
    remark(loop) << "indexes a tile at run time, and is not unrolled: "
                 << (!trips        ? "its trips are not constant"
                     : isPipelined ? "it holds loads, products or loops"
                                   : "it is too long");
    return;
  }

  remark(loop) << "unrolled, so that its indices into tiles are constants";
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  SmallVector<Value> carried(loop.getInitArgs());
  Value counter = loop.getLowerBound();
  for (uint64_t trip = 0; trips->ugt(trip); ++trip) {
    carried = copyTrip(builder, loop, counter, carried);
    counter = builder.createOrFold<arith::AddIOp>(counter, loop.getStep());
  }
  loop->replaceAllUsesWith(carried);
  loop.erase();
}

LogicalResult runUnroll(ModuleOp module) {
  module.walk([](scf::ForOp loop) {
    auto wish = attr::kUnroll.of(loop);
    if (loop.getUnsignedCmp())
      return;
    if (!wish)
      return unrollOverRows(loop);
    // What is left tells LLVM not to unroll any further.
    attr::kUnroll.set(loop, 1);
    int64_t size = 0;
    loop.walk([&](Operation *) { ++size; });
    int64_t factor = std::min<int64_t>(*wish, kMaxUnrolledOps / size);
    if (factor < *wish)
      refusal(loop) << "too long to unroll " << *wish << " times";
    if (factor < 2)
      return;
    unroll(loop, factor);
    remark(loop) << "unrolled " << factor << " times";
  });
  return success();
}

} // namespace despina
