// Sends a loop's loads through a ring of buffers that `cp.async` fills some trips ahead.

#pragma once

#include "ir/SharedLayout.h"

namespace despina {

/// How one load would go through a ring.
struct RingPassage {
  /// None if the load cannot be copied: its runs are shorter than four bytes.
  static std::optional<RingPassage> of(tile::LoadOp load);

  tile::LoadOp load;
  SharedLayout shared;
  unsigned run; ///< The elements of one copy.
  /// Whether the tile would go through shared memory even without the ring.
  bool isStaged;
  /// Whether each thread reads back just what it copied.
  bool isPrivate;
  /// The layout in which to read a tile that is to be staged again, transposed.
  std::optional<Layout> turning = std::nullopt;
};

/// Returns the number of stages, which is less than `stages` if shared memory has no room for more.
unsigned routeThroughRing(mlir::scf::ForOp loop, llvm::ArrayRef<RingPassage> passages,
                          unsigned stages);

} // namespace despina
