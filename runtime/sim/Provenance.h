// Works out which of the kernel's pointer arguments each global address derives from, so that an
// access which runs off one array is a fault even if it lands in another.
//
// It follows 64-bit registers from `ld.param` through moves, selections and additions, whatever
// the order of the instructions. An address of unknown origin may touch any array of the launch.

#pragma once

#include "runtime/sim/Program.h"
#include "target/KernelInfo.h"

namespace despina::sim {

/// Fills in `InstructionInfo::origins`.
void traceOrigins(Program &program, const KernelInfo &kernel);

} // namespace despina::sim
