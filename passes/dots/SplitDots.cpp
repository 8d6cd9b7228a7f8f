// Rewrites each dot as products that the target's tensor cores have.

#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Options.h"
#include "passes/Remarks.h"
#include "passes/dots/DotPlan.h"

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

/// Terms that sum to a float32 tile, largest first, each exact in tf32 but for the last.
SmallVector<Value, 3> splitToTF32(ImplicitLocOpBuilder &b, Value x) {
  Value high = RoundToTF32Op::create(b, x);
  return {high, arith::SubFOp::create(b, x, high)};
}

/// The same in bfloat16, where three terms hold all 24 bits. The first is cut toward zero, since
/// rounding the largest floats would give infinity; the others are rounded, so that the products
/// that get left out have no bias.
SmallVector<Value, 3> splitToBF16(ImplicitLocOpBuilder &b, Value x, unsigned count) {
  SmallVector<Value, 3> terms;
  while (terms.size() < count) {
    if (!terms.empty())
      x = arith::SubFOp::create(b, x, extend(b, terms.back(), b.getF32Type()));
    auto term = arith::TruncFOp::create(b, withElement(x.getType(), b.getBF16Type()), x);
    if (terms.empty() && count == 3)
      term.setRoundingmode(arith::RoundingMode::toward_zero);
    terms.push_back(term);
  }
  return terms;
}

void splitFloat32(DotOp dot, const KernelOptions &options) {
  Precision precision = dot.getPrecision();
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  auto split = [&](Value x) {
    return precision == Precision::TF32x3
               ? splitToTF32(b, x)
               : splitToBF16(b, x, precision == Precision::BF16x3 ? 2 : 3);
  };
  SmallVector<Value, 3> lhs = split(dot.getLhs()), rhs = split(dot.getRhs());
  auto product = [&](unsigned i, unsigned j, Value sum) -> Value {
    return DotOp::create(b, lhs[i], rhs[j], sum, Precision::TF32);
  };

  // The corrections, smallest first. Those below float32's last bit are left out.
  Value zero = uniform(b, dot.getType(), 0), small = zero;
  unsigned products = 1;
  for (unsigned order = lhs.size() - 1; order > 0; --order)
    for (unsigned i = 0; i <= order; ++i, ++products)
      small = product(i, order - i, small);

  // An infinite operand leaves inf - inf among its terms. The leading product is then infinite or
  // NaN by itself, so any finite correction will do, and `maxnum` drops a NaN in one instruction.
  auto finite = [&] {
    return arith::MaxNumFOp::create(
        b, small, uniform(b, dot.getType(), std::numeric_limits<float>::lowest()));
  };
  // With registers to spare, the leading product need not wait for the corrections.
  Value sum;
  if (dot.getType().getNumElements() <= 32 * kWarpSize * options.numWarps) {
    Value leading = product(0, 0, zero);
    sum = arith::AddFOp::create(b, leading, finite());
  } else {
    sum = product(0, 0, finite());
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
    if (isa<FloatType>(operand) && elementBytes(operand) == 1 && options.target.capability != 89 &&
        !suitsWarpgroups(dot, options)) {
      ImplicitLocOpBuilder b(dot.getLoc(), dot);
      dot.getLhsMutable().assign(extend(b, dot.getLhs(), b.getF16Type()));
      dot.getRhsMutable().assign(extend(b, dot.getRhs(), b.getF16Type()));
    }

    if (!operand.isF32() || !dot.getType().getElementType().isF32())
      return;
    if (dot.getPrecision() == Precision::Accurate && options.tf32ByDefault)
      dot.setPrecision(Precision::TF32);
    if (dot.getPrecision() != Precision::TF32 && dot.getPrecision() != Precision::IEEE)
      splitFloat32(dot, options);
  });
  return success();
}

} // namespace despina
