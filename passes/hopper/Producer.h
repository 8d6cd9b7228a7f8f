// What the passes that give a kernel its producer agree on.

#pragma once

#include "ir/Dialect.h"

namespace despina {

namespace attr {
/// Unit, on a `tile.copy_view`: both blocks of the cluster run it with the same origin, and each
/// fetches a share for both.
constexpr llvm::StringLiteral kMulticast = "tile.multicast";
/// Unit, on a `tile.store_view`: it may write what an earlier trip wrote, so every warp's earlier
/// copies must be complete first.
constexpr llvm::StringLiteral kOverwrites = "tile.overwrites";
/// Unit, on warpgroup products: the two warpgroups alternate at what lies from the first through
/// the second.
constexpr llvm::StringLiteral kBeginsTurn = "tile.begins_turn";
constexpr llvm::StringLiteral kEndsTurn = "tile.ends_turn";
} // namespace attr

inline bool isBulkRing(mlir::Value ring) { return ring.getDefiningOp<tile::RingOp>().getBulk(); }

/// Moves the rings, views and requirements of a kernel to its top, with what they are computed
/// from, and returns the first op after them: the start of what each program does.
mlir::Operation *gatherPreamble(mlir::func::FuncOp kernel);

} // namespace despina
