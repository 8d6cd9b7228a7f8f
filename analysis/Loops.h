// What the passes that rewrite loops share: counting trips, and moving ops out.

#pragma once

#include "ir/Dialect.h"

namespace despina {

/// The loop whose induction variable this is, if any. `scf::getForInductionVarOwner` also takes a
/// carried value for one.
mlir::scf::ForOp loopCountedBy(mlir::Value value);

bool isInnermost(mlir::Operation *loop);

/// How many trips a loop makes, as an unsigned number of its induction variable's type.
mlir::Value tripCountOf(mlir::OpBuilder &builder, mlir::scf::ForOp loop);

/// The most trips that a loop can make, if its bounds' ranges keep that within an int32.
std::optional<int64_t> mostTripsOf(mlir::scf::ForOp loop);

/// Whether a load of a tile moves with its loop through a part of the array that differs between
/// programs: its pointers follow from a program's id, or from a start that does.
bool sweepsOwnPart(tile::LoadOp load, mlir::scf::ForOp loop);

/// Whether an op has no effect and is defined for all operands: not a division by a variable, not
/// a gather, and not a promise, which may hold only where it stands.
bool canRunAnywhere(mlir::Operation *op);

/// Moves the ops that compute a value in front of a loop. Fails if the value changes in the loop or
/// its ops must stay; some of them may have moved even so.
bool moveOutOf(mlir::LoopLikeOpInterface loop, mlir::Value value);

/// Moves a prefetch, or a load of what nothing writes, as early in its block as it can go, with the
/// arithmetic that it depends on. A load stays below assertions.
void moveUp(mlir::Operation *request);

} // namespace despina
