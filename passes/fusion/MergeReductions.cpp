// The merge-reductions pass: independent reductions across warps become one, with one barrier.

#include "analysis/shared/Exchanges.h"
#include "ir/Dialect.h"
#include "ir/Options.h"
#include "ir/Remarks.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// The most that merging may add to a thread's live registers, by starting loads sooner.
constexpr unsigned kEarlyLoadBytes = 32 * 4;
/// Past this, the barrier that merging saves is small beside the shared memory that it takes.
constexpr unsigned kLargestExchangeBytes = 8 << 10;

/// One op for each source. Merging with any other combiner would hide these ones' identities.
static bool isPlain(ReduceOp reduce) {
  return reduce.getCombiner().front().getOperations().size() == reduce.getNumResults() + 1;
}

static bool areAlike(ReduceOp a, ReduceOp b) {
  return a.getAxis() == b.getAxis() && layoutOf(a->getOperand(0)) == layoutOf(b->getOperand(0)) &&
         isPlain(a) == isPlain(b) && exchangeBytes(a) + exchangeBytes(b) <= kLargestExchangeBytes;
}

/// The ops between the two that `second` needs, last first, if all can move up above `first`.
static std::optional<SmallVector<Operation *>> opsToMove(ReduceOp first, ReduceOp second) {
  DenseSet<Operation *> needed;
  auto need = [&](Operation *user) {
    user->walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        needed.insert(operand.getDefiningOp());
    });
  };
  need(second);

  SmallVector<Operation *> moved;
  unsigned loadedBytes = 0;
  bool movesWritable = false;
  for (Operation *op = second->getPrevNode(); op != first; op = op->getPrevNode()) {
    auto load = dyn_cast<LoadOp>(op);
    bool onlyReads = isMemoryEffectFree(op) || (load && !load.getIsVolatile());
    if (!needed.contains(op)) {
      if (isa<DotOp, LoopLikeOpInterface>(op) ||
          (!onlyReads && (movesWritable || !isa<StoreOp>(op))))
        return std::nullopt;
      continue;
    }
    if (!onlyReads || isa<DotOp, LoopLikeOpInterface>(op))
      return std::nullopt;
    if (load && isTile(load.getType()))
      loadedBytes += layoutOf(load).numLiveRegisters() * elementBytes(load.getType());
    movesWritable |= load && !load.getReadOnly();
    need(op);
    moved.push_back(op);
  }
  if (needed.contains(first) || loadedBytes > kEarlyLoadBytes)
    return std::nullopt;
  return moved;
}

static ReduceOp merge(ReduceOp first, ReduceOp second) {
  SmallVector<Value> sources(first.getSources());
  llvm::append_range(sources, second.getSources());
  SmallVector<Type> types(first.getResultTypes());
  llvm::append_range(types, second.getResultTypes());
  OpBuilder builder(first);
  auto merged = ReduceOp::create(builder, first.getLoc(), types, sources, first.getAxis());

  Block *body = builder.createBlock(&merged.getCombiner());
  IRMapping mapping;
  for (unsigned side : {0, 1})
    for (ReduceOp part : {first, second})
      for (BlockArgument old : part.getCombiner().getArguments().slice(side * part.getNumResults(),
                                                                       part.getNumResults()))
        mapping.map(old, body->addArgument(old.getType(), old.getLoc()));
  SmallVector<Value> combined;
  for (ReduceOp part : {first, second}) {
    Block &block = part.getCombiner().front();
    for (Operation &op : block.without_terminator())
      builder.clone(op, mapping);
    for (Value value : block.getTerminator()->getOperands())
      combined.push_back(mapping.lookupOrDefault(value));
  }
  YieldOp::create(builder, first.getLoc(), combined);

  first->replaceAllUsesWith(merged.getResults().take_front(first.getNumResults()));
  second->replaceAllUsesWith(merged.getResults().take_back(second.getNumResults()));
  first->erase();
  second->erase();
  return merged;
}

static void mergeIn(Block &block) {
  // Looking further back would stretch more live ranges than a barrier is worth.
  constexpr unsigned kLookBack = 4;
  SmallVector<ReduceOp> earlier;
  for (ReduceOp second : llvm::to_vector(block.getOps<ReduceOp>())) {
    if (!exchangeOf(second).warpBits || !isMemoryEffectFree(second))
      continue;
    for (ReduceOp &first : MutableArrayRef(earlier).take_back(kLookBack)) {
      auto moved = areAlike(first, second) ? opsToMove(first, second) : std::nullopt;
      if (!moved)
        continue;
      for (Operation *op : llvm::reverse(*moved))
        op->moveBefore(first);
      despina::remark(second) << "shares its pass and its barrier with an earlier reduction";
      first = merge(first, std::exchange(second, nullptr));
      break;
    }
    if (second)
      earlier.push_back(second);
  }
}

namespace despina {

LogicalResult runMergeReductions(ModuleOp module) {
  module.walk([](Block *block) { mergeIn(*block); });
  return success();
}

} // namespace despina
