// The unroll pass: honours a loop's `loop_unroll_factor`, and unrolls short loops over a tile's
// rows.

#include "passes/rewrites/Unroll.h"
#include "analysis/Loops.h"
#include "ir/Dialect.h"
#include "ir/Marks.h"
#include "ir/Remarks.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace despina {

/// The factor is a wish, and is lowered until the new body has no more ops than this.
constexpr int64_t kMaxUnrolledOps = 8192;

SmallVector<Value> copyTrip(OpBuilder &builder, scf::ForOp loop, Value counter,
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

LogicalResult runUnroll(ModuleOp module) {
  scf::IfOp last;
  module.walk([&](scf::ForOp loop) {
    auto wish = attr::kUnroll.of(loop);
    if (loop.getUnsignedCmp())
      return;
    if (!wish)
      return unrollOverRows(loop, last);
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
