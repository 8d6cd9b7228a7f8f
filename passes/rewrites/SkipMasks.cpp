// The skip-masks pass. See Passes.td.

#include "analysis/Affine.h"
#include "analysis/Products.h"
#include "ir/Layout.h"
#include "ir/Remarks.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using Predicate = arith::CmpIPredicate;

namespace {

/// With fewer elements in a thread, the test would cost as much as the mask.
constexpr unsigned kLeastElements = 16;

/// `small < large`, or `small <= large`, at every element.
struct Inequality {
  AffineForm small, large;
  ArrayRef<int64_t> shape;
  Type type;
  bool isStrict;
};

/// A test on scalars that holds only if a mask is true everywhere.
class Test {
public:
  LogicalResult read(Value mask, AffineAnalysis &affine);
  Value create(ImplicitLocOpBuilder &b) const;

private:
  SmallVector<Inequality, 2> inequalities;
  SmallVector<Value> switches;
};

LogicalResult Test::read(Value mask, AffineAnalysis &affine) {
  Operation *op = mask.getDefiningOp();
  if (!isTile(mask))
    return switches.push_back(mask), success();
  if (Value source = movedBy(op))
    return read(source, affine);
  if (isa_and_nonnull<arith::AndIOp>(op))
    return success(inequalities.size() < 8 && succeeded(read(op->getOperand(0), affine)) &&
                   succeeded(read(op->getOperand(1), affine)));
  auto comparison = dyn_cast_or_null<arith::CmpIOp>(op);
  if (!comparison)
    return failure();
  Predicate predicate = comparison.getPredicate();
  bool isLess = predicate == Predicate::slt || predicate == Predicate::sle;
  std::optional<AffineForm> small = affine.formOf(op->getOperand(!isLess));
  std::optional<AffineForm> large = affine.formOf(op->getOperand(isLess));
  auto isSteady = [](const Polynomial &stride) {
    return stride.asConstant() && std::abs(*stride.asConstant()) <= 1 << 10;
  };
  Type type = getElementTypeOrSelf(comparison.getLhs());
  if ((!isLess && predicate != Predicate::sgt && predicate != Predicate::sge) || !small || !large ||
      type.getIntOrFloatBitWidth() < 32 || !llvm::all_of(small->strides, isSteady) ||
      !llvm::all_of(large->strides, isSteady))
    return failure();
  inequalities.push_back({*small, *large, shapeOf(mask), type,
                          predicate == Predicate::slt || predicate == Predicate::sgt});
  return success();
}

Value Test::create(ImplicitLocOpBuilder &b) const {
  Value all = arith::ConstantIntOp::create(b, true, 1);
  auto also = [&](Value part) { all = b.createOrFold<arith::AndIOp>(part, all); };
  auto plus = [&](Value value, int64_t amount) {
    return b.createOrFold<arith::AddIOp>(value,
                                         arith::ConstantIntOp::create(b, value.getType(), amount));
  };
  // Values this near to zero have not wrapped, and adding a tile's extent to them will not.
  auto moderate = [&](const Polynomial &polynomial, Type type) {
    Value value = polynomial.materialize(b, b.getLoc(), type);
    also(b.createOrFold<arith::CmpIOp>(Predicate::ult, plus(value, 1 << 29),
                                       arith::ConstantIntOp::create(b, type, 1 << 30)));
    return value;
  };
  llvm::for_each(switches, also);
  for (const Inequality &each : inequalities) {
    // How far the difference can rise above that of the first elements.
    int64_t rise = 0;
    for (auto [extent, up, down] : llvm::zip(each.shape, each.small.strides, each.large.strides))
      rise += std::max<int64_t>(*(up - down).asConstant(), 0) * (extent - 1);
    if (each.type.isInteger(64))
      for (const Polynomial &inner :
           llvm::concat<const Polynomial>(each.small.narrow, each.large.narrow))
        moderate(inner, each.type);
    also(b.createOrFold<arith::CmpIOp>(each.isStrict ? Predicate::slt : Predicate::sle,
                                       plus(moderate(each.small.base, each.type), rise),
                                       moderate(each.large.base, each.type)));
  }
  return all;
}

void skipMask(arith::SelectOp select) {
  if (!isTile(select.getCondition()) || !isa<FloatType>(getElementTypeOrSelf(select)) ||
      !isa<scf::ForOp>(select->getParentOp()) || !multiplies(select->getParentOp()) ||
      layoutOf(select).numLiveRegisters() < kLeastElements ||
      llvm::product_of(shapeOf(select)) > 1 << 16)
    return;
  AffineAnalysis affine;
  Test test;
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
