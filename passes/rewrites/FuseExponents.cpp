// The fuse-exponents pass. See Passes.td.

#include "analysis/Combiners.h"
#include "analysis/Products.h"
#include "ir/Remarks.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

constexpr double kLargestMaximum = 64;

/// Whether an element's last few bits are lost in this use.
static bool blurs(Operation *user) {
  return reducesBy<arith::AddFOp>(user) || isa<arith::TruncFOp>(user) ||
         (isa<arith::MulFOp>(user) && user->hasOneUse() &&
          isa<arith::TruncFOp>(*user->user_begin()));
}

/// A factor that is the same everywhere, as a tile of another type.
static Value uniform(ImplicitLocOpBuilder &b, Value factor, Type type) {
  if (auto splat = factor.getDefiningOp<SplatOp>())
    return SplatOp::create(b, type, splat.getSource());
  if (SplatElementsAttr known; matchPattern(factor, m_Constant(&known)))
    return arith::ConstantOp::create(b, known.resizeSplat(cast<ShapedType>(type)));
  return nullptr;
}

static void fuse(arith::SubFOp difference) {
  auto product = difference.getLhs().getDefiningOp<arith::MulFOp>();
  auto maxima = difference.getRhs().getDefiningOp<BroadcastOp>();
  if (!product || !maxima || !product->hasOneUse() || !difference->hasOneUse() ||
      product->getBlock() != difference->getBlock() || !getElementTypeOrSelf(product).isF32())
    return;
  Operation *power = *difference->user_begin();
  if (!isa<math::Exp2Op, math::ExpOp>(power) || !llvm::all_of(power->getUsers(), blurs) ||
      !isAmongProducts(difference))
    return;

  ImplicitLocOpBuilder b(difference.getLoc(), difference);
  Value rows = maxima.getSource(), source = product.getLhs();
  auto type = cast<ShapedType>(rows.getType());
  Value factor = uniform(b, product.getRhs(), type);
  if (!factor) {
    source = product.getRhs();
    factor = uniform(b, product.getLhs(), type);
  }
  if (!factor)
    return;
  auto constant = [&](double value) -> Value {
    return arith::ConstantOp::create(b, DenseElementsAttr::get(type, float(value)));
  };
  auto spread = [&](Value x) -> Value { return BroadcastOp::create(b, maxima.getType(), x); };
  Value isSmall = arith::CmpFOp::create(b, arith::CmpFPredicate::OLE, math::AbsFOp::create(b, rows),
                                        constant(kLargestMaximum));
  Value early = spread(arith::SelectOp::create(b, isSmall, constant(1), factor));
  Value late = spread(arith::SelectOp::create(b, isSmall, factor, constant(1)));
  Value scaled = RescaleOp::create(b, source, early);
  difference->replaceAllUsesWith(
      math::FmaOp::create(b, scaled, late, spread(arith::NegFOp::create(b, rows))));
  despina::remark(power) << "its factor is applied in one step with the subtraction";
  difference.erase();
  product.erase();
}

/// Whether some rows' values are the maxima of a tile's rows, or running maxima that include them.
static bool boundsRowsOf(Value rows, Value tile, unsigned depth = 0) {
  Operation *op = rows.getDefiningOp();
  if (auto reduce = dyn_cast_or_null<ReduceOp>(op))
    return reduce->getOperand(0) == tile && reducesBy<arith::MaxNumFOp, arith::MaximumFOp>(op);
  return depth < 8 &&
         (movedBy(op) ||
          isa_and_nonnull<arith::MaxNumFOp, arith::MaximumFOp, arith::SelectOp>(op)) &&
         llvm::any_of(op->getOperands(), [&](Value x) { return boundsRowsOf(x, tile, depth + 1); });
}

/// Whether a value is only scaled or masked before it is rounded to a narrower float.
static bool endsNarrow(Operation *op) {
  Operation *user = op->hasOneUse() ? *op->user_begin() : nullptr;
  while (isa_and_nonnull<arith::MulFOp, arith::SelectOp>(user) && user->hasOneUse())
    user = *user->user_begin();
  return isa_and_nonnull<arith::TruncFOp>(user);
}

/// `exp` takes three instructions to keep subnormal results. They do not matter beside a row's
/// maximum, and the square of the root keeps them with one, at the price of a bit.
static void shorten(math::ExpOp power) {
  if (!isTile(power) || !getElementTypeOrSelf(power).isF32() || !isAmongProducts(power))
    return;
  ImplicitLocOpBuilder b(power.getLoc(), power);
  auto raise = [&](float factor) -> Value {
    auto type = cast<ShapedType>(power.getType());
    Value log2e =
        arith::ConstantOp::create(b, DenseElementsAttr::get(type, factor * llvm::numbers::log2ef));
    return math::Exp2Op::create(b, arith::MulFOp::create(b, power.getOperand(), log2e));
  };
  auto difference = power.getOperand().getDefiningOp<arith::SubFOp>();
  if (difference && llvm::all_of(power->getUsers(), blurs) &&
      boundsRowsOf(difference.getRhs(), difference.getLhs())) {
    power.replaceAllUsesWith(raise(1));
  } else if (endsNarrow(power)) {
    Value root = raise(0.5);
    power->replaceAllUsesWith(arith::MulFOp::create(b, root, root));
  } else {
    return;
  }
  power.erase();
}

namespace despina {

LogicalResult runFuseExponents(ModuleOp module) {
  if (KernelOptions::of(module).fuseMultiplyAdd)
    module.walk(fuse);
  module.walk(shorten);
  return success();
}

} // namespace despina
