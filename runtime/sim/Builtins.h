// The two functions that the driver supplies to a kernel: `vprintf` and `__assertfail`.

#pragma once

#include "runtime/sim/Warp.h"

namespace despina::sim {

/// Prints for one lane. Both addresses are generic. Returns how many arguments it took, or nothing
/// after a fault.
std::optional<unsigned> devicePrintf(Warp &warp, unsigned lane, uint64_t format,
                                     uint64_t arguments);

/// Ends the launch with the text at `message`.
void failAssertion(Warp &warp, unsigned lane, uint64_t message);

} // namespace despina::sim
