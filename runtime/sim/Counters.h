// What a request costs the memory system, and the totals by source line.

#pragma once

#include "runtime/Device.h"
#include "runtime/sim/Program.h"

namespace despina::sim {

/// The part of a request that one lane makes.
struct LaneAccess {
  uint64_t address;
  unsigned bytes;
  unsigned lane;
};

void countGlobalRequest(llvm::MutableArrayRef<LaneAccess> accesses, LineCounters &counters);
/// `accesses` are in the order of their lanes, and of one size.
void countSharedRequest(llvm::ArrayRef<LaneAccess> accesses, LineCounters &counters);

/// Sums the counters of each instruction.
std::vector<LineCounters> countByLine(const Program &program, llvm::ArrayRef<LineCounters> counts);

} // namespace despina::sim
