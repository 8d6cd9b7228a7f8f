// Rings that `cp.async` fills. Each thread keeps the offsets of the next slot to fill and the next
// to read, and each slot is one commit group.

#pragma once

#include "mlir/IR/Operation.h"

namespace despina {

class Emitter;

/// Emits such a ring, or its `acquire`, `commit`, `await` or `release`.
void emitCopyRingStep(Emitter &emitter, mlir::Operation *op);

} // namespace despina
