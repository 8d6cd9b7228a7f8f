// The add-warps pass: a kernel whose tiles overflow its warps' registers gets a full block.

#include "ir/Options.h"
#include "ir/Remarks.h"
#include "passes/tiling/Capacity.h"

using namespace mlir;
using namespace despina::tile;

namespace despina {

/// Two such blocks fill an SM. The rows that they read again then stay in its caches, where those
/// of many small blocks would evict each other.
constexpr unsigned kMostWarps = 32;

LogicalResult runAddWarps(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  KernelOptions options = KernelOptions::of(module);
  tiling::Capacity capacity(kernel);
  Operation *large = nullptr;
  // Tensor-core kernels are tuned with their warps, and assembly may count on them.
  WalkResult search = kernel.walk([&](Operation *op) {
    if (!large &&
        llvm::any_of(op->getResults(), [&](Value tile) { return capacity.isLarge(tile); }))
      large = op;
    bool needsItsWarps = isa<DotOp>(op) || (isa<InlineAsmOp>(op) && !isMemoryEffectFree(op));
    return needsItsWarps ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (!large || search.wasInterrupted() || options.maxRegisters || options.numWarps == kMostWarps)
    return success();
  remark(large) << "runs on " << kMostWarps << " warps, as this tile is too large for "
                << options.numWarps;
  options.numWarps = kMostWarps;
  options.attachTo(module);
  return success();
}

} // namespace despina
