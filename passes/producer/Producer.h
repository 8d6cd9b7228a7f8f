// What the passes that give a kernel its producer agree on.

#pragma once

#include "analysis/shared/SharedUses.h"

namespace despina {

/// Whether no program can be waiting for another, or asking where it runs.
bool programsAreIndependent(mlir::func::FuncOp kernel);

/// Moves the rings, views and requirements of a kernel to its top, with what they are computed
/// from, and returns the first op after them: the start of what each program does.
mlir::Operation *gatherPreamble(mlir::func::FuncOp kernel);

} // namespace despina
