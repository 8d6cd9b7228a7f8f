// Recognizes reductions whose combiner is one op, such as a sum or a maximum.

#pragma once

#include "ir/Dialect.h"

namespace despina {

/// Whether `op` reduces one tile by one of `Steps`, applied to both arguments.
template <typename... Steps>
bool reducesBy(mlir::Operation *op) {
  auto reduce = mlir::dyn_cast<tile::ReduceOp>(op);
  if (!reduce || reduce.getNumResults() != 1)
    return false;
  mlir::Block &body = reduce.getCombiner().front();
  mlir::Operation &step = body.front();
  return body.getOperations().size() == 2 && mlir::isa<Steps...>(step) &&
         llvm::all_of(body.getArguments(),
                      [&](mlir::Value x) { return llvm::is_contained(step.getOperands(), x); }) &&
         body.getTerminator()->getOperand(0) == step.getResult(0);
}

} // namespace despina
