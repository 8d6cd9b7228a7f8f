#include "passes/tiling/Capacity.h"

#include "ir/Layout.h"
#include "ir/Options.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {

constexpr int64_t kRegistersPerSM = 65536, kRegistersPerThread = 256;
/// Left for reductions and layout conversions.
constexpr int64_t kReservedSharedBytes = 24 << 10;
/// Of both operands of one step along K. Three such steps in flight fit on every target.
constexpr int64_t kStepBytes = 32 << 10;

Capacity::Capacity(func::FuncOp kernel) {
  KernelOptions options = KernelOptions::of(kernel);
  bool hasDots = holds<DotOp>(kernel);
  threads = int64_t(options.numWarps) * kWarpSize;
  sharedBytes = options.target.maxSharedBytes();
  // A row may take half of the registers. Tensor-core kernels are tuned to the limit, and their
  // largest tiles are packed or live in shared memory, so there only the hopeless ones count.
  int64_t registers = std::min(kRegistersPerThread, kRegistersPerSM / threads);
  maxElements = threads * (hasDots ? registers : registers / 2);
  // In a scan down columns, all of the tile may cross between warps at once.
  kernel.walk([&](ScanOp scan) {
    ArrayRef<int64_t> shape = shapeOf(scan.getResult(0));
    int64_t bytes = 0;
    for (Type type : scan.getResultTypes())
      bytes += elementBytes(type);
    if (llvm::product_of(shape) > shape[scan.getAxis()])
      maxElements = std::min(maxElements, int64_t(llvm::bit_floor(uint64_t(sharedBytes / bytes))));
  });
  scratchBytes =
      hasDots || !options.isEnabled("keep-rows") ? 0 : sharedBytes - kReservedSharedBytes;
}

/// The shared memory that an operand's element takes: float32 is split into several terms.
static int64_t stagedBytes(DotOp dot) {
  bool isSplit =
      getElementTypeOrSelf(dot.getLhs()).isF32() && dot.getPrecision() != Precision::TF32;
  return isSplit ? 6 : elementBytes(dot.getLhs().getType());
}

bool Capacity::isLong(DotOp dot) const {
  int64_t bytes = stagedBytes(dot) * (dot.getLhs().getType().getNumElements() +
                                      dot.getRhs().getType().getNumElements());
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
