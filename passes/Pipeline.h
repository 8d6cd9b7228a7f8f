// The passes from the frontend's IR to what code generation takes.

#pragma once

#include "ir/Options.h"

#include "mlir/Pass/PassManager.h"

namespace despina {

/// Adds every pass that the options call for. Errors and remarks come as MLIR diagnostics.
void buildPipeline(mlir::OpPassManager &passes, const KernelOptions &options);

/// The names that `KernelOptions::disabled` may hold.
llvm::ArrayRef<llvm::StringLiteral> optionalPasses();

} // namespace despina
