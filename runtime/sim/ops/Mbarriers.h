// Barriers in shared memory, which count arrivals and the bytes of bulk copies. A phase completes
// when it awaits neither.

#pragma once

#include "runtime/sim/Memory.h"
#include "runtime/sim/ptx/Decoder.h"

namespace despina::sim {

/// The mbarrier at `address`, or null after a fault. `byCopy` is for a bulk copy that will signal
/// it, and not for the lane itself.
Mbarrier *findMbarrier(Warp &warp, unsigned lane, Space space, uint64_t address,
                       bool byCopy = false);

/// Changes how many bytes the phase awaits.
void awaitBytes(Warp &warp, unsigned lane, Mbarrier &mbarrier, int64_t bytes);

/// `cp.async.mbarrier.arrive`
void decodeArriveAfterCopies(Decoder &d);

} // namespace despina::sim
