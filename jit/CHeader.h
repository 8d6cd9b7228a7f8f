// Writes a C header that holds a compiled kernel and launches it with nothing but the CUDA driver.
// The code that it writes does what CompiledKernel does at run time.

#pragma once

#include "target/KernelInfo.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace despina {

struct KernelArgument;

struct HeaderVariant {
  const KernelInfo *info;
  llvm::StringRef cubin;
};

/// Whether some launches cannot use this code, and need the variant that does not speculate.
bool needsFallback(const KernelInfo &info);

/// The header's names start with `prefix`, or else with the kernel's name. A launch takes the first
/// of `variants` whose requirements hold.
llvm::Expected<std::string> writeCHeader(llvm::StringRef prefix,
                                         llvm::ArrayRef<KernelArgument> signature,
                                         llvm::ArrayRef<HeaderVariant> variants);

} // namespace despina
