// The oldest version of PTX that has all that a kernel uses. A driver refuses PTX that is newer
// than itself, whatever is in it.

#pragma once

#include "target/Target.h"

#include "llvm/IR/Function.h"

namespace despina {

/// The bytes that a kernel's parameters take, with their padding.
uint64_t parameterBytes(const llvm::Function &entry);

/// For a kernel whose library calls have been inlined. 80 is PTX 8.0.
unsigned leastPtxVersion(const llvm::Function &entry, Target target);

} // namespace despina
