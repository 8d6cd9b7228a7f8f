#include "runtime/sim/ProductRegisters.h"

#include "runtime/sim/Messages.h"

namespace despina::sim {

void ProductRegisters::reset(uint32_t registerWords) {
  groups = {};
  states.assign(registerWords / warpSize, {});
  fences = 0;
}

void ProductRegisters::check(Warp &warp, const InstructionInfo &info) {
  if (info.isProduct)
    return;
  auto report = [&](const char *verb, const State &state) {
    warp.fault(KernelFault::Kind::Race, firstLane(warp.active),
               llvm::Twine("race: this ") + verb + " a register that a `wgmma` may still be using",
               "that product is at " + describeInstruction(warp.grid.program, state.product) +
                   "\nit needs a `wgmma.commit_group` and a `wgmma.wait_group` first");
  };
  State result;
  for (Register read : info.reads) {
    const State &state = states[read.slot / warpSize];
    bool unfinished = state.isAccumulator && state.busyUntil > groups.done;
    if (unfinished && !info.isMove)
      return report("reads", state);
    if (unfinished)
      result = state;
  }
  if (!info.isMove) {
    result.writer = warp.current;
    result.fences = fences;
  }
  for (Register write : info.writes) {
    State &state = states[write.slot / warpSize];
    if (state.busyUntil > groups.done && !(info.isMove && state.isAccumulator))
      return report("writes", state);
    state = result;
  }
}

void ProductRegisters::issue(Warp &warp, llvm::ArrayRef<Register> accumulators,
                             llvm::ArrayRef<Register> operands) {
  const Program &program = warp.grid.program;
  if (fences == 0)
    return warp.fault(KernelFault::Kind::Race, 0,
                      "race: no `wgmma.fence` comes before this product");
  for (auto [index, place] :
       llvm::enumerate(llvm::concat<const Register>(accumulators, operands))) {
    State &state = states[place.slot / warpSize];
    bool isAccumulator = index < accumulators.size();
    if (state.fences == fences)
      return warp.fault(KernelFault::Kind::Race, 0,
                        "race: this product uses a register that was written after the last "
                        "`wgmma.fence`",
                        "that write is at " + describeInstruction(program, state.writer));
    if (state.busyUntil > groups.done && state.isAccumulator != isAccumulator)
      return warp.fault(KernelFault::Kind::Race, 0,
                        "race: a register is both an accumulator and an operand of products that "
                        "may be in flight together",
                        "the other is at " + describeInstruction(program, state.product));
    state.busyUntil = warp.cluster.now;
    state.product = warp.current;
    state.isAccumulator = isAccumulator;
  }
}

} // namespace despina::sim
