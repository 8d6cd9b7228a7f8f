// Program ids from one flat number, for launches in which blocks and programs differ.

#pragma once

#include "mlir/IR/Builders.h"

#include <array>

namespace despina {

/// The ids of the program with a non-negative i32 number, where x varies fastest.
/// `divide-by-invariants` later removes the divisions.
std::array<mlir::Value, 3> programIdsOf(mlir::OpBuilder &builder, mlir::Location loc,
                                        mlir::Value number);

} // namespace despina
