// The allocate-shared pass. See Passes.td.

#include "analysis/shared/Moves.h"
#include "analysis/shared/SharedPlacement.h"
#include "ir/Remarks.h"

using namespace mlir;
using namespace despina;

static StringRef verbFor(Operation *move) {
  return TypeSwitch<Operation *, StringRef>(move)
      .Case([](tile::ConvertOp) { return "changes layout"; })
      .Case([](tile::ReshapeOp) { return "is reshaped"; })
      .Case([](tile::PermuteOp) { return "is permuted"; })
      .Case([](tile::SliceOp) { return "is sliced"; })
      .Case([](tile::ConcatOp) { return "is joined"; })
      .Default(StringRef("is gathered"));
}

static std::string shapeText(Value tile) {
  return llvm::formatv("{0:$[x]}", llvm::iterator_range(tile::shapeOf(tile)));
}

/// Says what each exchange between threads costs. One that is not free cannot be done piecemeal.
static void settleMoves(ModuleOp module) {
  module.walk([](Operation *op) {
    if (!isMove(op))
      return;
    if (MovePlan plan = MovePlan::of(op); !plan.isFree()) {
      attr::kFused.set(op, false);
      despina::remark(op) << "a " << shapeText(op->getOperand(0)) << " tile " << verbFor(op) << " "
                          << plan.summary;
    }
  });
}

static LogicalResult refuse(const SharedPlacement &placement, Target target) {
  using Entry = SharedPlacement::Entry;
  const Entry &top = *llvm::max_element(
      placement.entries, [](const Entry &a, const Entry &b) { return a.end() < b.end(); });
  InFlightDiagnostic error = emitError(top.owner->getLoc());
  error << "the kernel needs " << placement.bytes << " bytes of shared memory here, but "
        << target.name() << " has " << target.maxSharedBytes() << "; use smaller tiles";
  for (const Entry &entry : placement.entries)
    if (entry.first <= top.last && top.first <= entry.last)
      error.attachNote(entry.owner->getLoc()) << "this takes " << entry.footprint.bytes << " bytes";
  return error;
}

namespace despina {

LogicalResult runAllocateShared(ModuleOp module) {
  settleMoves(module);
  SharedPlacement placement(module);
  // The need is recorded even if it cannot be met, so that `fit` can try another way.
  attr::kSharedBytes.set(module, int32_t(placement.bytes));
  if (Target target = KernelOptions::of(module).target; placement.bytes > target.maxSharedBytes())
    return refuse(placement, target);

  for (const SharedPlacement::Entry &entry : placement.entries)
    attr::kSharedOffset.set(entry.owner, int32_t(entry.offset));
  return success();
}

} // namespace despina
