// Offsets, pointers and masks come from ranges and scalars alone. Such a tile is never converted:
// it is computed again in each layout that wants it.

#pragma once

#include "ir/Dialect.h"
#include "ir/Layout.h"

namespace despina {

bool reshapesInPlace(mlir::Operation *op);
/// The axis of a reshape's source that has become `axis` of its result, whole.
std::optional<unsigned> axisBefore(tile::ReshapeOp reshape, unsigned axis);

/// Whether an op can give its results in any layout, from operands in `operandLayout`.
bool followsAnyLayout(mlir::Operation *op);
Layout operandLayout(mlir::Operation *op, mlir::Value operand, const Layout &result);

/// A copy of such an op, just before it, whose results have a layout. Its operands are the old.
mlir::Operation *cloneInLayout(mlir::Operation *op, const Layout &layout);

/// Whether a value is made by such ops alone. A scalar and a null value count.
bool isRecomputable(mlir::Value value);
/// A recomputable tile that has a layout already, in another. A null value stays null.
mlir::Value recomputeIn(const Layout &layout, mlir::Value tile);

/// The scalars from which some tiles are made, if that takes only such ops, conversions and loads
/// of memory that stays as it is. Null values are passed over.
std::optional<llvm::SmallVector<mlir::Value>> scalarsBehind(llvm::ArrayRef<mlir::Value> tiles);
/// Such a tile in a layout, by ops that are all new. A null value stays null.
mlir::Value recomputeApart(const Layout &layout, mlir::Value tile);

} // namespace despina
