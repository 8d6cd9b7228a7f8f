// Every pass, in the order in which passes/Pipeline.cpp runs them.

include "mlir/Pass/PassBase.td"

class TilePass<string name> : Pass<name, "::mlir::ModuleOp">;

//===-- On tiles without layouts --------------------------------------------------------------===//

//===-- Dots, pipelines and layouts -----------------------------------------------------------===//

//===-- On tiles with layouts -----------------------------------------------------------------===//

//===-- Shared memory -------------------------------------------------------------------------===//
