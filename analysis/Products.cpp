#include "analysis/Products.h"

#include "analysis/Resources.h"
#include "ir/DotLayouts.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

bool despina::usesTensorCores(DotOp dot) {
  Type operand = getElementTypeOrSelf(dot.getLhs()), result = getElementTypeOrSelf(dot);
  if (operand.isInteger(8))
    return result.isInteger(32);
  return result.isF32() && isa<FloatType>(operand) && !operand.isF64() &&
         (!operand.isF32() || dot.getPrecision() == Precision::TF32);
}

bool despina::suitsWarpgroups(DotOp dot, const KernelOptions &options) {
  if (!options.target.has(Feature::Warpgroups) || !options.isEnabled("warpgroups") ||
      !usesTensorCores(dot))
    return false;
  DotShape shape = DotShape::of(shapeOf(dot.getLhs()), shapeOf(dot));
  unsigned bytes = elementBytes(dot.getLhs().getType());
  // The instruction has no way to leave out padding, and integer products have fewer widths.
  bool rowsFit =
      options.numWarps == 4 ? shape.m % 64 == 0 : shape.m >= 64 && llvm::isPowerOf2_64(shape.m);
  bool columnsFit = shape.n % (getElementTypeOrSelf(dot).isInteger() && shape.n > 8 ? 16 : 8) == 0;
  // An accumulator must stay in registers while its product runs.
  int64_t threads = options.numWarps * kWarpSize;
  int64_t held =
      shape.m * shape.n /
      std::min(threads,
               shape.m * 2 * (llvm::isPowerOf2_64(shape.n) && shape.n > 8 ? shape.n / 8 : 1));
  return options.numWarps >= 4 && !shape.batch && rowsFit && columnsFit &&
         shape.k * bytes % kProductStepBytes == 0 &&
         held + kOtherRegisters <= Budget(options).registers;
}

bool despina::isAmongProducts(Operation *op) {
  Operation *scope = nullptr;
  for (; !isa<func::FuncOp>(op); op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op))
      scope = op;
  return multiplies(scope ? scope : op);
}
