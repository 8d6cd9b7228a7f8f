// The arrays that a kernel's writes are aimed at, as its caller needs to know them.
//
// Aliasing must assume that a pointer made from an integer, or impure assembly, may touch anything.
// A caller cannot use that answer: it would refuse every read-only input, and tell autograd that
// every weight had changed. So this follows each address back, through integers too, to the
// arguments that it is made from.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/BitVector.h"

namespace despina {

struct WriteTargets {
  static WriteTargets of(mlir::func::FuncOp kernel);

  /// The pointer arguments from which the address of some write is made, or which impure assembly
  /// is given.
  llvm::BitVector arguments;
  /// Whether a store or an atomic may go where no pointer argument leads, as through a table.
  bool includesOthers = false;
  /// Whether a load may.
  bool readsOthers = false;
};

} // namespace despina
