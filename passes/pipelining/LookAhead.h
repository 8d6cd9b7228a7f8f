// Computes, in or before a loop, what a load will ask for on a later trip.

#pragma once

#include "ir/Dialect.h"

#include "mlir/IR/IRMapping.h"

namespace despina {

/// Why a load in the body of a loop cannot be issued early, for a remark. Empty if it can.
llvm::StringRef obstacleToLookingAhead(tile::LoadOp load, mlir::scf::ForOp loop);
/// The same for only working out what it will ask for.
llvm::StringRef obstacleToForeseeing(tile::LoadOp load, mlir::scf::ForOp loop);

/// Whether too few other warps will be there to hide a loop's waits for memory. See `isAtMost`.
bool isInSparseLaunch(mlir::scf::ForOp loop);

/// A trip that may lie past the end of its loop. Its ops are made at the builder's position.
class FutureTrip {
public:
  /// Before the loop, trip number `distance`. In it, the trip that many after the current one.
  FutureTrip(mlir::OpBuilder &builder, mlir::scf::ForOp loop, unsigned distance);

  /// A value of the loop's body as that trip would compute it.
  mlir::Value valueOf(mlir::Value value);
  /// A load's mask on that trip: false everywhere if there is no such trip.
  mlir::Value maskOf(tile::LoadOp load);
  mlir::Value happens() const { return exists; }

private:
  mlir::OpBuilder &builder;
  mlir::scf::ForOp loop;
  mlir::IRMapping values;
  mlir::Value exists;
};

/// Moves the ops from `first` up to the loop as early in their block as they can go, with what
/// they depend on, so that their latency hides behind the preparation of the loop's invariants.
void issueEarly(mlir::Operation *first, mlir::scf::ForOp loop);

/// Erases the ops of a loop's body that no longer serve any purpose.
void eraseDeadOps(mlir::scf::ForOp loop);

} // namespace despina
