// The add-warps pass: a kernel whose tiles overflow its warps' registers gets a full block.

#include "analysis/Products.h"
#include "analysis/Resources.h"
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
  kernel.walk([&](Operation *op) {
    if (!large &&
        llvm::any_of(op->getResults(), [&](Value tile) { return capacity.isLarge(tile); }))
      large = op;
  });
  // A full block leaves products too few registers, so `fit` chooses their warps.
  if (!large || multiplies(kernel) || mustKeepItsWarps(module) || options.numWarps == kMostWarps)
    return success();
  remark(large) << "runs on " << kMostWarps << " warps, as this tile is too large for "
                << options.numWarps;
  options.numWarps = kMostWarps;
  options.attachTo(module);
  return success();
}

} // namespace despina
