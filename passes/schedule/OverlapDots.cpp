// The overlap-dots pass. See Passes.td.

#include "analysis/shared/SharedPlacement.h"
#include "ir/Remarks.h"
#include "passes/schedule/Schedule.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// A loop with late ops has twice the code, so it must be quicker by this much.
constexpr double kLeastGain = 0.08;
/// What the model does not see: the assembler's temporaries, and the places in the rings.
constexpr unsigned kSpareRegisters = 12;

struct Attempt {
  std::unique_ptr<Dependences> graph;
  Schedule schedule;
};

/// As many as cost neither a spill nor a resident block.
double registersFor(func::FuncOp kernel, const Pressure &pressure) {
  auto module = kernel->getParentOfType<ModuleOp>();
  KernelOptions options = KernelOptions::of(module);
  if (holds<SpecializeOp>(kernel))
    return Budget::of(kernel).registers - kSpareRegisters;
  unsigned blocks = residentBlocks(options.target, options.numWarps, SharedPlacement(module).bytes,
                                   pressure.during(kernel) + kSpareRegisters);
  return Budget(options, std::max(blocks, 1u)).registers - kSpareRegisters;
}

/// Tries delaying the last of a loop's sums, then the last two, and so on. Its tallies go with
/// them.
void tryLateOps(scf::ForOp loop, ArrayRef<unsigned> tallies, Attempt &best, double registers) {
  SmallVector<unsigned> sums(tallies);
  for (Operation &op : llvm::reverse(*loop.getBody()))
    for (OpOperand &use : op.getUses())
      if (use.getOwner() == loop.getBody()->getTerminator() && shapeOf(use.get()).size() == 2 &&
          !llvm::is_contained(shapeOf(use.get()), 1))
        sums.push_back(use.getOperandNumber());

  double bar = best.schedule.clocks * (1 - kLeastGain);
  bool lacksRegisters = false;
  for (size_t count = tallies.size() + 1; count <= sums.size(); ++count) {
    std::optional<LateOps> late = best.graph->delaying(ArrayRef(sums).take_front(count));
    if (!late || llvm::all_of(loop.getOps<WarpgroupDotOp>(),
                              [&](Operation *dot) { return late->contains(dot); }))
      continue;
    auto graph = std::make_unique<Dependences>(*loop.getBody(), best.graph->pressure, *late);
    Schedule rotated = schedule(*graph, registers);
    lacksRegisters |= rotated.registers > registers;
    if (rotated.clocks < bar && rotated.registers <= registers) {
      bar = rotated.clocks;
      best = {std::move(graph), rotated};
    }
  }
  if (lacksRegisters && best.graph->late.empty())
    refusal(loop) << "its trips do not overlap: registers would not hold two trips' tiles";
}

void overlap(Block &block, double registers, bool mayRotate) {
  auto loop = mayRotate ? dyn_cast<scf::ForOp>(block.getParentOp()) : nullptr;
  SmallVector<unsigned> tallies = loop ? splitTallies(loop) : SmallVector<unsigned>();
  Pressure pressure(block.getParent()->getParentOfType<func::FuncOp>());
  Attempt best{std::make_unique<Dependences>(block, pressure)};
  best.schedule = schedule(*best.graph, registers);
  if (loop)
    tryLateOps(loop, tallies, best, registers);

  bool rotates = !best.graph->late.empty();
  for (Operation *op : best.schedule.order)
    if (best.graph->isLate(op) && llvm::is_contained(op->getUsers(), block.getTerminator()))
      despina::remark(op) << "runs one trip late, beside the work on the next trip's first product";
  for (Block *made : expand(*best.graph, best.schedule))
    placeWaits(*made, /*mayCarry=*/!rotates);
}

} // namespace

namespace despina {

LogicalResult runOverlapDots(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  // Outer blocks go first, since an inner loop may leave a wait after itself.
  SmallVector<Block *> blocks;
  kernel.walk<WalkOrder::PreOrder>([&](Block *block) {
    if (!block->getOps<DotWaitOp>().empty())
      blocks.push_back(block);
  });
  if (blocks.empty())
    return success();
  kernel.walk([](DotWaitOp wait) {
    wait.replaceAllUsesWith(wait.getValues());
    wait.erase();
  });

  double registers = registersFor(kernel, Pressure(kernel));
  bool mayRotate = KernelOptions::of(module).isEnabled("rotate-dots");
  for (Block *block : blocks)
    overlap(*block, registers, mayRotate && !holds<BeginProgramOp>(block->getParentOp()));
  return success();
}

} // namespace despina
