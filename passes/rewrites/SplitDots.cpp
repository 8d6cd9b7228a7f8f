// Rewrites each dot as products that the target's tensor cores have.

#include "analysis/Products.h"
#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Options.h"
#include "ir/Remarks.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

Value uniform(ImplicitLocOpBuilder &b, Type type, double value) {
  auto tile = cast<RankedTensorType>(type);
  return arith::ConstantOp::create(
      b, SplatElementsAttr::get(tile, b.getFloatAttr(tile.getElementType(), value)));
}

Value extend(ImplicitLocOpBuilder &b, Value value, Type element) {
  return arith::ExtFOp::create(b, withElement(value.getType(), element), value);
}

/// A float32 tile as terms that tensor cores take, largest first. Term k is scaled by `step`^k, or
/// the last bits of a small float would be below the narrow type's smallest subnormal. The step is
/// the largest by which the corrections still sum to less than the products themselves.
struct Split {
  SmallVector<Value, 3> terms;
  double step;
};

/// `(x - term) * step`, which is exact.
Value restOf(ImplicitLocOpBuilder &b, Value x, Value term, double step) {
  return arith::MulFOp::create(b, arith::SubFOp::create(b, x, term), uniform(b, x.getType(), step));
}

Split splitToTF32(ImplicitLocOpBuilder &b, Value x) {
  constexpr double kStep = 512;
  Value high = RoundToTF32Op::create(b, x);
  return {{high, restOf(b, x, high, kStep)}, kStep};
}

/// Three terms hold all 24 bits. The first is cut toward zero, since rounding the largest floats
/// would give infinity; the others are rounded, so that the products that get left out have no
/// bias.
Split splitToBF16(ImplicitLocOpBuilder &b, Value x, unsigned count) {
  Split split{{}, 64};
  while (split.terms.size() < count) {
    if (!split.terms.empty())
      x = restOf(b, x, extend(b, split.terms.back(), b.getF32Type()), split.step);
    auto term = arith::TruncFOp::create(b, withElement(x.getType(), b.getBF16Type()), x);
    if (split.terms.empty() && count == 3)
      term.setRoundingmode(arith::RoundingMode::toward_zero);
    split.terms.push_back(term);
  }
  return split;
}

void splitFloat32(DotOp dot, const KernelOptions &options) {
  Precision precision = dot.getPrecision();
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  auto split = [&](Value x) {
    return precision == Precision::TF32x3
               ? splitToTF32(b, x)
               : splitToBF16(b, x, precision == Precision::BF16x3 ? 2 : 3);
  };
  Split lhs = split(dot.getLhs()), rhs = split(dot.getRhs());
  unsigned products = 0;
  auto addOrder = [&](unsigned order, Value sum) {
    for (unsigned i = 0; i <= order; ++i, ++products)
      sum = DotOp::create(b, lhs.terms[i], rhs.terms[order - i], sum, Precision::TF32);
    return sum;
  };

  // The corrections, smallest first. Those below float32's last bit are left out. With registers
  // to spare, no order waits for another.
  bool isSmall = dot.getType().getNumElements() <= 32 * kWarpSize * options.numWarps;
  Value zero = uniform(b, dot.getType(), 0), unscale = uniform(b, dot.getType(), 1 / lhs.step);
  Value sum = addOrder(lhs.terms.size() - 1, zero);
  for (unsigned order = lhs.terms.size() - 1; order--;) {
    Value apart = isSmall ? addOrder(order, zero) : nullptr;
    // An infinite operand leaves inf - inf among its terms. The leading product is then infinite or
    // NaN by itself, so any finite correction will do, and `maxnum` drops a NaN in one instruction.
    if (order == 0)
      sum = arith::MaxNumFOp::create(
          b, sum, uniform(b, dot.getType(), std::numeric_limits<float>::lowest()));
    sum = apart ? math::FmaOp::create(b, sum, unscale, apart)
                : addOrder(order, arith::MulFOp::create(b, sum, unscale));
  }

  // Tensor cores truncate as they accumulate, so a running total is added outside them.
  if (!matchPattern(dot.getAcc(), m_AnyZeroFloat()))
    sum = arith::AddFOp::create(b, dot.getAcc(), sum);
  despina::remark(dot) << "float32 dot as " << products << " products in "
                       << (precision == Precision::TF32x3 ? "tf32" : "bfloat16");
  dot.replaceAllUsesWith(sum);
  dot.erase();
}

void accumulateInFloat32(DotOp dot) {
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  Type narrow = dot.getType();
  dot.getAccMutable().assign(extend(b, dot.getAcc(), b.getF32Type()));
  dot.getResult().setType(dot.getAcc().getType());
  b.setInsertionPointAfter(dot);
  auto result = arith::TruncFOp::create(b, narrow, dot);
  dot.getResult().replaceAllUsesExcept(result, result);
}

} // namespace

namespace despina {

LogicalResult runSplitDots(ModuleOp module) {
  KernelOptions options = KernelOptions::of(module);
  module.walk([&](DotOp dot) {
    Type operand = getElementTypeOrSelf(dot.getLhs());
    if (isa<FloatType>(operand) && elementBytes(dot.getType()) < 4)
      accumulateInFloat32(dot);

    // Every fp8 value is a float16. Hopper has fp8 only in `wgmma`.
    if (isa<FloatType>(operand) && elementBytes(operand) == 1 &&
        !options.target.has(Feature::Fp8WarpProducts) && !suitsWarpgroups(dot, options)) {
      ImplicitLocOpBuilder b(dot.getLoc(), dot);
      dot.getLhsMutable().assign(extend(b, dot.getLhs(), b.getF16Type()));
      dot.getRhsMutable().assign(extend(b, dot.getRhs(), b.getF16Type()));
    }

    if (!operand.isF32() || !dot.getType().getElementType().isF32())
      return;
    if (dot.getPrecision() != Precision::TF32 && dot.getPrecision() != Precision::IEEE)
      splitFloat32(dot, options);
  });
  return success();
}

} // namespace despina
