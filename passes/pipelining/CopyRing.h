// Sends a loop's loads through a ring of buffers that `cp.async` fills some trips ahead.

#pragma once

#include "analysis/shared/Passage.h"

namespace despina {

/// None if the load cannot be copied: its runs are shorter than four bytes. With `mayWiden`,
/// fewer threads may copy longer runs than the load's own layout has.
std::optional<RingPassage> passageOf(tile::LoadOp load, bool mayWiden);

/// Once some tile of a ring needs a barrier, the others gain nothing from being copied by the
/// threads that read them, and are copied a line at a time.
void coalesceIfShared(llvm::MutableArrayRef<RingPassage> passages);

tile::RingType ringFor(llvm::ArrayRef<RingPassage> passages, unsigned slots);

/// Returns the number of stages, which is less than `stages` if shared memory has no room for more.
unsigned routeThroughRing(mlir::scf::ForOp loop, llvm::ArrayRef<RingPassage> passages,
                          unsigned stages);

} // namespace despina
