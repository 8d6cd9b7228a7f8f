// How many elements a thread moves with one instruction, in an access to global memory.

#pragma once

#include "ir/Layout.h"

namespace despina {

struct AccessWidth {
  /// Of a laid-out load, store or atomic, from its address facts.
  explicit AccessWidth(mlir::Operation *op);

  /// The registers, in order of address, of the aligned group of `count` that `reg` is in.
  llvm::SmallVector<unsigned, 16> groupOf(unsigned reg, unsigned count) const;

  /// Whether each group is known to be all live or all dead, so that no branch is needed.
  bool isUniform() const {
    return elements == 1 || (masked == elements && layout.space().shape()[axis] % elements == 0);
  }

  Layout layout; ///< Unset for a scalar access.
  unsigned axis = 0;
  /// The size of the groups that are consecutive and aligned in memory.
  unsigned elements = 1;
  /// The size of those, no larger, over which the mask is known not to change.
  unsigned masked = 1;
};

} // namespace despina
