// Who owns shared memory, and who uses it.
//
// An *owner* is an op with bytes of its own: a stage, a ring, a shared `tile.scratch`, or any op
// with scratch space (analysis/shared/Scratch.h).

#pragma once

#include "ir/Dialect.h"

#include "llvm/ADT/SetVector.h"

namespace despina {

struct Footprint {
  unsigned bytes = 0, alignment = 16;
  /// Whether the bytes are the op's scratch space, rather than something that its result names.
  bool isScratch = false;

  /// Of no bytes, unless the op is an owner.
  static Footprint of(mlir::Operation *op);
};

/// A ring, buffer or pointer, and every such value that may lead to the same bytes.
llvm::SetVector<mlir::Value> aliasesOf(mlir::Value memory);

/// The ops during which an op's work is really done: itself, unless it is fused into its users.
llvm::SmallSetVector<mlir::Operation *, 2> emittersOf(mlir::Operation *op);

/// Whether the tensor cores read a buffer or ring directly, so that its writers need a proxy fence.
bool feedsWarpgroupDot(mlir::Value memory);

inline bool isBulkRing(mlir::Value ring) { return ring.getDefiningOp<tile::RingOp>().getBulk(); }
/// Whether an owner is a ring that needs no barriers.
inline bool isPerThread(mlir::Operation *owner) {
  auto ring = llvm::dyn_cast<tile::RingOp>(owner);
  return ring && ring.getPerThread();
}

/// Whether the copy engine works on a ring. It then has mbarriers, and needs no other barrier.
bool synchronizesItself(tile::RingOp ring);

} // namespace despina
