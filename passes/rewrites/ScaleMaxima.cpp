// The scale-maxima pass: the maximum of a scaled tile is its maximum, scaled.

#include "analysis/Combiners.h"
#include "analysis/Products.h"
#include "ir/Dialect.h"
#include "ir/Options.h"
#include "ir/Remarks.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// Two float32 factors between 2^-60 and 2^60 have a product that is positive and finite.
constexpr int kLargestExponent = 60;

static bool isModerate(Value factor) {
  APFloat known(0.0);
  return matchPattern(factor, m_ConstantFloat(&known)) && known.isFiniteNonZero() &&
         !known.isNegative() && std::abs(ilogb(known)) < kLargestExponent;
}

/// The argument that a scalar is, or is a moderate constant times.
static BlockArgument argumentIn(Value factor) {
  if (auto product = factor.getDefiningOp<arith::MulFOp>(); product && isModerate(product.getRhs()))
    factor = product.getLhs();
  auto argument = dyn_cast<BlockArgument>(factor);
  return argument && isa<func::FuncOp>(argument.getOwner()->getParentOp()) ? argument : nullptr;
}

/// Positive floats are in the order of their bits, which the host can compare.
static void requireModerate(BlockArgument argument) {
  auto builder = ImplicitLocOpBuilder::atBlockBegin(argument.getLoc(), argument.getOwner());
  Value bits = arith::ExtSIOp::create(
      builder, builder.getI64Type(),
      arith::BitcastOp::create(builder, builder.getI32Type(), argument).getResult());
  auto power = [&](int exponent) {
    return arith::ConstantIntOp::create(builder, std::bit_cast<int32_t>(std::ldexp(1.0F, exponent)),
                                        64);
  };
  RequireOp::create(builder, arith::SubIOp::create(builder, bits, power(-kLargestExponent)));
  RequireOp::create(builder, arith::SubIOp::create(builder, power(kLargestExponent), bits));
}

static void scaleAfter(ReduceOp reduce, bool mayRequire) {
  auto product = reduce->getOperand(0).getDefiningOp<arith::MulFOp>();
  if (!product || !getElementTypeOrSelf(product).isF32() ||
      !reducesBy<arith::MaxNumFOp, arith::MinNumFOp, arith::MaximumFOp, arith::MinimumFOp>(reduce))
    return;
  for (unsigned side : {1, 0}) {
    Value factor = product->getOperand(side), result = reduce.getResult(0), smaller;
    ImplicitLocOpBuilder builder(product.getLoc(), reduce->getNextNode());
    auto splat = factor.getDefiningOp<SplatOp>();
    if (DenseElementsAttr known; isModerate(factor) && matchPattern(factor, m_Constant(&known))) {
      smaller =
          arith::ConstantOp::create(builder, known.resizeSplat(cast<ShapedType>(result.getType())));
    } else if (splat && mayRequire && argumentIn(splat.getSource())) {
      requireModerate(argumentIn(splat.getSource()));
      smaller = SplatOp::create(builder, result.getType(), splat.getSource());
    } else {
      continue;
    }
    reduce->setOperand(0, product->getOperand(1 - side));
    auto scaled = arith::MulFOp::create(builder, result, smaller);
    result.replaceAllUsesExcept(scaled, scaled);
    despina::remark(reduce) << "the positive factor is applied after the reduction";
    return;
  }
}

namespace despina {

LogicalResult runScaleMaxima(ModuleOp module) {
  // A requirement risks a second compilation, which only work among products repays.
  bool speculates = KernelOptions::of(module).speculate;
  module.walk([&](ReduceOp reduce) { scaleAfter(reduce, speculates && isAmongProducts(reduce)); });
  return success();
}

} // namespace despina
