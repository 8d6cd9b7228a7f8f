#include "passes/tiling/Prepare.h"

#include "analysis/Aliasing.h"
#include "analysis/Junction.h"
#include "passes/tiling/Combiner.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {

void carryInMemory(func::FuncOp kernel, const Capacity &capacity, Storage &storage) {
  auto rewrite = [&](Operation *op, Value value) {
    std::optional<Junction> junction = capacity.isLarge(value) ? Junction::of(value) : std::nullopt;
    if (!junction)
      return;
    Builder builder(op->getLoc(), op);
    Slot slot = storage.allocate(builder, value.getType(), "to pass through a loop or a branch");
    Window whole = Window::whole(shapeOf(value));
    // A zero takes the tile's place, until `simplify` removes it.
    Value nothing = i32(builder, 0);
    for (Value member : junction->values) {
      builder.setInsertionPointAfterValue(member);
      member.replaceAllUsesWith(slot.load(builder, whole));
      member.setType(nothing.getType());
    }
    for (OpOperand *source : junction->sources) {
      builder.setInsertionPoint(source->getOwner());
      slot.store(builder, whole, source->get());
      source->set(nothing);
    }
  };
  kernel.walk([&](Operation *op) {
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      for (Value argument : loop.getBeforeArguments())
        rewrite(op, argument);
    for (Value result : op->getResults())
      rewrite(op, result);
  });
}

void countInMemory(func::FuncOp kernel, const Capacity &capacity, Storage &storage) {
  kernel.walk([&](HistogramOp histogram) {
    if (!capacity.isLarge(histogram))
      return;
    Builder builder(histogram.getLoc(), histogram);
    Value values = histogram.getSource();
    Slot bins = storage.allocate(builder, histogram.getType(), "to count in");
    Window whole = Window::whole(shapeOf(histogram));
    bins.store(builder, whole, integer(builder, histogram.getType(), 0));
    Value counts = compare(builder, arith::CmpIPredicate::ult, values, whole[0].size);
    if (histogram.getMask())
      counts = apply<arith::AndIOp>(builder, counts, histogram.getMask());
    Value first =
        SplatOp::create(builder, withElement(values.getType(), bins.memory.getType()), bins.memory);
    AtomicOp::create(builder, values.getType(), AtomicKind::Add, Semantic::Relaxed, Scope::Cta,
                     AddPtrOp::create(builder, first, values),
                     integer(builder, values.getType(), 1), counts);
    histogram.replaceAllUsesWith(bins.load(builder, whole));
    histogram.erase();
  });
}

void reduceBeforeFlattening(func::FuncOp kernel, const Capacity &capacity) {
  kernel.walk([&](ReduceOp reduce) {
    auto flatten = reduce.getSources()[0].getDefiningOp<ReshapeOp>();
    if (!flatten || reduce.getNumOperands() != 1 || shapeOf(flatten).size() != 1 ||
        !capacity.isLarge(flatten))
      return;
    Builder builder(reduce.getLoc(), reduce);
    Value tile = flatten.getSource();
    Window left = Window::whole(shapeOf(tile));
    // The longest axis goes first, so that the least is left.
    while (left.tileOf(tile.getType()).getNumElements() > 1) {
      unsigned axis = llvm::max_element(shapeOf(tile)) - shapeOf(tile).begin();
      left[axis] = {1};
      auto step = cast<ReduceOp>(builder.clone(*reduce));
      step->setOperand(0, tile);
      step.setAxis(axis);
      tile = step.getResult(0);
      tile.setType(left.tileOf(tile.getType()));
    }
    reduce.getResult(0).replaceAllUsesWith(
        ReshapeOp::create(builder, reduce.getResult(0).getType(), tile));
    reduce.erase();
  });
}

static bool isSink(Operation *op, const Capacity &capacity) {
  auto isLarge = [&](Value value) { return capacity.isLarge(value); };
  bool takesLarge = llvm::any_of(op->getOperands(), isLarge),
       givesLarge = llvm::any_of(op->getResults(), isLarge);
  if (auto dot = dyn_cast<DotOp>(op))
    return !givesLarge && (takesLarge || capacity.isLong(dot));
  if (isa<SliceOp, GatherOp, HistogramOp>(op))
    return takesLarge && !givesLarge;
  if (isa<ReduceOp>(op))
    return takesLarge && Combiner(op).isElementwise();
  return takesLarge && isa<StoreOp, AtomicOp, AssertOp, AssumeOp>(op);
}

namespace {

class Grouping {
public:
  Grouping(func::FuncOp kernel, const Capacity &capacity) : capacity(capacity), aliasing(kernel) {
    kernel.walk([&](LoadOp load) { loads.push_back(load); });
  }

  SmallVector<Operation *, 2> growFrom(Operation *first);

private:
  /// How many sinks share a loop, and how many ops ahead they are looked for.
  static constexpr unsigned kMaxMembers = 4, kMaxDistance = 256;

  bool suits(Operation *op, ArrayRef<Operation *> group);
  bool isWriteOnly(Operation *store);
  bool moveOperandsUp(Operation *op, ArrayRef<Operation *> group);

  const Capacity &capacity;
  Aliasing aliasing;
  SmallVector<LoadOp> loads;
};

} // namespace

bool Grouping::isWriteOnly(Operation *store) {
  return llvm::none_of(
      loads, [&](LoadOp load) { return aliasing.mayAlias(load.getPtr(), store->getOperand(0)); });
}

bool Grouping::suits(Operation *op, ArrayRef<Operation *> group) {
  if (op->getName() != group[0]->getName() || !isSink(op, capacity) ||
      shapeOf(op->getOperand(0)) != shapeOf(group[0]->getOperand(0)))
    return false;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getAxis() == cast<ReduceOp>(group[0]).getAxis();
  return isa<StoreOp>(op) && isWriteOnly(op) && llvm::all_of(group, [&](Operation *member) {
           return isWriteOnly(member) &&
                  !aliasing.mayAlias(member->getOperand(0), op->getOperand(0));
         });
}

/// Moves what an op needs to before the group, unless it needs the group or another sink.
bool Grouping::moveOperandsUp(Operation *op, ArrayRef<Operation *> group) {
  llvm::SetVector<Operation *> needed;
  needed.insert(op);
  for (size_t next = 0; next < needed.size(); ++next) {
    needed[next]->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        if (Operation *source = operand.getDefiningOp();
            source && source->getBlock() == op->getBlock() && !source->isBeforeInBlock(group[0]))
          needed.insert(source);
    });
  }
  SmallVector<Operation *> moved(llvm::drop_begin(needed));
  if (llvm::any_of(moved, [&](Operation *source) { return isSink(source, capacity); }))
    return false;
  llvm::sort(moved, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *source : moved)
    source->moveBefore(group[0]);
  return true;
}

SmallVector<Operation *, 2> Grouping::growFrom(Operation *first) {
  SmallVector<Operation *, 2> group = {first};
  Operation *next = first->getNextNode();
  for (unsigned distance = 0; next && distance < kMaxDistance && group.size() < kMaxMembers;
       ++distance) {
    Operation *op = std::exchange(next, next->getNextNode());
    if (suits(op, group) && moveOperandsUp(op, group)) {
      op->moveAfter(group.back());
      group.push_back(op);
    } else if (auto load = dyn_cast<LoadOp>(op);
               load ? load.getIsVolatile() : !isMemoryEffectFree(op)) {
      break;
    }
  }
  return group;
}

SmallVector<SmallVector<Operation *, 2>> gatherSinks(func::FuncOp kernel,
                                                     const Capacity &capacity) {
  SmallVector<Operation *> sinks;
  kernel.walk([&](Operation *op) {
    if (isSink(op, capacity))
      sinks.push_back(op);
  });
  Grouping grouping(kernel, capacity);
  DenseSet<Operation *> taken;
  SmallVector<SmallVector<Operation *, 2>> groups;
  for (Operation *sink : sinks) {
    if (taken.contains(sink))
      continue;
    groups.push_back(grouping.growFrom(sink));
    taken.insert_range(groups.back());
  }
  return groups;
}

} // namespace despina::tiling
