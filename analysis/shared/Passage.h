// How a loaded tile goes through a slot of a ring, and how its users then read it.

#pragma once

#include "ir/SharedLayout.h"

namespace despina {

struct RingPassage {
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

bool fillsWithZero(tile::LoadOp load);
/// The most elements that one `cp.async` could take of a load.
unsigned widestCopyOf(tile::LoadOp load);
/// What puts a load's tile where `wgmma` reads it. Null if nothing does.
tile::StageOp warpgroupStageOf(tile::LoadOp load);
/// The layouts in which a tile would be read from shared memory even without a ring.
llvm::SmallVector<Layout> readingLayoutsOf(tile::LoadOp load);

/// The ops whose shared memory a staged passage saves.
llvm::SmallVector<mlir::Operation *> replacedBy(const RingPassage &passage);
/// Makes a load's users read a buffer instead.
void readFrom(mlir::Value buffer, const RingPassage &passage);
/// Erases what staged the loads that have been replaced.
void eraseUnusedMoves(mlir::Block *block);

} // namespace despina
