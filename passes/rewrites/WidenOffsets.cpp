// The widen-offsets pass: the arithmetic that forms addresses and their masks becomes 64-bit.
//
// Values change type in place. Whatever else uses one gets its low 32 bits, which are what sums
// and products would have been all along.

#include "ir/Dialect.h"
#include "ir/Options.h"
#include "passes/analysis/Aliasing.h"
#include "passes/analysis/Junction.h"
#include "passes/analysis/Loops.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

static bool hasWidth(Value value, unsigned width) {
  return getElementTypeOrSelf(value).isInteger(width);
}

static bool movesElements(Operation *op) {
  return isa<SplatOp, ExtractOp, BroadcastOp, ReshapeOp, PermuteOp, SliceOp, ConcatOp, HintOp>(op);
}

/// Whether the low bits of the result depend on the high bits of the operands.
static bool needsHighBits(Operation *op) {
  return isa<arith::DivSIOp, arith::RemSIOp, arith::MinSIOp, arith::MaxSIOp>(op);
}

/// An extension that the frontend made to bring an i32 to the type of an i64.
static bool isPromotion(Operation *op) {
  return isa_and_nonnull<arith::ExtSIOp>(op) && !op->hasAttr(attr::kWraps) &&
         hasWidth(op->getOperand(0), 32);
}

namespace {

class Widening {
public:
  void addOffset(OpOperand &use);
  void addMask(Value mask) { reach(mask); }
  void run();

private:
  void reach(Value value) {
    if (value && reached.insert(value).second)
      pending.push_back(value);
  }
  void visitMask(Value mask);
  void visitOffset(Value value);
  void visitUsers(Value value);

  DenseSet<Value> reached;
  SmallVector<Value> pending;
  llvm::SetVector<OpOperand *> wideUses;
  llvm::SetVector<Value> widened;
};

} // namespace

void Widening::addOffset(OpOperand &use) {
  if (Operation *op = use.get().getDefiningOp(); isPromotion(op))
    use.set(op->getOperand(0));
  wideUses.insert(&use);
  reach(use.get());
}

void Widening::visitMask(Value mask) {
  Operation *op = mask.getDefiningOp();
  if (std::optional<Junction> junction = Junction::of(mask)) {
    for (OpOperand *source : junction->sources)
      reach(source->get());
  } else if (auto compare = dyn_cast_or_null<arith::CmpIOp>(op)) {
    bool isSigned = compare.getPredicate() < arith::CmpIPredicate::ult;
    if (isSigned && (hasWidth(compare.getLhs(), 32) || hasWidth(compare.getLhs(), 64)))
      for (OpOperand &use : op->getOpOperands())
        addOffset(use);
  } else if (op && (movesElements(op) ||
                    isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp>(op))) {
    for (Value operand : op->getOperands())
      reach(operand);
  }
}

void Widening::visitOffset(Value value) {
  Operation *op = value.getDefiningOp();
  Junction family{{value}};
  if (scf::ForOp loop = loopCountedBy(value); loop && !loop.getUnsignedCmp()) {
    family.sources = {&loop.getLowerBoundMutable(), &loop.getUpperBoundMutable(),
                      &loop.getStepMutable()};
  } else if (std::optional<Junction> junction = Junction::of(value)) {
    family = *junction;
  } else if (op && !op->hasAttr(attr::kWraps) &&
             (movesElements(op) || needsHighBits(op) ||
              isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::SelectOp>(op))) {
    for (OpOperand &use : op->getOpOperands())
      family.sources.push_back(&use);
  } else {
    return;
  }
  for (OpOperand *source : family.sources) {
    if (hasWidth(source->get(), 1))
      reach(source->get());
    else
      addOffset(*source);
  }
  if (hasWidth(value, 32))
    for (Value member : family.values)
      if (widened.insert(member))
        visitUsers(member);
}

/// Quotients, extremes and comparisons of a 64-bit value see all of it, wherever they lead.
void Widening::visitUsers(Value value) {
  for (Operation *user : value.getUsers()) {
    if (needsHighBits(user) || isa<arith::CmpIOp>(user))
      reach(user->getResult(0));
    else if (movesElements(user) || isPromotion(user))
      visitUsers(user->getResult(0));
  }
}

void Widening::run() {
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    hasWidth(value, 1) ? visitMask(value) : visitOffset(value);
  }

  auto wideTypeOf = [](Value value) {
    return withElement(value.getType(), IntegerType::get(value.getContext(), 64));
  };
  for (Value value : widened) {
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    Type narrow = value.getType();
    value.setType(wideTypeOf(value));
    auto low = arith::TruncIOp::create(builder, value.getLoc(), narrow, value);
    value.replaceUsesWithIf(
        low, [&](OpOperand &use) { return use.getOwner() != low && !wideUses.contains(&use); });
  }
  for (OpOperand *use : wideUses) {
    OpBuilder builder(use->getOwner());
    if (hasWidth(use->get(), 32))
      use->set(builder.createOrFold<arith::ExtSIOp>(use->getOwner()->getLoc(),
                                                    wideTypeOf(use->get()), use->get()));
  }
}

namespace despina {

LogicalResult runWidenOffsets(ModuleOp module) {
  Widening widening;
  module.walk([&](Operation *op) {
    if (auto move = dyn_cast<AddPtrOp>(op))
      widening.addOffset(move.getOffsetMutable());
    else if (auto cast = dyn_cast<PointerCastOp>(op); cast && hasWidth(cast.getSource(), 64))
      widening.addOffset(cast.getSourceMutable());
    else if (std::optional<Access> access = Access::of(op))
      widening.addMask(access->mask);
  });
  widening.run();
  return success();
}

} // namespace despina
