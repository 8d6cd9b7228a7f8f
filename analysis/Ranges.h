// The values that an integer, or any element of an integer tile, can take in any launch.
//
// Ranges respect wrapping: `program_id(0) * 128` may be anything, since the grid may be huge.
// analysis/LaunchBounds.h has the bounds that hold in a particular launch.

#pragma once

#include "ir/Marks.h"

#include "mlir/IR/Value.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/ConstantRange.h"

namespace despina {

/// Answers on demand and remembers, so make a new one after erasing or changing ops.
class Ranges {
public:
  llvm::ConstantRange of(mlir::Value integers);
  bool isNonNegative(mlir::Value integers) { return of(integers).isAllNonNegative(); }

private:
  llvm::ConstantRange derive(mlir::Value value, unsigned width);

  unsigned depth = 0;
  llvm::DenseMap<mlir::Value, llvm::ConstantRange> known;
};

/// The conditions that `tile.assume` promises whenever a value exists, among the value's users.
llvm::SmallVector<mlir::Operation *> assumedUsers(mlir::Value value);

} // namespace despina
