// Turns the laid-out code of one program into that of several, along a new leading axis.
//
//     %n = tile.program_id 0                  %n = tile.range 0 : tensor<4xi32>
//     %x = tile.load ... tensor<64x...>  =>   %x = tile.load ... tensor<4x64x...>
//     %w = tile.load ... tensor<64x...>       %w = tile.load ... tensor<64x...>
//
// Only what differs between the programs gains the axis. It is placed alike in every tile, and the
// other axes stay as they were, so no element changes threads that did not before.

#pragma once

#include "ir/Dialect.h"

namespace despina {

/// The values of a kernel that depend on a `tile.program_id`.
class VaryingValues {
public:
  explicit VaryingValues(mlir::func::FuncOp kernel);

  bool contains(mlir::Value value) const { return values.contains(value); }
  bool reach(mlir::Operation *op) const {
    return llvm::any_of(op->getOperands(), [&](mlir::Value value) { return contains(value); });
  }

private:
  llvm::DenseSet<mlir::Value> values;
};

/// How many programs run side by side.
struct Packing {
  unsigned overWarps = 1, overRegisters = 1;
  unsigned programs() const { return overWarps * overRegisters; }
};

/// Whether `addProgramAxis` knows an op.
bool takesProgramAxis(mlir::Operation *op);

/// `tile.program_id` comes to count the programs of a block. No branch's condition and no loop's
/// bounds may depend on it.
void addProgramAxis(mlir::func::FuncOp kernel, Packing packing);

} // namespace despina
