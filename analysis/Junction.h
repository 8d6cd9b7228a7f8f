// How values pass through loops and branches.

#pragma once

#include "mlir/IR/Value.h"

#include <optional>

namespace despina {

/// Values that a loop or a branch makes from the same sources, so that all have one type: a
/// loop-carried argument and its result come from the initial and the yielded value.
struct Junction {
  llvm::SmallVector<mlir::Value, 2> values;
  llvm::SmallVector<mlir::OpOperand *, 2> sources;

  /// Of an argument or a result of `scf.for`, `scf.while` or `scf.if`; not an induction variable.
  static std::optional<Junction> of(mlir::Value value);
};

} // namespace despina
