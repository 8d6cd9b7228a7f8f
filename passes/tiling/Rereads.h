// Whether a load can be done later than the program says, a piece at a time, and read the same.

#pragma once

#include "analysis/Aliasing.h"
#include "ir/Dialect.h"

namespace despina::tiling {

/// Knows the ops that the kernel had when it was constructed, which must outlive it.
class Rereads {
public:
  explicit Rereads(mlir::func::FuncOp kernel);

  bool isOriginal(mlir::Operation *op) const { return positions.contains(op); }
  bool isBefore(mlir::Operation *a, mlir::Operation *b) const {
    return positions.at(a).first < positions.at(b).first;
  }

  /// Whether a load gives the same values in a loop that stands for the later op `site`. If that
  /// op writes, `isInPlace` says that each trip loads the piece whose coordinates it then writes.
  bool isUnchanged(tile::LoadOp load, mlir::Operation *site, bool isInPlace);

private:
  Aliasing aliasing;
  /// The first and the last number, in program order, of an op and those inside it.
  llvm::DenseMap<mlir::Operation *, std::pair<unsigned, unsigned>> positions;
  /// In order, the ops that write memory or through which another program may.
  llvm::SmallVector<mlir::Operation *> hazards;
};

} // namespace despina::tiling
