// Writes the layouts that passes/layouts/Constraints.h arrives at into the IR.

#include "analysis/Recompute.h"
#include "passes/layouts/Constraints.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// A broadcast costs nothing, so sharing one would only tie its users' layouts together.
void unshareBroadcasts(func::FuncOp kernel) {
  kernel.walk([](BroadcastOp broadcast) {
    OpBuilder builder(broadcast);
    while (broadcast.getResult().hasNUsesOrMore(2))
      broadcast->use_begin()->set(builder.clone(*broadcast)->getResult(0));
  });
}

class Rewriter {
public:
  explicit Rewriter(const LayoutConstraints &constraints) : constraints(constraints) {}

  void run(func::FuncOp kernel) {
    SmallVector<Operation *> recomputable;
    SmallVector<std::pair<OpOperand *, Layout>> uses;
    kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (op->getNumResults() && constraints.isRecomputable(op->getResult(0)))
        return recomputable.push_back(op);
      for (OpOperand &use : op->getOpOperands())
        if (isTile(use.get()))
          if (std::optional<Layout> layout = constraints.neededBy(use))
            uses.emplace_back(&use, *layout);
      layOut(op->getResults());
      for (Region &region : op->getRegions())
        layOut(region.getArguments());
    });

    for (auto &[use, layout] : uses)
      use->set(constraints.isRecomputable(use->get()) ? copyIn(use->get(), layout)
                                                      : convert(*use, layout));
    // Users come later than what they use, so going backward meets each op with its copies known.
    for (Operation *op : llvm::reverse(recomputable)) {
      for (Operation *copy : copies.lookup(op))
        for (OpOperand &use : copy->getOpOperands())
          if (isTile(use.get()))
            use.set(copyIn(use.get(), operandLayout(op, use.get(), layoutOf(copy->getResult(0)))));
      op->erase();
    }
  }

private:
  void layOut(ValueRange values) {
    for (Value value : values)
      if (isTile(value))
        value.setType(constraints.madeIn(value).tileOf(getElementTypeOrSelf(value)));
  }

  /// A recomputable tile in some layout. The copy's operands are still the original's.
  Value copyIn(Value tile, const Layout &layout) {
    Operation *op = tile.getDefiningOp();
    unsigned number = cast<OpResult>(tile).getResultNumber();
    RankedTensorType type = layout.tileOf(getElementTypeOrSelf(tile));
    for (Operation *copy : copies[op])
      if (copy->getResult(number).getType() == type)
        return copy->getResult(number);

    return copies[op].emplace_back(cloneInLayout(op, layout))->getResult(number);
  }

  /// A data tile in some layout, converted just before its first such use but outside any loop
  /// that it is not made in.
  Value convert(OpOperand &use, const Layout &layout) {
    Value tile = use.get();
    RankedTensorType type = layout.tileOf(getElementTypeOrSelf(tile));
    if (type == tile.getType())
      return tile;
    Value &converted = conversions[{tile, type}];
    if (!converted) {
      OpBuilder builder(tile.getParentBlock()->findAncestorOpInBlock(*use.getOwner()));
      converted = ConvertOp::create(builder, use.getOwner()->getLoc(), type, tile);
    }
    return converted;
  }

  const LayoutConstraints &constraints;
  DenseMap<Operation *, SmallVector<Operation *, 2>> copies;
  DenseMap<std::pair<Value, Type>, Value> conversions;
};

} // namespace

namespace despina {

LogicalResult runChooseLayouts(ModuleOp module) {
  KernelOptions options = KernelOptions::of(module);
  func::FuncOp kernel = kernelOf(module);
  unshareBroadcasts(kernel);
  LayoutConstraints constraints(kernel, options);
  Rewriter(constraints).run(kernel);
  for (auto &[plan, layouts] : constraints.dots())
    plan.realize(layouts);
  return success();
}

} // namespace despina
