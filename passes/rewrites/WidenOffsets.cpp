// The widen-offsets pass: the indices of large arrays become 64-bit.
//
// Values change type in place. Whatever needs only the low 32 bits of one gets those, which are
// what they would have been all along.

#include "analysis/Indices.h"
#include "ir/Dialect.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using Kind = Indices::Kind;

static bool isNarrow(Value value) { return getElementTypeOrSelf(value).isInteger(32); }

static Type wideTypeOf(Value value) {
  return withElement(value.getType(), IntegerType::get(value.getContext(), 64));
}

/// Whether an op that makes no 32-bit integer of its own depends on the high bits of one.
static bool observesHighBits(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return compare.getPredicate() < arith::CmpIPredicate::ult;
  return isa<AddPtrOp, arith::ExtSIOp, arith::SIToFPOp>(op);
}

/// Whether even the low bits of its result do.
static bool needsHighBits(Operation *op) {
  using namespace arith;
  return observesHighBits(op) || isa<DivSIOp, RemSIOp, FloorDivSIOp, CeilDivSIOp, MinSIOp, MaxSIOp,
                                     math::AbsIOp, ReduceOp, ScanOp, scf::ForOp>(op);
}

/// Faults unless a widened operand is the same exact or wrapped.
static void checkItFits(OpOperand &use) {
  ImplicitLocOpBuilder b(use.get().getLoc(), use.getOwner());
  auto constant = [&](int64_t value) {
    return createScalarOrSplatConstant(b, b.getLoc(), use.get().getType(), value);
  };
  Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::ule,
                                     arith::SubIOp::create(b, use.get(), constant(INT32_MIN)),
                                     constant(UINT32_MAX));
  AssertOp::create(b, fits,
                   "this int32 overflows, and may be an index of a large array or a hash; compute "
                   "it in tl.int64 to be exact, or in tl.uint32 to wrap",
                   /*always=*/true);
}

namespace despina {

LogicalResult runWidenOffsets(ModuleOp module) {
  Indices indices(kernelOf(module));
  llvm::SetVector<Value> widened;
  llvm::SetVector<OpOperand *> wideUses;
  for (Value value : indices.integers()) {
    Kind kind = indices.kindOf(value);
    std::optional<Family> family = Family::of(value);
    if (isNarrow(value) && family && !family->sources.empty() &&
        (kind == Kind::Index || kind == Kind::Doubtful)) {
      widened.insert_range(family->values);
      wideUses.insert_range(family->sources);
    }
  }
  SmallVector<OpOperand *> doubted;
  for (Value value : widened)
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      if (observesHighBits(user))
        for (OpOperand &operand : user->getOpOperands())
          wideUses.insert(&operand);
      auto loop = dyn_cast<scf::ForOp>(user);
      if (indices.kindOf(value) == Kind::Doubtful && needsHighBits(user) &&
          wideUses.contains(&use) && !isa<ReduceOp, ScanOp>(user->getParentOp()) &&
          (!loop || use.getOperandNumber() < loop.getNumControlOperands()))
        doubted.push_back(&use);
    }

  for (Value value : widened) {
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    Type narrow = value.getType();
    value.setType(wideTypeOf(value));
    auto low = arith::TruncIOp::create(builder, value.getLoc(), narrow, value);
    value.replaceUsesWithIf(
        low, [&](OpOperand &use) { return use.getOwner() != low && !wideUses.contains(&use); });
    if (low->use_empty())
      low.erase();
  }
  for (OpOperand *use : doubted)
    checkItFits(*use);
  for (OpOperand *use : wideUses) {
    OpBuilder builder(use->getOwner());
    if (isNarrow(use->get()))
      use->set(builder.createOrFold<arith::ExtSIOp>(use->getOwner()->getLoc(),
                                                    wideTypeOf(use->get()), use->get()));
  }
  module.walk([](arith::ExtSIOp extension) {
    if (extension.getIn().getType() == extension.getType()) {
      extension.replaceAllUsesWith(extension.getIn());
      extension.erase();
    }
  });
  return success();
}

} // namespace despina
