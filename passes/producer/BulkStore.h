// A store that each warp makes through the copy engine, a window of its own rows at a time.

#pragma once

#include "analysis/Aliasing.h"
#include "passes/producer/View.h"

namespace despina {

struct BulkStore {
  /// For a two-dimensional store, or why it cannot be one.
  static llvm::Expected<BulkStore> of(tile::StoreOp store, Addresses &addresses);

  /// A window for every warp.
  tile::BufferType staging(unsigned numWarps) const;
  /// Replaces the store, given a ring of such buffers.
  void apply(mlir::Value stagingRing);

  tile::StoreOp store;
  tile::BufferType window; ///< What one warp stores with one copy.
  std::unique_ptr<View> view;
  bool overwrites;
  unsigned ring = 0; ///< Its number among the kernel's.
};

} // namespace despina
