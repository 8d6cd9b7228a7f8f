// The oldest version of PTX that has all that a kernel uses. A driver refuses PTX that is newer
// than itself, whatever is in it.

#pragma once

#include "llvm/IR/Function.h"

namespace despina {

/// CUDA 12.0's, as LLVM numbers it. No older driver is supported.
constexpr unsigned kOldestPtxVersion = 80;

/// The bytes that a kernel's parameters take, with their padding.
uint64_t parameterBytes(const llvm::Function &entry);

/// For a kernel whose library calls have been inlined. Its target may need a later one.
unsigned leastPtxVersion(const llvm::Function &entry, unsigned capability);

} // namespace despina
