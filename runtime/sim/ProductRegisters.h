// Guards the registers that `wgmma` uses, from its issue to the wait for it.
//
// A `mov` is taken to rename a register, not to read it: LLVM puts such moves around inline
// assembly and at the ends of loops, and the assembler removes them.

#pragma once

#include "runtime/sim/Clock.h"

#include "llvm/ADT/ArrayRef.h"

namespace despina::sim {

class ProductRegisters {
public:
  /// Checks the instruction that `warp` is about to execute.
  void check(Warp &warp, const InstructionInfo &info);
  void issue(Warp &warp, llvm::ArrayRef<Register> accumulators, llvm::ArrayRef<Register> operands);
  void fence() { ++fences; }
  void reset(uint32_t registerWords);

  CommitQueue groups;

private:
  struct State {
    Time busyUntil = 0;    ///< The time of the last product that uses it.
    uint32_t product = 0;  ///< That product's instruction.
    uint32_t writer = 0;   ///< The last ordinary instruction that wrote it...
    uint32_t fences = ~0U; ///< ...and how many fences came before that.
    bool isAccumulator = false;
  };
  std::vector<State> states; ///< One for each row of the register file.
  uint32_t fences = 0;
};

} // namespace despina::sim
