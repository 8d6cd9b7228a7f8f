// The order that atomics and fences give to other accesses: a read that acquires learns what the
// write that it sees released.

#pragma once

#include "runtime/sim/Memory.h"

namespace despina::sim {

struct Semantics {
  bool acquires = false;
  bool releases = false;
  bool blockScoped = false; ///< Its scope is the block or the cluster.
};

/// Follows one atomic instruction of one warp.
class AtomicOrder {
public:
  AtomicOrder(Warp &warp, LaneMask lanes, Semantics semantics)
      : warp(warp), lanes(lanes), semantics(semantics) {}

  void read(const Place &place);
  /// A read-modify-write passes on what earlier writes released; a store does not.
  void write(const Place &place);
  /// After the last lane.
  void finish();

private:
  Warp &warp;
  LaneMask lanes;
  Semantics semantics;
  bool inSharedMemory = false;
  llvm::SmallVector<std::shared_ptr<const Release>, 2> seen;
  llvm::SmallVector<uint64_t, warpSize> written;
};

/// `fence` and `membar`.
void fenceMemory(Warp &warp, LaneMask lanes, Semantics semantics);

} // namespace despina::sim
