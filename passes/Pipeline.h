// The passes from the frontend's IR to what code generation takes.

#pragma once

#include "ir/Options.h"

#include "mlir/Pass/PassManager.h"

namespace despina {

/// Adds every pass that the options call for. Errors and remarks come as MLIR diagnostics.
void buildPipeline(mlir::OpPassManager &passes, const KernelOptions &options);

/// The names that `KernelOptions::disabled` may hold.
llvm::ArrayRef<llvm::StringLiteral> optionalPasses();

/// The part of it that the `fit` pass runs, perhaps under several options.
void buildPlan(mlir::OpPassManager &passes, const KernelOptions &options);

using PipelineRunner = llvm::function_ref<mlir::LogicalResult(mlir::OpPassManager &)>;
mlir::LogicalResult runFit(mlir::ModuleOp module, PipelineRunner run);

} // namespace despina
