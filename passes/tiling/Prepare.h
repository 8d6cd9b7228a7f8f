// Rewrites on whole tiles that leave fewer cases for the loops.

#pragma once

#include "passes/tiling/Capacity.h"
#include "passes/tiling/Storage.h"

namespace despina::tiling {

/// Makes each large tile that passes through a loop or a branch pass through scratch memory.
void carryInMemory(mlir::func::FuncOp kernel, const Capacity &capacity, Storage &storage);

/// Makes each histogram with a large result into atomics on scratch memory.
void countInMemory(mlir::func::FuncOp kernel, const Capacity &capacity, Storage &storage);

/// Reduces a large tile axis by axis where the program flattens it first.
void reduceBeforeFlattening(mlir::func::FuncOp kernel, const Capacity &capacity);

/// The ops that use up large tiles, in program order: each is to become loops. Independent
/// reductions of one shape, or independent stores, are moved together and listed as one group, so
/// that they share their loops and their loads.
llvm::SmallVector<llvm::SmallVector<mlir::Operation *, 2>> gatherSinks(mlir::func::FuncOp kernel,
                                                                       const Capacity &capacity);

} // namespace despina::tiling
