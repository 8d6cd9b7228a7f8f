// Whether an op may run where the program would not have run it, such as before its loop.

#pragma once

#include "mlir/Interfaces/LoopLikeInterface.h"

namespace despina {

/// Whether an op has no effect and is defined for all operands: not a division by a variable, not
/// a gather, and not a promise, which may hold only where it stands.
bool canRunAnywhere(mlir::Operation *op);

/// Moves the ops that compute a value in front of a loop. Fails if the value changes in the loop or
/// its ops must stay; some of them may have moved even so.
bool moveOutOf(mlir::LoopLikeOpInterface loop, mlir::Value value);

} // namespace despina
