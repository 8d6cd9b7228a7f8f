// A test on scalars that holds only if some masks are true everywhere.

#pragma once

#include "analysis/Affine.h"

#include "mlir/IR/Builders.h"

namespace despina {

class WholeMask {
public:
  /// Adds a mask. After a failure the test has no meaning.
  mlir::LogicalResult read(mlir::Value mask, AffineAnalysis &affine);
  mlir::Value create(mlir::ImplicitLocOpBuilder &b) const;

private:
  /// `small < large`, or `small <= large`, at every element.
  struct Inequality {
    AffineForm small, large;
    llvm::ArrayRef<int64_t> shape;
    mlir::Type type;
    bool isStrict;
  };

  llvm::SmallVector<Inequality, 2> inequalities;
  llvm::SmallVector<mlir::Value> switches;
};

} // namespace despina
