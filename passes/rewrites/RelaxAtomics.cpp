// The relax-atomics pass. See Passes.td.

#include "analysis/Aliasing.h"
#include "ir/Dialect.h"

using namespace mlir;
using namespace despina::tile;

namespace despina {

/// Whether the program can learn anything of the order in which programs ran, or leave a trace of
/// it. Updates of one kind leave the same memory in any order.
static bool showsOrder(Operation *op, AtomicKind kind) {
  if (auto atomic = dyn_cast<AtomicOp>(op))
    return !atomic->use_empty() || atomic.getKind() != kind ||
           llvm::is_contained({AtomicKind::Exchange, AtomicKind::Load, AtomicKind::Store}, kind);
  if (auto load = dyn_cast<LoadOp>(op))
    return load.getIsVolatile();
  return isa<CompareExchangeOp, InlineAsmOp>(op) && Access::of(op);
}

LogicalResult runRelaxAtomics(ModuleOp module) {
  SmallVector<Operation *> accesses;
  module.walk([&](Operation *op) {
    if (Access::of(op))
      accesses.push_back(op);
  });
  // A lock that is taken without acquiring works only because its release empties the cache.
  if (llvm::any_of(accesses,
                   [](Operation *op) { return isa<CompareExchangeOp>(op) && !acquires(op); }))
    return success();
  std::optional<bool> isOrderHidden;
  module.walk([&](AtomicOp atomic) {
    if (!isOrderHidden)
      isOrderHidden =
          llvm::none_of(accesses, [&](Operation *op) { return showsOrder(op, atomic.getKind()); });
    bool isLast = atomic == accesses.back() && atomic->use_empty() &&
                  !atomic->getParentOfType<LoopLikeOpInterface>();
    if (atomic.getSemantic() == Semantic::AcqRel && (isLast || *isOrderHidden))
      atomic.setSemantic(Semantic::Release);
  });
  return success();
}

} // namespace despina
