// Links NVIDIA's math library into a module.

#pragma once

#include "ir/Options.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace despina {

/// Defines the `__nv_` functions that the module declares, and only then reads the library. Fails
/// on a name that the library lacks, or has with another signature.
llvm::Error linkLibdevice(llvm::Module &module, const Target &target);

/// Inlines what was linked, but for the slow paths that the library keeps out of line.
void inlineLibdevice(llvm::Function &entry);

} // namespace despina
