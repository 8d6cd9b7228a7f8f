// How the producer brings one load into shared memory: by the copy engine if the load is a window
// of a strided array, and otherwise by `cp.async` from its four warps.

#pragma once

#include "analysis/shared/Passage.h"
#include "passes/producer/View.h"

namespace despina {

struct Feed {
  static llvm::Expected<Feed> of(tile::LoadOp load, Addresses &addresses);

  tile::BufferType buffer() const;
  /// Starts the copy into a buffer of the slot that has been acquired.
  void copy(mlir::ImplicitLocOpBuilder &b, mlir::Value buffer, mlir::Value ring);

  RingPassage passage;
  /// Whether `wgmma` reads the buffer as it is.
  bool isOperand;
  std::unique_ptr<View> view; ///< Null for `cp.async`.
  std::string whyNoView;
};

} // namespace despina
