#include "runtime/sim/Provenance.h"

#include "llvm/ADT/DenseMap.h"

namespace despina::sim {

using OriginMap = llvm::DenseMap<uint32_t, Origins>;

static constexpr Origins number{0, true, false};

static Origins either(Origins a, Origins b) {
  return {a.arguments | b.arguments, a.plain || b.plain, a.mixed || b.mixed};
}

/// A register that no instruction writes is an immediate or a special register.
static Origins originsOf(const OriginMap &origins, Register place) {
  auto found = origins.find(place.slot);
  return found == origins.end() ? number : found->second;
}

static Origins originsOfResult(const InstructionInfo &info, const OriginMap &origins,
                               const KernelInfo &kernel) {
  if (info.flow == PointerFlow::Loaded) {
    size_t index = info.loadedParameter.value_or(Origins::maxArguments);
    bool isPointer = index < std::min<size_t>(kernel.arguments.size(), Origins::maxArguments) &&
                     kernel.arguments[index].isPointer;
    return isPointer ? Origins{uint64_t(1) << index} : number;
  }
  Origins result = info.flow == PointerFlow::Choice ? Origins() : number;
  for (auto [position, read] : llvm::enumerate(info.reads)) {
    if (read.bits == 1)
      continue;
    Origins operand = originsOf(origins, read);
    if (info.flow == PointerFlow::Choice)
      result = either(result, operand);
    else if (info.flow == PointerFlow::Offset ||
             (info.flow == PointerFlow::Difference && position == 0))
      result = {result.arguments | operand.arguments, result.plain && operand.plain,
                result.mixed || operand.mixed};
    else
      result.mixed |= operand.mixed || operand.arguments != 0;
  }
  return result;
}

void traceOrigins(Program &program, const KernelInfo &kernel) {
  OriginMap origins;
  llvm::DenseMap<uint32_t, llvm::SmallVector<const InstructionInfo *, 2>> readers;
  std::vector<const InstructionInfo *> worklist;
  for (const InstructionInfo &info : llvm::reverse(program.info)) {
    if (info.writes.empty() || info.writes[0].bits != 64)
      continue;
    worklist.push_back(&info);
    for (Register write : info.writes)
      origins[write.slot] = {};
    for (Register read : info.reads)
      readers[read.slot].push_back(&info);
  }
  while (!worklist.empty()) {
    const InstructionInfo &info = *worklist.back();
    worklist.pop_back();
    Origins result = originsOfResult(info, origins, kernel);
    for (Register write : info.writes) {
      Origins &known = origins[write.slot];
      if (Origins before = std::exchange(known, either(known, result)); before != known)
        llvm::append_range(worklist, readers[write.slot]);
    }
  }
  for (InstructionInfo &info : program.info)
    if (info.address)
      info.origins = originsOf(origins, *info.address);
}

} // namespace despina::sim
