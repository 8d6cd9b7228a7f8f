// Registers have no addresses, so `x[i]` selects among all of them, and so does a mask made from
// `i`. With a constant `i` most of that is free.

#include "analysis/Picks.h"
#include "analysis/Ranges.h"
#include "ir/Layout.h"
#include "ir/Options.h"
#include "ir/Remarks.h"
#include "passes/rewrites/Unroll.h"
#include "passes/rewrites/WholeMask.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace despina {

/// The most operations in each thread for a loop that is unrolled unasked. About half of them fold
/// or fuse, and the rest, at 16 bytes each, fill the 128 KB that a multiprocessor caches.
constexpr int64_t kMaxUnaskedInstructions = 16384;

/// The most trips of one that only saves masks by it, or whose loads would else run ahead.
constexpr uint64_t kMaxDoubtfulTrips = 16;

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

/// A test that the masks which a loop's loads keep from trip to trip let everything through. They
/// are taken off the loads that `trips` holds.
static Value unmask(ImplicitLocOpBuilder &b, scf::ForOp loop, Block &trips) {
  AffineAnalysis affine;
  WholeMask test;
  DenseMap<Value, bool> isTested;
  for (tile::LoadOp load : trips.getOps<tile::LoadOp>()) {
    Value mask = load.getMask();
    if (!mask || mask.getParentBlock() == &trips || !loop.isDefinedOutsideOfLoop(mask))
      continue;
    auto [tested, isNew] = isTested.try_emplace(mask);
    if (WholeMask more = test; isNew && succeeded(more.read(mask, affine))) {
      tested->second = true;
      test = more;
    }
    if (tested->second) {
      load.getMaskMutable().clear();
      load.getOtherMutable().clear();
    }
  }
  return test.create(b);
}

void unrollOverRows(scf::ForOp loop, scf::IfOp &last) {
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
  b.setInsertionPoint(branch);
  branch.getConditionMutable().assign(
      b.createOrFold<arith::AndIOp>(branch.getCondition(), unmask(b, loop, *branch.thenBlock())));
  b.setInsertionPointToStart(branch.elseBlock());
  loop->moveBefore(scf::YieldOp::create(b, loop.getResults()));
  attr::kNumStages.set(loop, 1);
  attr::kUnroll.set(loop, 1);
  last = join(last, branch);
}

} // namespace despina
