#include "analysis/Resources.h"

#include "analysis/shared/Moves.h"
#include "analysis/shared/SharedUses.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// Registers are handed out, and traded, in such steps.
constexpr unsigned kRegisterStep = 8;

Budget::Budget(const KernelOptions &options, unsigned blocks, unsigned producerNeeds)
    : sharedBytes(options.target.maxSharedBytes(blocks)) {
  const Architecture::Limits &limits = options.target->limits;
  unsigned warps = options.numWarps + (producerNeeds ? kGroupWarps : 0);
  unsigned even = llvm::alignDown(limits.registers / (blocks * warps * kWarpSize), kRegisterStep);
  registers = launchRegisters =
      std::min(even, options.maxRegisters ? options.maxRegisters : limits.threadRegisters);
  if (!producerNeeds || even > limits.threadRegisters)
    return;
  // The producer also keeps what the others cannot divide.
  registers = llvm::alignDown((even * warps - producerNeeds * kGroupWarps) / options.numWarps,
                              kRegisterStep);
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
  // Each copy in flight from a gathered row has a pointer of its own.
  bool gathers = anyOp(module, [](Operation *op) {
    auto copy = dyn_cast<CopyAsyncOp>(op);
    return copy && isa_and_nonnull<AcquireOp>(copy.getBuffer().getDefiningOp()) &&
           isBulkRing(copy.getBuffer().getDefiningOp()->getOperand(0)) &&
           layoutOf(copy.getPtr()).numLiveRegisters() > 4 * copy.getRun();
  });
  return Budget(options, inPairs ? 2 : 1, gathers ? 56 : 32);
}

bool despina::mustKeepItsWarps(ModuleOp module) {
  // Assembly may work across threads, or read a special register such as `%tid`.
  return KernelOptions::of(module).maxRegisters || anyOp(module, [](Operation *op) {
           auto assembly = dyn_cast<InlineAsmOp>(op);
           return assembly && (!assembly.getIsPure() || assembly.getText().contains('%'));
         });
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

/// The thread's number, the stack, and what one instruction works on.
constexpr double kAlways = 14;
/// How far the assembler moves work, in positions, of which each op has two.
constexpr unsigned kLookAhead = 128;

static bool holdsNothing(Operation *op) {
  return attr::kFused.isOn(op) || isa<SplatOp, TransposeBufferOp, arith::ConstantOp>(op) ||
         (isa<BroadcastOp, ReshapeOp, PermuteOp, ConvertOp>(op) &&
          (!isMove(op) || MovePlan::of(op).isFree()));
}

double Pressure::keptOf(Value value) const {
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
  // Narrow elements share a register only if one instruction loads them.
  if (auto load = value.getDefiningOp<LoadOp>();
      load && std::min(load.getRun(), load.getMask() ? load.getMaskRun() : 16) == 1)
    return std::max(registersOf(value), layoutOf(value).numLiveRegisters());
  return registersOf(value);
}

Pressure::Pressure(func::FuncOp kernel, bool asAssembled) {
  unsigned position = 0;
  SmallVector<unsigned> meetings;
  kernel->walk([&](Operation *op, const WalkStage &stage) {
    if (op->getNumRegions() || (isMove(op) && !holdsNothing(op)) ||
        isa<DotOp, WarpgroupDotOp, DotWaitOp>(op))
      meetings.push_back(position);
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

  // The assembler computes elementwise work a register at a time, as its users ask. It holds a
  // whole tile only for users that some exchange or product keeps apart.
  DenseMap<Operation *, std::pair<unsigned, unsigned>> demands;
  if (asAssembled)
    kernel->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      bool computes = op->getNumResults() && isTile(op->getResult(0)) && isElementwise(op) &&
                      !movedBy(op) && !isIndex(op->getResult(0));
      if (op->use_empty() || (!computes && !transparent.contains(op)))
        return;
      unsigned first = position, last = 0;
      for (Operation *user : op->getUsers()) {
        auto [from, to] = demands.lookup_or(user, std::pair(spans[user].first, spans[user].first));
        first = std::min(first, from), last = std::max(last, to);
      }
      unsigned birth = transparent.contains(op) ? first : spans[op].first;
      bool isNear = transparent.contains(op) || last - birth < kLookAhead;
      if (!computes ||
          (isNear && llvm::lower_bound(meetings, birth) == llvm::lower_bound(meetings, last))) {
        transparent.insert(op);
        demands[op] = {first, last};
      } else {
        transparent.erase(op);
        spans[op] = {birth, birth};
      }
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
      unsigned end = isa<ReduceOp, ScanOp>(user) ? spans[user].second : spans[user].first;
      for (Operation *around; (around = user->getParentOp()) != kernel; user = around) {
        if (spans[around].first <= birth)
          break;
        // What only the second side of a branch needs is not held through the first.
        if (isa<LoopLikeOpInterface>(around))
          end = spans[around].second;
        else if (user->getParentRegion()->getRegionNumber())
          end = spans[around].first;
      }
      death = std::max(death, end);
    }
    return death;
  };
  live.resize(position + 1);
  auto hold = [&](Value value, unsigned birth) {
    double kept = keptOf(value);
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
  auto [first, last] = spans.lookup(op);
  return unsigned(kAlways + *std::max_element(&live[first], &live[last] + 1));
}

double Pressure::atStartOf(Operation *op) const { return kAlways + live[spans.lookup(op).first]; }

/// ptxas takes more registers than a thread needs where that hides latency, and fewer where it can
/// put loads off. The shares are fitted to what it does.
static unsigned registersTaken(func::FuncOp kernel) {
  double loaded = 0, fetched = 0, scanned = 0, widest = 0, work = 0, loopRows = 0;
  DenseMap<Operation *, double> rowsIn;
  kernel.walk([&](Operation *op) {
    if (!op->getNumOperands() || !isTile(op->getOperand(0)))
      return;
    Layout layout = layoutOf(op->getOperand(0));
    TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp, CopyAsyncOp>([&](auto access) {
      uint32_t across = layout.registers().support() & ~layout.space().mask(access.getAxis());
      double rows = 1 << std::popcount(across);
      work += rows / 2;
      if (auto loop = op->getParentOfType<scf::ForOp>())
        loopRows = std::max(loopRows, rowsIn[loop] += rows);
    });
    if (isa<LoadOp>(op)) {
      loaded += registersOf(op->getResult(0));
    } else if (isa<ScanOp>(op)) {
      scanned = std::max<double>(scanned, registersOf(op->getOperand(0)));
    } else if (isa<DotOp>(op) && op->getOperand(1).getDefiningOp<SliceOp>()) {
      fetched += registersOf(op->getOperand(0)) + registersOf(op->getOperand(1));
    } else if (op->getNumResults() && isElementwise(op) && !movedBy(op) &&
               isa<FloatType>(getElementTypeOrSelf(op->getResult(0)))) {
      widest = std::max<double>(widest, layout.numLiveRegisters());
      work += layout.numLiveRegisters() / 16.0;
    }
  });

  // A scan keeps its source, and most steps of a product are fetched at once.
  double taken = Pressure(kernel, /*asAssembled=*/true).during(kernel) + scanned + fetched * 2 / 3;
  // Elements that never meet are worked on several at a time.
  if (!holds<ReduceOp>(kernel))
    taken += std::min(widest, 16.0) / 4;
  // So many cost no resident warp, and it uses them if there is work enough to interleave.
  KernelOptions options = KernelOptions::of(kernel);
  const Architecture::Limits &limits = options.target->limits;
  double free =
      limits.registers / kWarpSize / std::min(limits.warps, limits.blocks * options.numWarps) - 2;
  // A loop keeps the addresses of a few more rows.
  if (holds<scf::ForOp>(kernel))
    return std::lround(std::max(taken + 1 + 3 * std::clamp(loopRows - 2, 0.0, 2.0), free));
  // With no loop there are no counters, and a quarter of many loads can start late.
  taken -= 3 + std::clamp(loaded - 8, 0.0, 48.0) / 4;
  return std::lround(taken + std::clamp(free - taken, 0.0, work));
}

Resources::Resources(ModuleOp module) {
  KernelOptions options = KernelOptions::of(module);
  func::FuncOp kernel = kernelOf(module);
  Budget budget = Budget::of(module);
  unsigned needed = Pressure(kernel).during(kernel);
  warps = options.numWarps + holds<SpecializeOp>(kernel) * kGroupWarps;
  sharedBytes = attr::kSharedBytes.of(module).value_or(0);
  registers = budget.producerRegisters ? budget.launchRegisters
                                       : std::min(registersTaken(kernel), budget.registers);
  spilled = needed - std::min(needed, budget.registers);
  blocks = residentBlocks(options.target, warps, sharedBytes, registers);
}
