// The graph compiler, as the rest of Despina sees it. docs/graph-compiler.md describes its inside.

#pragma once

#include "graph/plan/Plan.h"

#include "llvm/Support/Error.h"

namespace despina::graph {

/// From a module of the graph dialect, as text.
llvm::Expected<Plan> compile(llvm::StringRef text);

// For despina-opt.
void loadDialect(mlir::MLIRContext &context);
void registerPasses();
/// Runs the passes, and makes the plan.
mlir::FailureOr<Plan> compile(mlir::ModuleOp module);
/// The kernels' source, and then the steps as comments.
void print(const Plan &plan, llvm::raw_ostream &os);

} // namespace despina::graph
