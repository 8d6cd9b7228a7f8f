// Recognizes `x[i]` with a run-time `i`: a gather that takes one place along its axis, the same for
// all its elements. It is a slice in all but the time at which its start is known.

#pragma once

#include "ir/Dialect.h"

namespace despina {

/// The scalar `i`, or null if `op` is not such a gather.
inline mlir::Value pickedPlace(mlir::Operation *op) {
  auto gather = mlir::dyn_cast<tile::GatherOp>(op);
  if (!gather || tile::shapeOf(gather)[gather.getAxis()] != 1)
    return nullptr;
  auto splat = gather.getIndices().getDefiningOp<tile::SplatOp>();
  return splat ? splat.getSource() : mlir::Value();
}

} // namespace despina
