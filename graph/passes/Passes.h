// The passes that graph/passes/Passes.td describes, and their order.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace despina::graph {

// Each runs with an `IndexPool` for its module.
void simplify(mlir::ModuleOp module);
void makeOnline(mlir::ModuleOp module);
void splitReductions(mlir::ModuleOp module);
void refine(mlir::ModuleOp module);
void offerCopies(mlir::ModuleOp module);
mlir::LogicalResult partition(mlir::ModuleOp module);
void chooseOrders(mlir::ModuleOp module);

void buildPipeline(mlir::PassManager &passes);

} // namespace despina::graph
