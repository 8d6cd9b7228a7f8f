// The unroll pass: honours a loop's `loop_unroll_factor`, and unrolls short loops over a tile's
// rows.

#include "analysis/Affine.h"
#include "analysis/Loops.h"
#include "analysis/Picks.h"
#include "analysis/Ranges.h"
#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Options.h"
#include "ir/Remarks.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace despina {

/// The factor is a wish, and is lowered until the new body has no more ops than this.
constexpr int64_t kMaxUnrolledOps = 8192;

/// The most operations in each thread for a loop that is unrolled unasked. About half of them fold
/// or fuse, and the rest, at 16 bytes each, fill the 128 KB that a multiprocessor caches.
constexpr int64_t kMaxUnaskedInstructions = 16384;

/// The most trips of one that only saves masks by it, or whose loads would else run ahead.
constexpr uint64_t kMaxDoubtfulTrips = 16;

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

/// How many places the tile has in which an op singles out the counter's: by `x[i]`, or by a mask
/// such as `arange(0, 16) >= i`.
static std::optional<int64_t> extentWalkedBy(Operation *op, scf::ForOp loop) {
  if (Value place = pickedPlace(op); place && followsCounter(place, loop))
    return tile::shapeOf(op->getOperand(0))[cast<tile::GatherOp>(op).getAxis()];
  if (!isa<arith::CmpIOp>(op))
    return std::nullopt;
  for (unsigned side : {0, 1})
    if (auto splat = op->getOperand(side).getDefiningOp<tile::SplatOp>();
        splat && followsCounter(splat.getSource(), loop))
      if (std::optional<AffineForm> index = AffineAnalysis().formOf(op->getOperand(1 - side));
          index && index->onlyAxis() && index->allSymbols([](Value) { return false; }))
        return tile::shapeOf(splat)[*index->onlyAxis()];
  return std::nullopt;
}

static SmallVector<Value> copyTrips(OpBuilder &builder, scf::ForOp loop, uint64_t trips) {
  SmallVector<Value> carried(loop.getInitArgs());
  Value counter = loop.getLowerBound();
  for (; trips; --trips) {
    carried = copyTrip(builder, loop, counter, carried);
    counter = builder.createOrFold<arith::AddIOp>(loop.getLoc(), counter, loop.getStep());
  }
  return carried;
}

/// Makes one branch of two that follow each other, each between a loop's unrolled and rolled forms.
/// The assembler can then interleave their chains.
static scf::IfOp join(scf::IfOp first, scf::IfOp second) {
  if (!first || first->getBlock() != second->getBlock())
    return second;
  auto between = llvm::make_range(std::next(first->getIterator()), second->getIterator());
  auto isIndependent = [&](Operation &op) {
    return isPure(&op) && !op.getNumRegions() &&
           llvm::none_of(op.getOperands(), [&](Value x) { return x.getDefiningOp() == first; });
  };
  if (!llvm::all_of(between, isIndependent) ||
      llvm::any_of(first->getUsers(), [&](Operation *user) { return second->isAncestor(user); }))
    return second;

  ImplicitLocOpBuilder b(second.getLoc(), second);
  auto results = llvm::to_vector(llvm::concat<Value>(first.getResults(), second.getResults()));
  auto both =
      scf::IfOp::create(b, ValueRange(results).getTypes(),
                        arith::AndIOp::create(b, first.getCondition(), second.getCondition()),
                        /*addThenBlock=*/true, /*addElseBlock=*/true);
  for (Region &side : both->getRegions()) {
    SmallVector<Value> yielded;
    for (scf::IfOp part : {first, second}) {
      Block &block = part->getRegion(side.getRegionNumber()).front();
      llvm::append_range(yielded, block.getTerminator()->getOperands());
      block.getTerminator()->erase();
      side.front().getOperations().splice(side.front().end(), block.getOperations());
    }
    b.setInsertionPointToEnd(&side.front());
    scf::YieldOp::create(b, yielded);
  }
  for (auto [old, joined] : llvm::zip(results, both.getResults()))
    old.replaceAllUsesWith(joined);
  first.erase();
  second.erase();
  return both;
}

/// Registers have no addresses, so `x[i]` selects among all of them, and so does a mask made from
/// `i`. With a constant `i` most of that is free. `last` is the latest branch that this has made.
static void unrollOverRows(scf::ForOp loop, scf::IfOp &last) {
  int64_t threads = KernelOptions::of(loop).numWarps * kWarpSize, instructions = 1, extent = 0;
  bool picks = false, loads = false, isPipelined = false;
  loop.getBody()->walk([&](Operation *op) {
    std::optional<int64_t> walked = extentWalkedBy(op, loop);
    extent = std::max(extent, walked.value_or(0));
    picks |= walked && pickedPlace(op);
    loads |= isa<tile::LoadOp>(op) && tile::isTile(op->getResult(0));
    isPipelined |= isa<tile::DotOp, LoopLikeOpInterface>(op);
    if (op->getNumOperands() && !pickedPlace(op) &&
        !isa<tile::BroadcastOp, tile::ReshapeOp, tile::SplatOp, scf::YieldOp>(op))
      instructions +=
          llvm::divideCeil(ShapedType::getNumElements(tile::shapeOf(op->getOperand(0))), threads);
  });
  if (!extent)
    return;

  // A loop that cannot pass the tile's end mostly reaches it.
  std::optional<APInt> known = loop.getStaticTripCount();
  std::optional<int64_t> start = getConstantIntValue(loop.getLowerBound());
  int64_t stop = Ranges().of(loop.getUpperBound()).getSignedMax().getSExtValue();
  if (picks)
    stop = std::min(stop, extent);
  bool staysInTile = start >= 0 && start < stop && stop - *start <= extent &&
                     matchPattern(loop.getStep(), m_One());
  uint64_t trips = known ? known->getLimitedValue() : staysInTile ? stop - *start : 0;
  uint64_t most = kMaxUnaskedInstructions / instructions;
  if (!picks || loads)
    most = std::min(most, kMaxDoubtfulTrips);
  if (!trips || isPipelined || trips > most) {
    if (picks)
      remark(loop) << "indexes a tile at run time, and is not unrolled: "
                   << (!trips        ? "its trips are not known"
                       : isPipelined ? "it holds products or loops"
                                     : "it is too long");
    return;
  }

  remark(loop) << "unrolled" << (known ? "" : " for when it runs to its tile's end")
               << ", so that its places in tiles are constants";
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  if (known) {
    loop->replaceAllUsesWith(copyTrips(b, loop, trips));
    return loop.erase();
  }
  Value end = arith::ConstantIntOp::create(b, loop.getUpperBound().getType(), stop);
  auto branch = scf::IfOp::create(
      b, loop.getResultTypes(),
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, loop.getUpperBound(), end),
      /*addThenBlock=*/true, /*addElseBlock=*/true);
  loop->replaceAllUsesWith(branch);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, copyTrips(b, loop, trips));
  b.setInsertionPointToStart(branch.elseBlock());
  loop->moveBefore(scf::YieldOp::create(b, loop.getResults()));
  attr::kNumStages.set(loop, 1);
  attr::kUnroll.set(loop, 1);
  last = join(last, branch);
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
