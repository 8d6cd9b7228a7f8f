// The allocate-shared pass. See Passes.td.

#include "passes/Remarks.h"
#include "passes/shared/Moves.h"
#include "passes/shared/SharedPlacement.h"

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
      op->removeAttr(attr::kFused);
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
  Builder builder(module);
  // The need is recorded even if it cannot be met, so that the caller can try another way.
  module->setAttr(attr::kSharedBytes, builder.getI32IntegerAttr(int32_t(placement.bytes)));
  if (Target target = KernelOptions::of(module).target; placement.bytes > target.maxSharedBytes())
    return refuse(placement, target);

  for (const SharedPlacement::Entry &entry : placement.entries)
    entry.owner->setAttr(attr::kSharedOffset, builder.getI32IntegerAttr(int32_t(entry.offset)));
  return success();
}

} // namespace despina
