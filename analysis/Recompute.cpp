#include "analysis/Recompute.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

bool despina::reshapesInPlace(Operation *op) {
  auto reshape = dyn_cast<ReshapeOp>(op);
  return reshape &&
         IndexSpace(shapeOf(reshape.getSource())).reshapesInPlace(IndexSpace(shapeOf(reshape)));
}

std::optional<unsigned> despina::axisBefore(ReshapeOp reshape, unsigned axis) {
  ArrayRef<int64_t> from = shapeOf(reshape.getSource()), to = shapeOf(reshape);
  for (unsigned own = 0; own < from.size(); ++own)
    if (from[own] == to[axis] &&
        llvm::product_of(from.drop_front(own)) == llvm::product_of(to.drop_front(axis)))
      return own;
  return std::nullopt;
}

bool despina::followsAnyLayout(Operation *op) {
  return (isElementwise(op) && isMemoryEffectFree(op)) || reshapesInPlace(op) ||
         isa<BroadcastOp, PermuteOp, RangeOp, SplatOp, arith::ConstantOp>(op);
}

Layout despina::operandLayout(Operation *op, Value operand, const Layout &result) {
  IndexSpace space(shapeOf(operand));
  if (auto permute = dyn_cast<PermuteOp>(op)) {
    SmallVector<int32_t> inverse(space.rank());
    for (auto [position, axis] : llvm::enumerate(permute.getOrder()))
      inverse[axis] = position;
    return result.renumber(space, result.space().mapToPermuted(inverse));
  }
  return isa<ReshapeOp>(op) ? Layout(space, result.lanes(), result.warps())
                            : result.project(space.shape());
}

Operation *despina::cloneInLayout(Operation *op, const Layout &layout) {
  Operation *copy = OpBuilder(op).clone(*op);
  for (Value result : copy->getResults())
    result.setType(layout.tileOf(getElementTypeOrSelf(result)));
  if (auto constant = dyn_cast<arith::ConstantOp>(copy))
    constant.setValueAttr(
        cast<DenseElementsAttr>(constant.getValue()).reshape(cast<ShapedType>(constant.getType())));
  return copy;
}

bool despina::isRecomputable(Value value) {
  SetVector<Value> needed;
  needed.insert(value);
  for (unsigned next = 0; next < needed.size(); ++next) {
    if (!needed[next] || !isTile(needed[next]))
      continue;
    Operation *op = needed[next].getDefiningOp();
    if (!op || !followsAnyLayout(op))
      return false;
    needed.insert_range(op->getOperands());
  }
  return true;
}

std::optional<SmallVector<Value>> despina::scalarsBehind(ArrayRef<Value> tiles) {
  SetVector<Value> needed(llvm::from_range, tiles);
  SmallVector<Value> scalars;
  for (unsigned next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    if (!value)
      continue;
    if (!isTile(value)) {
      scalars.push_back(value);
      continue;
    }
    Operation *op = value.getDefiningOp();
    auto load = dyn_cast_or_null<LoadOp>(op);
    if (load ? !load.getReadOnly() || load.getIsVolatile()
             : !op || isa<InlineAsmOp>(op) || !(followsAnyLayout(op) || isa<ConvertOp>(op)))
      return std::nullopt;
    needed.insert_range(op->getOperands());
  }
  return scalars;
}

Value despina::recomputeIn(const Layout &layout, Value tile) {
  return !tile || layoutOf(tile) == layout ? tile : recomputeApart(layout, tile);
}

Value despina::recomputeApart(const Layout &layout, Value tile) {
  DenseMap<std::pair<Value, Type>, Value> copies;
  SmallVector<Operation *> unfinished;
  auto copyOf = [&](Value original, const Layout &wanted) {
    while (auto convert = original.getDefiningOp<ConvertOp>())
      original = convert.getSource();
    Value &copy = copies[{original, wanted.tileOf(getElementTypeOrSelf(original))}];
    if (!copy)
      copy = unfinished.emplace_back(cloneInLayout(original.getDefiningOp(), wanted))
                 ->getResult(cast<OpResult>(original).getResultNumber());
    return copy;
  };
  if (!tile)
    return tile;
  Value result = copyOf(tile, layout);
  while (!unfinished.empty()) {
    Operation *op = unfinished.pop_back_val();
    for (OpOperand &use : op->getOpOperands())
      if (isTile(use.get()))
        use.set(copyOf(use.get(), operandLayout(op, use.get(), layoutOf(op->getResult(0)))));
  }
  return result;
}
