// The skip-masks pass. See Passes.td.

#include "analysis/Products.h"
#include "ir/Layout.h"
#include "ir/Remarks.h"
#include "passes/rewrites/WholeMask.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// With fewer elements in a thread, the test would cost as much as the mask.
constexpr unsigned kLeastElements = 16;

void skipMask(arith::SelectOp select) {
  if (!isTile(select.getCondition()) || !isa<FloatType>(getElementTypeOrSelf(select)) ||
      !isa<scf::ForOp>(select->getParentOp()) || !multiplies(select->getParentOp()) ||
      layoutOf(select).numLiveRegisters() < kLeastElements)
    return;
  AffineAnalysis affine;
  WholeMask test;
  if (failed(test.read(select.getCondition(), affine)))
    return;

  // A choice between constants would fill registers with them, so its user goes with it.
  Operation *last = select;
  if (matchPattern(select.getTrueValue(), m_Constant())) {
    last = select->hasOneUse() ? *select->user_begin() : nullptr;
    if (!last || !isElementwise(last) || !isPure(last) || last->getBlock() != select->getBlock())
      return;
  }
  ImplicitLocOpBuilder b(select.getLoc(), last);
  auto branch =
      scf::IfOp::create(b, last->getResultTypes(), test.create(b), /*withElseRegion=*/true);
  for (bool isWhole : {true, false}) {
    b.setInsertionPointToStart(isWhole ? branch.thenBlock() : branch.elseBlock());
    IRMapping mapping;
    if (isWhole)
      mapping.map(select.getResult(), select.getTrueValue());
    else
      b.clone(*select, mapping);
    if (last != select)
      b.clone(*last, mapping);
    scf::YieldOp::create(
        b, llvm::map_to_vector(last->getResults(), [&](Value x) { return mapping.lookup(x); }));
  }
  despina::remark(select) << "its mask is not worked out on trips where it is true everywhere";
  last->replaceAllUsesWith(branch);
  if (last != select)
    last->erase();
  select.erase();
}

} // namespace

namespace despina {

LogicalResult runSkipMasks(ModuleOp module) {
  SmallVector<arith::SelectOp> selects;
  module.walk([&](arith::SelectOp select) { selects.push_back(select); });
  // Users go first, since one may be taken along with the choice that it uses.
  llvm::for_each(llvm::reverse(selects), skipMask);
  return success();
}

} // namespace despina
