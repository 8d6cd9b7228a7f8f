#include "passes/producer/ProducerSlice.h"

#include "analysis/Recompute.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

LogicalResult ProducerSlice::addValue(Value value) {
  pending.push_back(value);
  return drain();
}

LogicalResult ProducerSlice::addScalarsBehind(ArrayRef<Value> tiles) {
  std::optional<SmallVector<Value>> scalars = scalarsBehind(tiles);
  return success(scalars &&
                 llvm::all_of(*scalars, [&](Value x) { return succeeded(addValue(x)); }));
}

LogicalResult ProducerSlice::addControlOf(Operation *op) {
  return success(succeeded(include(op->getParentOp())) && succeeded(drain()));
}

LogicalResult ProducerSlice::addOp(Operation *op) {
  return success(succeeded(include(op)) && succeeded(drain()));
}

LogicalResult ProducerSlice::drain() {
  while (!pending.empty())
    if (Value value = pending.pop_back_val(); values.insert(value).second && failed(visit(value)))
      return failure();
  return success();
}

LogicalResult ProducerSlice::include(Operation *op) {
  for (; !isa<func::FuncOp>(op) && ops.insert(op).second; op = op->getParentOp()) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      pending.append({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
    else if (op->getNumRegions() && !isa<scf::IfOp>(op))
      return failure();
    else
      llvm::append_range(pending, op->getOperands());
  }
  return success();
}

LogicalResult ProducerSlice::visit(Value value) {
  if (isTile(value) && !hasTiles)
    return failure();
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Operation *owner = argument.getOwner()->getParentOp();
    if (auto loop = dyn_cast<scf::ForOp>(owner); loop && argument != loop.getInductionVar())
      pending.push_back(loop.getTiedLoopResult(argument));
    return include(owner);
  }

  Operation *op = value.getDefiningOp();
  unsigned number = cast<OpResult>(value).getResultNumber();
  auto load = dyn_cast<LoadOp>(op);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    pending.push_back(loop.getInitArgs()[number]);
  if (isa<scf::ForOp, scf::IfOp>(op))
    for (Region &region : op->getRegions())
      pending.push_back(region.front().getTerminator()->getOperand(number));
  else if (load ? !load.getReadOnly() || load.getIsVolatile()
                : isa<InlineAsmOp>(op) ||
                      !(isMemoryEffectFree(op) || isa<RingOp, AcquireOp, CollectOp>(op)))
    return failure();
  return include(op);
}

void ProducerSlice::clone(Block &block, OpBuilder &builder, IRMapping &mapping) const {
  for (Operation &op : block) {
    if (!ops.contains(&op) || (op.getNumResults() && mapping.contains(op.getResult(0))))
      continue;
    if (auto loop = dyn_cast<scf::ForOp>(op))
      cloneLoop(loop, builder, mapping);
    else if (auto branch = dyn_cast<scf::IfOp>(op))
      cloneBranch(branch, builder, mapping);
    else
      builder.clone(op, mapping);
  }
}

/// Of values that stand for an op's results, those whose result is wanted.
static SmallVector<Value> kept(ValueRange all, Operation *op, const DenseSet<Value> &wanted) {
  SmallVector<Value> some;
  for (auto [value, result] : llvm::zip(all, op->getResults()))
    if (wanted.contains(result))
      some.push_back(value);
  return some;
}

static SmallVector<Value> mapped(ValueRange values, const IRMapping &mapping) {
  return llvm::map_to_vector(values, [&](Value value) { return mapping.lookupOrDefault(value); });
}

void ProducerSlice::cloneLoop(scf::ForOp loop, OpBuilder &builder, IRMapping &mapping) const {
  SmallVector<Value> limits = mapped(loop->getOperands().take_front(3), mapping);
  auto copy = scf::ForOp::create(
      builder, loop.getLoc(), limits[0], limits[1], limits[2],
      mapped(kept(loop.getInitArgs(), loop, values), mapping),
      [&](OpBuilder &inner, Location loc, Value variable, ValueRange carried) {
        mapping.map(loop.getInductionVar(), variable);
        mapping.map(kept(loop.getRegionIterArgs(), loop, values), carried);
        clone(*loop.getBody(), inner, mapping);
        scf::YieldOp::create(inner, loc,
                             mapped(kept(loop.getYieldedValues(), loop, values), mapping));
      },
      loop.getUnsignedCmp());
  mapping.map(kept(loop.getResults(), loop, values), copy.getResults());
}

void ProducerSlice::cloneBranch(scf::IfOp branch, OpBuilder &builder, IRMapping &mapping) const {
  SmallVector<Value> results = kept(branch.getResults(), branch, values);
  auto copy = scf::IfOp::create(builder, branch.getLoc(), ValueRange(results).getTypes(),
                                mapping.lookupOrDefault(branch.getCondition()), true,
                                !branch.getElseRegion().empty());
  for (auto [from, to] : llvm::zip(branch->getRegions(), copy->getRegions())) {
    if (from.empty())
      continue;
    OpBuilder inner(to);
    clone(from.front(), inner, mapping);
    scf::YieldOp::create(
        inner, branch.getLoc(),
        mapped(kept(from.front().getTerminator()->getOperands(), branch, values), mapping));
  }
  mapping.map(results, copy.getResults());
}
