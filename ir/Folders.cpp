// Simplifications that need no new op.

#include "ir/Dialect.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina::tile;

/// Moving the elements of a uniform constant leaves a uniform constant.
static OpFoldResult foldUniform(Attribute source, RankedTensorType result) {
  auto constant = dyn_cast_or_null<SplatElementsAttr>(source);
  return constant ? constant.resizeSplat(result) : OpFoldResult();
}

/// Folds an op of which two in a row do the work of one.
template <typename Op>
static OpFoldResult foldComposable(Op op, Attribute source) {
  if (op.getSource().getType() == op.getType())
    return op.getSource();
  if (auto inner = op.getSource().template getDefiningOp<Op>()) {
    if (inner.getSource().getType() == op.getType())
      return inner.getSource();
    op.getSourceMutable().assign(inner.getSource());
    return op.getResult();
  }
  return foldUniform(source, op.getType());
}

OpFoldResult SplatOp::fold(FoldAdaptor adaptor) {
  if (!isa_and_nonnull<IntegerAttr, FloatAttr>(adaptor.getSource()))
    return {};
  return SplatElementsAttr::get(getType(), adaptor.getSource());
}

OpFoldResult ExtractOp::fold(FoldAdaptor adaptor) {
  if (auto splat = getSource().getDefiningOp<SplatOp>())
    return splat.getSource();
  auto constant = dyn_cast_or_null<SplatElementsAttr>(adaptor.getSource());
  return constant ? constant.getSplatValue<Attribute>() : OpFoldResult();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  return foldComposable(*this, adaptor.getSource());
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  return foldComposable(*this, adaptor.getSource());
}

OpFoldResult ConvertOp::fold(FoldAdaptor adaptor) {
  return foldComposable(*this, adaptor.getSource());
}

OpFoldResult PermuteOp::fold(FoldAdaptor adaptor) {
  if (llvm::is_sorted(getOrder()) && getSource().getType() == getType())
    return getSource();
  if (auto inner = getSource().getDefiningOp<PermuteOp>()) {
    setOrder(llvm::map_to_vector(getOrder(), [&](int32_t axis) { return inner.getOrder()[axis]; }));
    getSourceMutable().assign(inner.getSource());
    return getResult();
  }
  return foldUniform(adaptor.getSource(), getType());
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  if (getStart() == 0 && getSource().getType() == getType())
    return getSource();
  return foldUniform(adaptor.getSource(), getType());
}

OpFoldResult AddPtrOp::fold(FoldAdaptor) {
  return matchPattern(getOffset(), m_Zero()) ? getPtr() : OpFoldResult();
}
