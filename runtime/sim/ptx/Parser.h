// Reads a PTX module: its declarations, scopes and statements. Each instruction goes straight to
// the decoder, so there is no syntax tree.

#pragma once

#include "runtime/sim/Program.h"
#include "target/KernelInfo.h"

#include "llvm/Support/Error.h"

namespace despina::sim {

/// Decodes the entry that `kernel` names, and every `.func`. Other entries are skipped.
llvm::Expected<Program> parseProgram(llvm::StringRef ptx, const KernelInfo &kernel);

} // namespace despina::sim
