// Sends a loop's loads through a ring of buffers that `cp.async` fills some trips ahead.

#pragma once

#include "analysis/shared/Passage.h"

namespace despina {

/// None if the load cannot be copied: its runs are shorter than four bytes. With `mayWiden`,
/// fewer threads may copy longer runs than the load's own layout has.
std::optional<RingPassage> passageOf(tile::LoadOp load, bool mayWiden);

tile::RingType ringFor(llvm::ArrayRef<RingPassage> passages, unsigned slots);

/// Returns the number of stages, which is less than `stages` if shared memory has no room for more.
unsigned routeThroughRing(mlir::scf::ForOp loop, llvm::ArrayRef<RingPassage> passages,
                          unsigned stages);

} // namespace despina
