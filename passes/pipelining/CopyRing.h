// Sends a loop's loads through a ring of buffers that `cp.async` fills some trips ahead.

#pragma once

#include "ir/SharedLayout.h"

namespace despina {

/// How one load would go through a ring.
struct RingPassage {
  /// None if the load cannot be copied: its runs are shorter than four bytes. With `mayWiden`,
  /// fewer threads may copy longer runs than the load's own layout has.
  static std::optional<RingPassage> of(tile::LoadOp load, bool mayWiden);

  tile::LoadOp load;
  SharedLayout shared;
  unsigned run; ///< The elements of one copy.
  /// Whether the tile would go through shared memory even without the ring.
  bool isStaged = false;
  /// Whether each thread reads back just what it copied.
  bool isPrivate = false;
  /// The layout in which to read a tile that is to be staged again, transposed.
  std::optional<Layout> turning = std::nullopt;
  /// The layout in which it is copied, if that is not the load's.
  std::optional<Layout> copier = std::nullopt;
};

tile::RingType ringFor(llvm::ArrayRef<RingPassage> passages, unsigned slots);

/// Returns the number of stages, which is less than `stages` if shared memory has no room for more.
unsigned routeThroughRing(mlir::scf::ForOp loop, llvm::ArrayRef<RingPassage> passages,
                          unsigned stages);

} // namespace despina
