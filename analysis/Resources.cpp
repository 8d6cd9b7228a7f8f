#include "analysis/Resources.h"

#include "analysis/AccessWidth.h"
#include "analysis/shared/Moves.h"
#include "analysis/shared/SharedUses.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// Registers are handed out, and traded, in such steps.
constexpr unsigned kRegisterStep = 8;

Budget::Budget(const KernelOptions &options, unsigned blocks, bool hasProducer)
    : sharedBytes(options.target.maxSharedBytes(blocks)) {
  const Architecture::Limits &limits = options.target->limits;
  unsigned warps = options.numWarps + hasProducer * kGroupWarps;
  unsigned even = llvm::alignDown(limits.registers / (blocks * warps * kWarpSize), kRegisterStep);
  registers = launchRegisters =
      std::min(even, options.maxRegisters ? options.maxRegisters : limits.threadRegisters);
  if (!hasProducer || even > limits.threadRegisters)
    return;
  // The producer needs 32, and keeps what the others cannot divide.
  constexpr unsigned kLeast = 32;
  registers =
      llvm::alignDown((even * warps - kLeast * kGroupWarps) / options.numWarps, kRegisterStep);
  producerRegisters = (even * warps - registers * options.numWarps) / kGroupWarps;
}

Budget Budget::of(Operation *op) {
  auto module = isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  KernelOptions options = KernelOptions::of(module);
  if (!holds<SpecializeOp>(module))
    return Budget(options);
  // One warpgroup cannot keep the tensor cores busy, so it leaves room for a second block.
  bool inPairs =
      options.numWarps == kGroupWarps &&
      attr::kSharedBytes.of(module).value_or(0) <= int(options.target.maxSharedBytes(2)) &&
      !isAtMost(Crowding::Alone, module);
  return Budget(options, inPairs ? 2 : 1, /*hasProducer=*/true);
}

unsigned despina::residentBlocks(Target target, unsigned warps, unsigned sharedBytes,
                                 unsigned registers) {
  const Architecture::Limits &limits = target->limits;
  // Each of the four schedulers has a quarter of the registers, for its own warps.
  unsigned perWarp = llvm::alignTo(std::max(registers, 1u), kRegisterStep) * kWarpSize;
  unsigned heldWarps = std::min(limits.warps, limits.registers / 4 / perWarp * 4);
  return std::min({limits.blocks, heldWarps / warps,
                   limits.sharedBytes / (sharedBytes + limits.reservedSharedBytes)});
}

unsigned despina::registersOf(Value value) {
  if (!isa<RankedTensorType, IntegerType, FloatType, PointerType>(value.getType()))
    return 0;
  unsigned count = isTile(value) ? layoutOf(value).numLiveRegisters() : 1;
  return llvm::divideCeil(count * elementBytes(value.getType()), 4);
}

namespace {

/// Whether an op's results are its operands' registers under other names, or are made from them
/// only where they are used.
bool holdsNothing(Operation *op) {
  return attr::kFused.isOn(op) || isa<SplatOp, arith::ConstantOp>(op) ||
         (isa<BroadcastOp, ReshapeOp, PermuteOp, ConvertOp>(op) &&
          (!isMove(op) || MovePlan::of(op).isFree()));
}

/// What is left of a value once the back end has been at it.
double keptOf(Value value, const DenseSet<Value> &indices) {
  // Half of the scalars go to the uniform registers, or stay in the parameters.
  if (!isTile(value))
    return value.getDefiningOp() || !isa<func::FuncOp>(value.getParentBlock()->getParentOp())
               ? registersOf(value) / 2.0
               : 0;
  // Indices become a base and constants, and masks become predicates.
  Type element = getElementTypeOrSelf(value);
  if (element.isInteger(1))
    return layoutOf(value).numLiveRegisters() / 16.0;
  if (indices.contains(value) || isa<PointerType>(element))
    return std::min(registersOf(value), elementBytes(element) / 2);
  return registersOf(value);
}

} // namespace

Pressure::Pressure(func::FuncOp kernel) {
  unsigned position = 0;
  DenseSet<Value> indices;
  DenseSet<Operation *> transparent;
  kernel->walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      spans[op].first = position++;
    if (!stage.isAfterAllRegions())
      return;
    spans[op].second = position++;
    if (holdsNothing(op))
      transparent.insert(op);
    if (isMemoryEffectFree(op) && !op->getNumRegions() && !isa<DotOp, WarpgroupDotOp>(op) &&
        llvm::all_of(op->getOperands(), [&](Value x) { return !isTile(x) || indices.contains(x); }))
      indices.insert_range(op->getResults());
  });

  // Where the last op ends that needs a value's registers, for a value made at `birth`.
  auto deathOf = [&](Value value, unsigned birth) {
    unsigned death = birth;
    SetVector<Operation *> users(llvm::from_range, value.getUsers());
    for (unsigned next = 0; next < users.size(); ++next) {
      Operation *user = users[next];
      if (transparent.contains(user)) {
        users.insert_range(user->getUsers());
        continue;
      }
      death = std::max(death, isa<ReduceOp, ScanOp>(user) ? spans[user].second : spans[user].first);
      while ((user = user->getParentOp()) != kernel)
        if (isa<LoopLikeOpInterface>(user) && spans[user].first > birth)
          death = std::max(death, spans[user].second);
    }
    return death;
  };
  live.resize(position + 1);
  auto hold = [&](Value value, unsigned birth) {
    double kept = keptOf(value, indices);
    live[birth] += kept;
    live[deathOf(value, birth)] -= kept;
  };
  kernel.walk([&](Operation *op) {
    if (!transparent.contains(op))
      for (Value result : op->getResults())
        hold(result, op->getNumRegions() ? spans[op].second : spans[op].first);
    for (Region &region : op->getRegions())
      if (!region.empty())
        for (Value argument : region.getArguments())
          hold(argument, spans[op].first);
  });
  std::partial_sum(live.begin(), live.end(), live.begin());
}

unsigned Pressure::during(Operation *op) const {
  // The thread's number, the stack, and what one instruction works on.
  constexpr double kAlways = 14;
  auto [first, last] = spans.lookup(op);
  return unsigned(kAlways + *std::max_element(&live[first], &live[last] + 1));
}

Resources::Resources(ModuleOp module) {
  KernelOptions options = KernelOptions::of(module);
  func::FuncOp kernel = kernelOf(module);
  Budget budget = Budget::of(module);
  unsigned needed = Pressure(kernel).during(kernel);
  warps = options.numWarps + holds<SpecializeOp>(kernel) * kGroupWarps;
  sharedBytes = attr::kSharedBytes.of(module).value_or(0);
  registers =
      budget.producerRegisters ? budget.launchRegisters : std::min(needed, budget.registers);
  spilled = needed - std::min(needed, budget.registers);
  blocks = residentBlocks(options.target, warps, sharedBytes, registers);
}
