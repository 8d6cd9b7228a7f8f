// Files that the build puts inside the library.

#pragma once

#include "llvm/ADT/StringRef.h"

namespace despina {

/// NVIDIA's math library, as LLVM bitcode.
llvm::StringRef libdeviceBitcode();

} // namespace despina
