// Where the running program lies in the launch's grid.

#pragma once

#include "codegen/Emitter.h"

namespace despina {

/// Along one axis of the logical grid. Not for persistent kernels, whose own loop counts programs.
llvm::Value *programId(Emitter &e, unsigned axis);

} // namespace despina
