#include "passes/producer/Unobserved.h"

#include "ir/Dialect.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

bool despina::isUnobservedBeyond(Value matrix, const AffineIndex &bound, AffineAnalysis &affine,
                                 Narrow &narrow) {
  std::optional<unsigned> first = bound.onlyAxis();
  if (!first)
    return false;
  // Each matrix that the load reaches, with the axis along which the bound now lies.
  SetVector<std::pair<Value, unsigned>> reached;
  reached.insert({matrix, *first});

  Narrow needed;
  auto isMaskedBy = [&](Value mask, unsigned axis) {
    AffineMask form = affine.maskOf(mask);
    needed.append(form.narrow);
    return llvm::any_of(form.bounds, [&](const AffineIndex &each) {
      return each.base == bound.base && each.onlyAxis() == axis &&
             each.strides[axis] == bound.strides[*first];
    });
  };
  auto carry = [&](scf::ForOp loop, unsigned position, unsigned axis) {
    reached.insert({loop.getRegionIterArg(position), axis});
    reached.insert({loop.getResult(position), axis});
    return bound.allSymbols([&](Value symbol) { return loop.isDefinedOutsideOfLoop(symbol); });
  };
  auto follow = [&](OpOperand &use, unsigned axis) {
    Operation *op = use.getOwner();
    unsigned number = use.getOperandNumber();
    auto reach = [&](Value result, unsigned along) {
      return reached.insert({result, along}), true;
    };
    if (auto store = dyn_cast<StoreOp>(op))
      return use == store.getValueMutable() && isMaskedBy(store.getMask(), axis);
    if (auto atomic = dyn_cast<AtomicOp>(op))
      return use == atomic.getValueMutable() && isMaskedBy(atomic.getMask(), axis);
    if (isa<DotOp, WarpgroupDotOp>(op))
      return (number == 2 || number == axis) && reach(op->getResult(0), axis);
    if (isa<DotWaitOp>(op))
      return number >= op->getNumResults() || reach(op->getResult(number), axis);
    if (isa<TransposeBufferOp>(op))
      return reach(op->getResult(0), 1 - axis);
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return carry(loop, number - loop.getNumControlOperands(), axis);
    if (auto loop = dyn_cast<scf::ForOp>(op->getParentOp()); loop && isa<scf::YieldOp>(op))
      return carry(loop, number, axis);
    return (op->hasTrait<OpTrait::Elementwise>() || isa<StageOp, FetchOp, ConvertOp>(op)) &&
           llvm::all_of(op->getResults(), [&](Value result) { return reach(result, axis); });
  };

  for (unsigned next = 0; next < reached.size(); ++next) {
    auto [value, axis] = reached[next];
    for (OpOperand &use : value.getUses())
      if (!follow(use, axis))
        return false;
  }
  narrow.append(needed);
  return true;
}
