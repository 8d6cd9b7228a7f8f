// Writes a kernel's program in the language.

#pragma once

#include "graph/plan/Text.h"

namespace despina::graph {

/// `program` names the scalar that holds the program's number.
void print(const Kernel &kernel, llvm::StringRef program, Writer &writer);

} // namespace despina::graph
