// Constructors of the passes that passes/Passes.td describes.
//
// To add a pass `Hoist`: describe it in Passes.td, define this function in a file of its own,
//
//     namespace despina { LogicalResult runHoist(ModuleOp module) { ... } }
//
// and give it a line in Passes.cpp and one in Pipeline.cpp. The pass's file does not include this
// header, so adding a pass rebuilds no other.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"

namespace despina {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

} // namespace despina
