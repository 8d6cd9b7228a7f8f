// What the two kinds of unrolling share.

#pragma once

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace despina {

/// Appends one trip, and returns what it carries to the next.
llvm::SmallVector<mlir::Value> copyTrip(mlir::OpBuilder &builder, mlir::scf::ForOp loop,
                                        mlir::Value counter, mlir::ValueRange carried);

/// Unrolls a short loop over a tile's rows. `last` is the latest branch that this has made.
void unrollOverRows(mlir::scf::ForOp loop, mlir::scf::IfOp &last);

} // namespace despina
