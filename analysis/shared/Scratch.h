// The shared memory that an op needs for its own duration.
//
// An op with scratch may write it at once. It then passes a block-wide barrier, on every path, and
// may read until it ends. `allocate-shared` says where the bytes are, in `tile.shared_offset`, and
// `place-barriers` sees that no thread still uses them when the op begins.

#pragma once

#include "mlir/IR/Operation.h"

namespace despina {

/// Zero for an op that needs none. The bytes are aligned to 16.
unsigned scratchBytes(mlir::Operation *op);

} // namespace despina
