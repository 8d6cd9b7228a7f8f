// The part of a kernel that a producer thread must run to start some copies: the loops and
// branches around them, and the scalars that those and the copies need.

#pragma once

#include "ir/Dialect.h"

#include "mlir/IR/IRMapping.h"

namespace despina {

class ProducerSlice {
public:
  /// Tiles must have been laid out for the producer.
  explicit ProducerSlice(bool hasTiles = false) : hasTiles(hasTiles) {}

  /// These fail when one thread could not compute the value, or tell when the op runs, by itself:
  /// when that takes a tile, or memory that the kernel writes. The slice is then of no use.
  mlir::LogicalResult addValue(mlir::Value value);
  /// For tiles that the producer is to compute again, in a layout of its own.
  mlir::LogicalResult addScalarsBehind(llvm::ArrayRef<mlir::Value> tiles);
  mlir::LogicalResult addControlOf(mlir::Operation *op);
  mlir::LogicalResult addOp(mlir::Operation *op);

  /// Copies the slice's ops from a block. Values that `mapping` already has are not copied.
  void clone(mlir::Block &block, mlir::OpBuilder &builder, mlir::IRMapping &mapping) const;

private:
  void cloneLoop(mlir::scf::ForOp loop, mlir::OpBuilder &builder, mlir::IRMapping &mapping) const;
  void cloneBranch(mlir::scf::IfOp branch, mlir::OpBuilder &builder,
                   mlir::IRMapping &mapping) const;
  mlir::LogicalResult drain();
  mlir::LogicalResult visit(mlir::Value value);
  mlir::LogicalResult include(mlir::Operation *op);

  bool hasTiles;
  llvm::DenseSet<mlir::Operation *> ops;
  llvm::DenseSet<mlir::Value> values;
  llvm::SmallVector<mlir::Value> pending;
};

} // namespace despina
