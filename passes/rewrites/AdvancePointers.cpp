// The advance-pointers pass: `p += step` in a loop becomes `p0 + trip * step`.

#include "analysis/LaunchBounds.h"
#include "analysis/Loops.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// One amount by which a carried value moves in each trip: a scalar, if it is uniform.
struct Step {
  Value amount;
  bool isSubtracted = false;
};

/// Rewrites one carried value of a loop.
class Advance {
public:
  Advance(scf::ForOp loop, unsigned index)
      : launch(loop->getParentOfType<func::FuncOp>()), loop(loop), index(index),
        builder(loop.getLoc(), loop), start(loop.getInitArgs()[index]) {
    Type element = getElementTypeOrSelf(start);
    // A pointer sums its steps in 64 bits, whatever their own width.
    type = isa<PointerType>(element) ? builder.getI64Type() : element;
  }

  /// Gives the loop, which is a new one if it now carries an offset.
  scf::ForOp run();

private:
  bool findSteps(Value value);
  Value resize(Value value, bool isSigned = true);
  Value sumOfSteps();
  Value moved(Value offset);
  Value tripsBefore(Value position);
  Value movePerUnit(Value perTrip);
  void useClosedForm(Value perTrip, Value perUnit);
  void carryOffset();

  LaunchBounds launch;
  scf::ForOp loop;
  unsigned index;
  ImplicitLocOpBuilder builder;
  Value start;
  Type type; ///< Of the offset from `start`.
  SmallVector<Step> steps;
  bool wraps = false;
  int budget = 256;
};

} // namespace

/// Whether `value` is the carried value plus some steps.
bool Advance::findSteps(Value value) {
  if (value == loop.getRegionIterArg(index))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || --budget < 0 || op->getBlock() != loop.getBody())
    return false;
  if (auto hint = dyn_cast<HintOp>(op))
    return findSteps(hint.getSource());
  if (!isa<AddPtrOp, arith::AddIOp, arith::SubIOp>(op))
    return false;
  for (unsigned side = 0; side < (isa<arith::AddIOp>(op) ? 2 : 1); ++side) {
    if (!findSteps(op->getOperand(side)))
      continue;
    Value amount = op->getOperand(1 - side);
    SplatElementsAttr constant;
    if (auto splat = amount.getDefiningOp<SplatOp>())
      amount = splat.getSource();
    else if (matchPattern(amount, m_Constant(&constant)))
      amount = arith::ConstantOp::create(builder, constant.getSplatValue<TypedAttr>());
    steps.push_back({amount, isa<arith::SubIOp>(op)});
    wraps |= attr::kWraps.isOn(op);
    return true;
  }
  return false;
}

Value Advance::resize(Value value, bool isSigned) {
  unsigned from = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  Type result = withElement(value.getType(), type);
  if (from == type.getIntOrFloatBitWidth())
    return value;
  if (from > type.getIntOrFloatBitWidth())
    return builder.createOrFold<arith::TruncIOp>(result, value);
  return isSigned ? builder.createOrFold<arith::ExtSIOp>(result, value)
                  : builder.createOrFold<arith::ExtUIOp>(result, value);
}

/// Makes a scalar into a tile if the other value is one.
static Value spreadLike(ImplicitLocOpBuilder &builder, Value value, Value other) {
  if (isTile(value) || !isTile(other))
    return value;
  return builder.createOrFold<SplatOp>(withElement(other.getType(), value.getType()), value);
}

Value Advance::sumOfSteps() {
  Value sum = arith::ConstantIntOp::create(builder, type, 0);
  for (const Step &step : steps) {
    Value amount = spreadLike(builder, resize(step.amount), sum);
    sum = spreadLike(builder, sum, amount);
    sum = step.isSubtracted ? builder.createOrFold<arith::SubIOp>(sum, amount)
                            : builder.createOrFold<arith::AddIOp>(sum, amount);
  }
  return sum;
}

Value Advance::moved(Value offset) {
  offset = spreadLike(builder, offset, start);
  if (isa<PointerType>(getElementTypeOrSelf(start)))
    return AddPtrOp::create(builder, start, offset);
  auto sum = arith::AddIOp::create(builder, start, offset);
  if (wraps)
    attr::kWraps.set(sum);
  return sum;
}

/// The number of whole steps from the lower bound to a position that is not below it.
Value Advance::tripsBefore(Value position) {
  Value distance = builder.createOrFold<arith::SubIOp>(position, loop.getLowerBound());
  return builder.createOrFold<arith::DivUIOp>(distance, loop.getStep());
}

/// `perUnit`, if given, is the move for each unit by which the induction variable grows. It makes
/// the value affine in the very variable that the loop's masks are written in.
void Advance::useClosedForm(Value perTrip, Value perUnit) {
  auto times = [&](Value count, Value amount) {
    return moved(builder.createOrFold<arith::MulIOp>(spreadLike(builder, count, amount), amount));
  };
  if (!loop.getResult(index).use_empty()) {
    builder.setInsertionPointAfter(loop);
    loop.getResult(index).replaceAllUsesWith(
        times(resize(tripCountOf(builder, loop), false), perTrip));
  }
  builder.setInsertionPointToStart(loop.getBody());
  Value position = loop.getInductionVar();
  Value current = perUnit ? times(builder.createOrFold<arith::SubIOp>(resize(position),
                                                                      resize(loop.getLowerBound())),
                                  perUnit)
                          : times(resize(tripsBefore(position), false), perTrip);
  loop.getRegionIterArg(index).replaceAllUsesWith(current);
}

void Advance::carryOffset() {
  Value zero = arith::ConstantIntOp::create(builder, type, 0);
  IRRewriter rewriter(builder.getContext());
  auto advance = [&](OpBuilder &at, Location, ArrayRef<BlockArgument> offset) {
    builder.restoreInsertionPoint(at.saveInsertionPoint());
    return SmallVector<Value>{arith::AddIOp::create(builder, offset[0], sumOfSteps())};
  };
  loop = cast<scf::ForOp>(**loop.replaceWithAdditionalYields(rewriter, zero, false, advance));
  builder.setInsertionPointAfter(loop);
  loop.getResult(index).replaceAllUsesWith(moved(loop.getResults().back()));
  builder.setInsertionPointToStart(loop.getBody());
  loop.getRegionIterArg(index).replaceAllUsesWith(moved(loop.getRegionIterArgs().back()));
}

/// The move for each unit by which the induction variable grows, if that is a whole number.
Value Advance::movePerUnit(Value perTrip) {
  if (matchPattern(loop.getStep(), m_One()))
    return perTrip;
  AffineAnalysis affine;
  auto [quotient, rest] = affine.polynomialOf(perTrip).divide(affine.polynomialOf(loop.getStep()));
  if (!rest.isZero())
    return nullptr;
  // Polynomials are right modulo 2^32. For more, nothing below an extension may have wrapped.
  if (!type.isInteger(32)) {
    Narrow narrow = affine.narrowOf(perTrip);
    narrow.append(affine.narrowOf(loop.getStep()));
    std::optional<LaunchBounds::Conditions> exact = launch.fit(narrow, affine);
    if (!exact || !launch.require(exact->getArrayRef()))
      return nullptr;
  }
  return quotient.materialize(builder, builder.getLoc(), type);
}

scf::ForOp Advance::run() {
  if (!(type.isInteger(32) || type.isInteger(64)) || !findSteps(loop.getYieldedValues()[index]) ||
      steps.empty())
    return loop;
  bool isUniform = llvm::none_of(steps, [](const Step &step) { return isTile(step.amount); });
  bool isSteady =
      llvm::all_of(steps, [&](const Step &step) { return moveOutOf(loop, step.amount); });

  Value perTrip = isSteady ? sumOfSteps() : Value(), perUnit;
  if (isSteady && isUniform)
    perUnit = movePerUnit(perTrip);

  if (perUnit || (isSteady && (!isUniform || matchPattern(loop.getStep(), m_Constant()))))
    useClosedForm(perTrip, perUnit);
  else if (isUniform && isTile(start))
    carryOffset();
  else
    return loop;
  loop.getBody()->getTerminator()->setOperand(index, loop.getRegionIterArg(index));
  return loop;
}

namespace despina {

LogicalResult runAdvancePointers(ModuleOp module) {
  // Inner loops come first: what they add to a pointer is then one more step of the outer loop.
  module.walk([](scf::ForOp loop) {
    unsigned count = loop.getUnsignedCmp() ? 0 : loop.getNumResults();
    for (unsigned index = 0; index < count; ++index)
      loop = Advance(loop, index).run();
  });
  return success();
}

} // namespace despina
