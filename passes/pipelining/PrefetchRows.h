// A short loop that loads a row on each trip waits for memory on each, and all its warps wait for
// the same few lines. Asking for all the rows beforehand takes one instruction.

#pragma once

#include "ir/Dialect.h"

namespace despina {

/// Returns whether the loop is such a one.
bool prefetchRows(mlir::scf::ForOp loop);

} // namespace despina
