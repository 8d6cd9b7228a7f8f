// The analyze-accesses pass: writes on each access what the address analysis knows of it.

#include "analysis/Aliasing.h"
#include "analysis/Regularity.h"
#include "ir/Dialect.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// How far apart neighbours are along an axis on which they are not consecutive, as a guess that
/// only has to rank the axes.
static uint64_t guessStride(const std::optional<AffineForm> &form, const Regularity &facts,
                            unsigned axis) {
  constexpr uint64_t kUnknown = 1 << 20;
  if (!form)
    return facts.axes[axis].ramps ? 2 : kUnknown << facts.axes[axis].same / 2;
  const Polynomial &stride = form->strides[axis];
  if (stride.isZero())
    return UINT64_MAX;
  // A stride from the caller may well be small, but one with more factors is likely larger.
  return stride.asConstant() ? stride.content()
                             : 64 * stride.content() * stride.terms()[0].symbols.size();
}

template <typename Op>
static void describe(Op op, RegularityAnalysis &analysis, AffineAnalysis &affine) {
  ArrayRef<int64_t> shape = shapeOf(op.getPtr());
  if (shape.empty())
    return;
  Regularity facts = analysis.of(op.getPtr());
  std::optional<AffineForm> form = affine.formOf(op.getPtr());
  unsigned unit = llvm::Log2_32(elementBytes(pointeeTypeOf(op.getPtr().getType())));
  auto size = [&](unsigned axis, unsigned level) {
    return 1u << std::min(level, llvm::Log2_64_Ceil(shape[axis]));
  };
  auto spanOf = [&](unsigned axis) { return size(axis, facts.axes[axis].span); };

  unsigned best = shape.size() - 1;
  auto rank = [&](unsigned axis) {
    return std::tuple(shape[axis] > 1, spanOf(axis), ~guessStride(form, facts, axis));
  };
  for (unsigned axis = best; axis-- > 0;)
    if (rank(axis) > rank(best))
      best = axis;

  // A group that an odd extent cuts short is partly masked, as far as an access is concerned.
  unsigned maskLevel = llvm::countr_zero<uint64_t>(shape[best]);
  if (op.getMask())
    maskLevel = std::min<unsigned>(maskLevel, analysis.of(op.getMask()).axes[best].same);
  op.setAxis(best);
  op.setSpan(spanOf(best));
  op.setRun(size(best, facts.axes[best].alignedSpan(unit)));
  op.setMaskRun(size(best, maskLevel));
}

namespace despina {

LogicalResult runAnalyzeAccesses(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  RegularityAnalysis analysis(kernel);
  AffineAnalysis affine(/*seeThroughRemainders=*/true);
  Aliasing aliasing(kernel);
  // Until a program has heard from another, nothing tells it that an array has changed.
  bool hasHeard = false;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!hasHeard && (isa<LoopLikeOpInterface>(op) || !op->getNumRegions()))
      hasHeard |= aliasing.synchronizes(op);
    TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp, AtomicOp, CopyAsyncOp>(
        [&](auto access) { describe(access, analysis, affine); });
    if (auto load = dyn_cast<LoadOp>(op))
      load.setReadOnly(!load.getIsVolatile() && !aliasing.isWritten(load.getPtr()) && !hasHeard);
  });
  return success();
}

} // namespace despina
