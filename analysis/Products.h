// Which unit can compute a product, and where products set the pace.

#pragma once

#include "ir/Dialect.h"
#include "ir/Options.h"

namespace despina {

/// One step along K of either tensor-core instruction covers this much of a row.
constexpr unsigned kProductStepBytes = 32;

/// Whether `mma.sync` has this dot's types. Others are multiply-adds.
bool usesTensorCores(tile::DotOp dot);
bool suitsWarpgroups(tile::DotOp dot, const KernelOptions &options);

/// Whether an op is a product, or has one inside.
inline bool multiplies(mlir::Operation *scope) {
  return tile::holds<tile::DotOp, tile::WarpgroupDotOp>(scope);
}

/// Whether an op runs among products: in the same nest of loops, or outside every loop of a kernel
/// that has some. Loops without any keep what suits rows, whatever follows them.
bool isAmongProducts(mlir::Operation *op);

} // namespace despina
