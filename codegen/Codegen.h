// From laid-out tile IR to PTX.

#pragma once

#include "target/KernelInfo.h"

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace despina {

struct GeneratedCode {
  std::string ptx;
  std::string llvm; ///< The optimized LLVM IR, if it was asked for.
  KernelInfo info;
};

/// Translates a module that has been through the pipeline, and leaves it unchanged. Errors come as
/// MLIR diagnostics. Threads may call this at once on modules of different contexts.
mlir::FailureOr<GeneratedCode> generateCode(mlir::ModuleOp module, bool keepLlvm = false);

} // namespace despina
