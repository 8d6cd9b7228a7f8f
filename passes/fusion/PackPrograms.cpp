// The pack-programs pass. See Passes.td.

#include "analysis/ProgramIds.h"
#include "analysis/shared/Exchanges.h"
#include "ir/Layout.h"
#include "ir/Options.h"
#include "ir/Remarks.h"
#include "passes/fusion/ProgramAxis.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// An H100 starts a block every 0.6 ns, in which its memory moves 1.8 KB. Four warps with eight
/// elements a thread outlast that.
constexpr unsigned kWarps = 4, kRegisters = 8;
/// A crowded launch then still has two blocks for each multiprocessor.
constexpr unsigned kMostPrograms = 32;
/// A program of more ops than this takes long enough, however small its tiles.
constexpr unsigned kLongProgram = 256;
/// About the instructions that all of a GPU's warps issue while it starts one block. A program that
/// may skip more than this had better keep its branch.
constexpr unsigned kSkippedWork = 512;

static bool diverges(Operation *op, const VaryingValues &varying) {
  auto branch = dyn_cast<scf::IfOp>(op);
  return branch && varying.contains(branch.getCondition());
}

/// Whether only some programs may run an op.
static bool isSkippable(Operation *op, const VaryingValues &varying) {
  Operation *around = op->getParentOp();
  return around && (diverges(around, varying) || isSkippable(around, varying));
}

static bool canRunSideBySide(Operation *op, const VaryingValues &varying) {
  if (isa<scf::WhileOp, CompareExchangeOp, InlineAsmOp, AwaitEarlierOp, StartLaterOp, PrintOp,
          ScratchOp, DotOp, WarpgroupDotOp>(op))
    return false;
  // One program may be waiting for another.
  if (auto load = dyn_cast<LoadOp>(op);
      load ? load.getIsVolatile() : isa<AtomicOp>(op) && !op->use_empty())
    return false;
  auto loop = dyn_cast<scf::ForOp>(op);
  if (loop && llvm::any_of(loop->getOperands().take_front(loop.getNumControlOperands()),
                           [&](Value bound) { return varying.contains(bound); }))
    return false;
  if (loop && isSkippable(loop, varying))
    return false;
  // A combiner works on scalars, and must be the same for every program.
  bool isInCombiner = op->getParentOfType<ReduceOp>() || op->getParentOfType<ScanOp>();
  if (isInCombiner && (varying.reach(op) || isa<LoadOp, StoreOp, AtomicOp, ProgramIdOp>(op)))
    return false;
  // Even an op that does not vary now will if its operands come from under a mask.
  return takesProgramAxis(op) || isa<HintOp, AssumeOp, RequireOp, YieldOp>(op) ||
         !op->getNumOperands();
}

static Packing choosePacking(func::FuncOp kernel, const VaryingValues &varying,
                             const KernelOptions &options) {
  unsigned registers = 1, ops = 0, skipped = 0, wanted = kRegisters, most = kMostPrograms;
  kernel.walk([&](Operation *op) {
    ++ops;
    bool maySkip = isSkippable(op, varying);
    for (Value result : op->getResults()) {
      unsigned own = isTile(result) ? layoutOf(result).numRegisters() : 1;
      if (maySkip || varying.contains(result))
        registers = std::max(registers, own);
      if (maySkip && !isa<SplatOp, BroadcastOp, ReshapeOp, arith::ConstantOp>(op))
        skipped += own * options.numWarps;
    }
    // The programs of a thread share each barrier, and many of the shuffles before it.
    if (isa<ReduceOp>(op) && exchangeBytes(op))
      wanted = 2 * kRegisters;
    // They may run for long, and a few large blocks then leave most of the GPU idle at the end.
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && !loop.getStaticTripCount())
      most = kWarps;
  });
  bool fillsBlock = options.numWarps >= kWarps && registers >= kRegisters;
  if (fillsBlock || skipped > kSkippedWork ||
      registers * options.numWarps > 2 * kWarps * kRegisters)
    return {};
  Packing packing{std::max(kWarps / options.numWarps, 1u)};
  if (ops < kLongProgram && !options.maxRegisters)
    packing.overRegisters =
        std::clamp(wanted / registers, 1u, std::min(kRegisters, most / packing.overWarps));
  return packing;
}

namespace {

/// Makes a program do nothing where a condition is false, with masks in place of branches.
struct Predicator {
  /// `isShared` says that some program of the block is sure to run these ops.
  void guard(Block &block, Value condition, bool isShared) {
    for (Operation &op : llvm::make_early_inc_range(block))
      guard(&op, condition, isShared);
  }

  void guard(Operation *op, Value condition, bool isShared) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    auto like = [&](Value shaped, Value scalar) -> Value {
      return isTile(shaped) ? SplatOp::create(b, maskTypeOf(shaped.getType()), scalar) : scalar;
    };
    auto mask = [&](auto access) {
      Value all = like(access.getPtr(), condition), own = access.getMask();
      access.getMaskMutable().assign(own ? arith::AndIOp::create(b, own, all) : all);
    };
    TypeSwitch<Operation *>(op)
        .Case<LoadOp, StoreOp>([&](auto access) {
          if (!isShared || varying.reach(op))
            mask(access);
        })
        .Case([&](AtomicOp atomic) { mask(atomic); })
        .Case([&](AssertOp check) {
          Value holds = check.getCondition();
          check.getConditionMutable().assign(
              arith::OrIOp::create(b, holds, like(holds, negate(b, condition))));
        })
        // Promises need not hold where no program runs, and have been put to use by now.
        .Case<HintOp, AssumeOp>([&](auto) {
          op->replaceAllUsesWith(op->getOperands().take_front(op->getNumResults()));
          op->erase();
        })
        .Case<scf::ForOp, scf::IfOp>([&](auto) {
          if (!isShared || diverges(op, varying))
            return flatten(cast<scf::IfOp>(op), condition);
          for (Region &region : op->getRegions())
            for (Block &block : region)
              guard(block, condition, isShared);
        });
  }

  void flatten(scf::IfOp branch, Value around) {
    ImplicitLocOpBuilder b(branch.getLoc(), branch);
    Value taken = branch.getCondition();
    SmallVector<Operation *, 2> yields;
    for (auto [region, condition] :
         llvm::zip(branch->getRegions(), std::array{taken, negate(b, taken)}))
      for (Block &block : region) {
        guard(block, arith::AndIOp::create(b, around, condition), /*isShared=*/false);
        yields.push_back(block.getTerminator());
        branch->getBlock()->getOperations().splice(branch->getIterator(), block.getOperations(),
                                                   block.begin(), std::prev(block.end()));
      }
    for (auto [n, result] : llvm::enumerate(branch.getResults()))
      selections.emplace_back(result, arith::SelectOp::create(b, taken, yields[0]->getOperand(n),
                                                              yields[1]->getOperand(n)));
    flattened.push_back(branch);
  }

  static Value negate(ImplicitLocOpBuilder &b, Value condition) {
    return arith::XOrIOp::create(b, condition, arith::ConstantIntOp::create(b, 1, 1));
  }

  /// The branches' results stay in use until the end, since the analysis knows them.
  void finish() {
    for (auto [result, selected] : selections)
      result.replaceAllUsesWith(selected);
    for (scf::IfOp branch : flattened)
      branch.erase();
  }

  const VaryingValues &varying;
  SmallVector<std::pair<Value, Value>> selections;
  SmallVector<scf::IfOp> flattened;
};

} // namespace

/// Leaves one `tile.program_id`, for the program's place in its block, and masks those past the
/// end.
static void numberPrograms(func::FuncOp kernel, const VaryingValues &varying, unsigned perBlock,
                           bool speculate) {
  SmallVector<ProgramIdOp> uses;
  kernel.walk([&](ProgramIdOp id) { uses.push_back(id); });
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front());
  auto constant = [&](unsigned value) -> Value {
    return arith::ConstantIntOp::create(b, value, 32);
  };
  Value first = arith::MulIOp::create(b, BlockIdOp::create(b), constant(perBlock));
  Value number = arith::AddIOp::create(b, first, ProgramIdOp::create(b, 0));
  Value count = NumProgramsOp::create(b, 0);
  std::array<Value, 3> ids = {number};
  if (speculate && llvm::all_of(uses, [](ProgramIdOp id) { return id.getAxis() == 0; })) {
    for (unsigned axis : {1, 2})
      RequireOp::create(b, arith::SubIOp::create(b, constant(1), NumProgramsOp::create(b, axis)));
  } else {
    ids = programIdsOf(b, b.getLoc(), number);
    for (unsigned axis : {1, 2})
      count = arith::MulIOp::create(b, count, NumProgramsOp::create(b, axis));
  }

  Predicator predicator{varying};
  predicator.guard(kernel.front(),
                   arith::CmpIOp::create(b, arith::CmpIPredicate::slt, number, count), true);
  predicator.finish();
  for (ProgramIdOp id : uses) {
    id.replaceAllUsesWith(ids[id.getAxis()]);
    id.erase();
  }
}

namespace despina {

LogicalResult runPackPrograms(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  KernelOptions options = KernelOptions::of(module);
  // A failed assertion names its program by its block.
  if (options.debug || attr::kGridMode.of(module))
    return success();
  VaryingValues varying(kernel);
  Packing packing = choosePacking(kernel, varying, options);
  auto isObstacle = [&](Operation *op) { return !canRunSideBySide(op, varying); };
  if (packing.programs() == 1 || anyOp(kernel, isObstacle) || isAtMost(Crowding::Ordinary, module))
    return success();

  numberPrograms(kernel, varying, packing.programs(), options.speculate);
  addProgramAxis(kernel, packing);
  Builder builder(module);
  attr::kGridMode.set(module, GridMode::Flat);
  attr::kProgramsPerBlock.set(module, packing.programs());
  remark(kernel) << packing.programs() << " programs share each block";
  return success();
}

} // namespace despina
