// The wording of faults. A message gives the source line first, as a compiler's would:
//
//     add.py:7:13: out-of-bounds read of `x`: element 60, but it has 60 elements
//         a = tl.load(x + offsets)
//     in program (0, 0, 0) of `add`, thread 60 (`ld.global.b32`, line 41 of the PTX)

#pragma once

#include "runtime/sim/Grid.h"

namespace despina::sim {

/// The whole message, for the instruction that `warp` is at. Each line of `note` becomes a note.
std::string describeFault(const Warp &warp, unsigned lane, const llvm::Twine &what,
                          const llvm::Twine &note);

/// "add.py:7:13 (`ld.global.b32`, line 41 of the PTX)"
std::string describeInstruction(const Program &program, uint32_t instruction);

/// "element 60 of `x`"
std::string describeElement(const Region &region, uint64_t address);

/// Ends the launch with a fault for an access that is in none of the arrays that it may touch.
/// `meant` is the array that it came from, if that is known.
void reportOutOfBounds(Warp &warp, unsigned lane, AccessKind kind, uint64_t address, uint64_t bytes,
                       const Region *meant);

/// Ends the launch with a fault for a race on `place`.
void reportRace(Warp &warp, unsigned lane, const Accessor &accessor, const Conflict &conflict,
                const llvm::Twine &place);

/// Where each warp that has not exited is, and the state of the mbarriers.
std::string describeWaits(const Cluster &cluster);

} // namespace despina::sim
