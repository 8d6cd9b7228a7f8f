// The overlap-fetches pass. See Passes.td.

#include "analysis/Products.h"
#include "analysis/shared/SharedUses.h"
#include "ir/Remarks.h"
#include "ir/SharedLayout.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// A dot's operand that comes straight from a ring's slot.
struct Operand {
  static std::optional<Operand> of(Value value, unsigned kAxis) {
    auto fetch = value.getDefiningOp<FetchOp>();
    if (!fetch || !value.hasOneUse())
      return std::nullopt;
    Value buffer = fetch.getSource();
    if (auto transpose = buffer.getDefiningOp<TransposeBufferOp>())
      buffer = transpose.getSource();
    if (!buffer.getDefiningOp<AwaitOp>() || !buffer.hasOneUse() || !fetch.getSource().hasOneUse())
      return std::nullopt;
    return Operand{fetch, cast<OpResult>(buffer), kAxis};
  }

  AwaitOp slot() const { return cast<AwaitOp>(buffer.getOwner()); }

  /// Whether registers, and not threads, number the steps.
  bool splitsInto(unsigned step) {
    Layout layout = layoutOf(fetch);
    return layout.space().coordinate(layout.threads().support(), kAxis) < step;
  }

  /// Reads one step along K from the buffer of some slot.
  Value read(OpBuilder &builder, Value source, unsigned start, unsigned step) {
    Location loc = fetch.getLoc();
    if (source.getType() != fetch.getSource().getType())
      source = TransposeBufferOp::create(builder, loc, fetch.getSource().getType(), source);
    auto whole = FetchOp::create(builder, loc, fetch.getType(), source);
    attr::kFused.set(whole);
    SmallVector<int64_t> shape(shapeOf(fetch));
    shape[kAxis] = step;
    Type part = layoutOf(fetch).project(shape).tileOf(getElementTypeOrSelf(fetch));
    return SliceOp::create(builder, loc, part, whole, kAxis, start, 1);
  }

  FetchOp fetch;
  OpResult buffer;
  unsigned kAxis;
};

void overlap(DotOp dot) {
  auto loop = dyn_cast<scf::ForOp>(dot->getParentOp());
  unsigned rank = shapeOf(dot).size();
  std::optional<Operand> lhs = Operand::of(dot.getLhs(), rank - 1);
  std::optional<Operand> rhs = Operand::of(dot.getRhs(), rank - 2);
  if (!loop || !lhs || !rhs || !usesTensorCores(dot) || lhs->slot() != rhs->slot())
    return;
  AwaitOp slot = lhs->slot();
  Value ring = slot.getRing();
  unsigned step = kProductStepBytes / elementBytes(dot.getLhs().getType());
  unsigned extent = shapeOf(dot.getLhs()).back();
  if (slot->getParentOp() != loop || slot.getNumResults() != 2 ||
      synchronizesItself(ring.getDefiningOp<RingOp>()) || isPerThread(ring.getDefiningOp()) ||
      extent % step || extent == step || !lhs->splitsInto(step) || !rhs->splitsInto(step))
    return;
  auto stepOf = [&]<typename Op>() {
    return *llvm::find_if(loop.getOps<Op>(), [&](Op op) { return op.getRing() == ring; });
  };
  ReleaseOp release = stepOf.operator()<ReleaseOp>();
  CommitOp commit = stepOf.operator()<CommitOp>();
  if (commit->isBeforeInBlock(slot) || dot->isBeforeInBlock(commit))
    return;
  SmallVector<Operation *> filling(llvm::make_pointer_range(llvm::make_filter_range(
      *loop.getBody(), [](Operation &op) { return isa<CopyAsyncOp, CommitOp>(op); })));

  // What the loop carries: the slot's two buffers, and the first step of each.
  IRRewriter rewriter(loop);
  auto begin = [&] {
    Operation *next = rewriter.clone(*slot);
    Value a = next->getResult(lhs->buffer.getResultNumber());
    Value b = next->getResult(rhs->buffer.getResultNumber());
    return SmallVector<Value>{a, b, lhs->read(rewriter, a, 0, step),
                              rhs->read(rewriter, b, 0, step)};
  };
  auto split = [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
    rewriter.setInsertionPoint(dot);
    Value a = carried[2], b = carried[3], sum = dot.getAcc();
    SmallVector<Value> next;
    for (unsigned start = step; start <= extent; start += step) {
      auto product = cast<DotOp>(dot->clone());
      product->setOperands({a, b, sum});
      if (start < extent) {
        a = lhs->read(rewriter, carried[0], start, step);
        b = rhs->read(rewriter, carried[1], start, step);
      }
      // ptxas moves no read of shared memory above a copy, so the copies go after the first reads.
      if (start == step)
        for (Operation *op : filling)
          rewriter.moveOpBefore(op, dot);
      if (start == extent) {
        rewriter.moveOpBefore(release, dot);
        next = begin();
      }
      sum = rewriter.insert(product)->getResult(0);
    }
    rewriter.replaceOp(dot, sum);
    return next;
  };
  despina::remark(dot)
      << "each step's operands are fetched during the step before, across trips too";
  (void)loop.replaceWithAdditionalYields(rewriter, begin(), false, split);

  for (Operand *operand : {&*lhs, &*rhs}) {
    Operation *source = operand->fetch.getSource().getDefiningOp();
    operand->fetch.erase();
    if (source != slot)
      source->erase();
  }
  slot.erase();
}

} // namespace

namespace despina {

LogicalResult runOverlapFetches(ModuleOp module) {
  SmallVector<DotOp> dots;
  module.walk([&](DotOp dot) { dots.push_back(dot); });
  llvm::for_each(dots, overlap);
  return success();
}

} // namespace despina
