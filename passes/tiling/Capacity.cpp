#include "passes/tiling/Capacity.h"

#include "analysis/Products.h"
#include "analysis/Resources.h"
#include "ir/Layout.h"
#include "ir/Options.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {

/// Left for reductions and layout conversions.
constexpr int64_t kReservedSharedBytes = 24 << 10;
/// Of both operands of one step along K. Three such steps in flight fit on every target.
constexpr int64_t kStepBytes = 32 << 10;

/// The shared memory that an operand's element takes: float32 is split into several terms.
static int64_t stagedBytes(DotOp dot) {
  bool isSplit =
      getElementTypeOrSelf(dot.getLhs()).isF32() && dot.getPrecision() != Precision::TF32;
  return isSplit ? 6 : elementBytes(dot.getLhs().getType());
}

static int64_t operandBytes(DotOp dot) {
  return stagedBytes(dot) *
         (dot.getLhs().getType().getNumElements() + dot.getRhs().getType().getNumElements());
}

Capacity::Capacity(func::FuncOp kernel) {
  KernelOptions options = KernelOptions::of(kernel);
  Budget budget(options);
  threads = int64_t(options.numWarps) * kWarpSize;
  sharedBytes = budget.sharedBytes;
  // A row may take half of the registers. Tensor-core kernels are tuned to the limit, and their
  // largest tiles are packed or live in shared memory, so there only the hopeless ones count.
  int64_t registers = llvm::PowerOf2Ceil(Budget({options.target, options.numWarps}).registers);
  maxElements = threads * (multiplies(kernel) ? registers : registers / 2);
  // In a scan down columns, all of the tile may cross between warps at once.
  kernel.walk([&](ScanOp scan) {
    ArrayRef<int64_t> shape = shapeOf(scan.getResult(0));
    int64_t bytes = 0;
    for (Type type : scan.getResultTypes())
      bytes += elementBytes(type);
    if (llvm::product_of(shape) > shape[scan.getAxis()])
      maxElements = std::min(maxElements, int64_t(llvm::bit_floor(uint64_t(sharedBytes / bytes))));
  });
  int64_t staged = 0;
  kernel.walk(
      [&](DotOp dot) { staged += std::min(operandBytes(dot), kStepBytes) * options.numStages; });
  scratchBytes = options.isEnabled("keep-rows")
                     ? std::max<int64_t>(sharedBytes - kReservedSharedBytes - staged, 0)
                     : 0;
}

bool Capacity::isLong(DotOp dot) const {
  int64_t bytes = operandBytes(dot);
  // No kernel is tuned to steps this deep: it is a whole product, and gains from a pipeline.
  bool isWholeProduct = shapeOf(dot.getLhs()).back() > 512 && bytes > 2 * kStepBytes;
  return isWholeProduct || bytes > sharedBytes;
}

int64_t Capacity::depthOf(DotOp dot, int64_t rows, int64_t columns) {
  // From what one instruction takes, to the width of the widest swizzle.
  int64_t bytes = elementBytes(dot.getLhs().getType());
  uint64_t fits = kStepBytes / ((rows + columns) * stagedBytes(dot));
  return std::clamp<int64_t>(int64_t(llvm::bit_floor(fits)), bytes == 1 ? 32 : 16, 128 / bytes);
}

} // namespace despina::tiling
