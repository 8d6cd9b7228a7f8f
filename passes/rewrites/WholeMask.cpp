#include "passes/rewrites/WholeMask.h"

#include "ir/Dialect.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using Predicate = arith::CmpIPredicate;

LogicalResult WholeMask::read(Value mask, AffineAnalysis &affine) {
  Operation *op = mask.getDefiningOp();
  if (!isTile(mask))
    return switches.push_back(mask), success();
  if (Value source = movedBy(op))
    return read(source, affine);
  if (isa_and_nonnull<arith::AndIOp>(op))
    return success(inequalities.size() < 8 && succeeded(read(op->getOperand(0), affine)) &&
                   succeeded(read(op->getOperand(1), affine)));
  auto comparison = dyn_cast_or_null<arith::CmpIOp>(op);
  if (!comparison || llvm::product_of(shapeOf(mask)) > 1 << 16)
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

Value WholeMask::create(ImplicitLocOpBuilder &b) const {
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
