// The persist pass. See Passes.td.

#include "analysis/Aliasing.h"
#include "analysis/HostExprs.h"
#include "analysis/Loops.h"
#include "analysis/ProgramIds.h"
#include "ir/Options.h"
#include "ir/Remarks.h"
#include "passes/producer/Producer.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// The ops that a value is computed from, in order, back to launch invariants, loop variables and
/// program ids. Fails if that takes anything but scalar arithmetic.
LogicalResult collectArithmetic(Value value, SetVector<Operation *> &ops) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return success(isLaunchInvariant(value) || loopCountedBy(value));
  if (ops.contains(op) || isLaunchInvariant(value))
    return success();
  if (!isMemoryEffectFree(op) || op->getNumRegions() || ops.size() > 256 ||
      llvm::any_of(op->getOperands(),
                   [&](Value operand) { return failed(collectArithmetic(operand, ops)); }))
    return failure();
  ops.insert(op);
  return success();
}

/// Whether some loop's bounds follow the program's first coordinate and its length varies, as under
/// a causal mask.
bool workIsTriangular(func::FuncOp kernel) {
  AffineAnalysis affine;
  auto followsFirstId = [](Value symbol) {
    SetVector<Operation *> ops;
    return succeeded(collectArithmetic(symbol, ops)) && llvm::any_of(ops, [](Operation *op) {
             auto id = dyn_cast<ProgramIdOp>(op);
             return id && id.getAxis() == 0;
           });
  };
  return anyOp(kernel, [&](Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    std::optional<int64_t> step = loop ? getConstantIntValue(loop.getStep()) : std::nullopt;
    if (!step)
      return false;
    // A loop that strides by the number of programs is already spreading the work.
    Polynomial length =
        affine.polynomialOf(loop.getUpperBound()) - affine.polynomialOf(loop.getLowerBound());
    return llvm::any_of(length.terms(), [&](const Polynomial::Term &term) {
      bool isId = term.symbols.size() == 1 && term.symbols[0].getDefiningOp<ProgramIdOp>();
      return llvm::any_of(term.symbols, followsFirstId) &&
             !(isId && std::abs(term.coefficient) * 8 < *step);
    });
  });
}

/// Whether the length of a loop of products comes from memory. No fixed order shares such programs
/// out as evenly as the GPU does, which starts a block wherever one has ended.
bool workComesFromMemory(func::FuncOp kernel) {
  AffineAnalysis affine;
  return anyOp(kernel, [&](Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop || !holds<AcquireOp>(loop))
      return false;
    Polynomial length =
        affine.polynomialOf(loop.getUpperBound()) - affine.polynomialOf(loop.getLowerBound());
    return !length.allSymbols([](Value symbol) {
      SetVector<Operation *> ops;
      return succeeded(collectArithmetic(symbol, ops));
    });
  });
}

/// Whether a loop of products runs only where one function of the program's ids is less than
/// another, as on one side of a diagonal. A block that strides through the grid would keep meeting
/// the same side.
bool workIsOnOneSide(func::FuncOp kernel) {
  auto followsIds = [](Value value) {
    SetVector<Operation *> ops;
    return succeeded(collectArithmetic(value, ops)) &&
           llvm::any_of(ops, llvm::IsaPred<ProgramIdOp>);
  };
  return anyOp(kernel, [&](Operation *op) {
    auto branch = dyn_cast<scf::IfOp>(op);
    SetVector<Operation *> ops;
    return branch && holds<scf::ForOp>(branch) && holds<AcquireOp>(branch) &&
           succeeded(collectArithmetic(branch.getCondition(), ops)) &&
           llvm::any_of(ops, [&](Operation *step) {
             return isa<arith::CmpIOp>(step) && llvm::all_of(step->getOperands(), followsIds);
           });
  });
}

/// Whether a program may store to one element twice. Two runs of it would then race.
bool mayOverwrite(func::FuncOp kernel, Aliasing &aliasing) {
  SmallVector<StoreOp> earlier;
  return anyOp(kernel, [&](Operation *op) {
    auto store = dyn_cast<StoreOp>(op);
    if (!store)
      return isa<StoreViewOp>(op) && cast<StoreViewOp>(op).getOverwrites();
    for (Operation *loop = op; (loop = loop->getParentOfType<LoopLikeOpInterface>());)
      if (aliasing.mayOverlap(store, store, loop))
        return true;
    earlier.push_back(store);
    return llvm::any_of(llvm::drop_end(earlier), [&](StoreOp other) {
      return aliasing.mayAlias(other.getPtr(), store.getPtr());
    });
  });
}

/// Whether two blocks can go through their programs in step, and either can tell the other's
/// origins. The last program may then run twice, which must do no harm.
bool suitsClusters(func::FuncOp kernel) {
  Aliasing aliasing(kernel);
  if (!holds<CopyViewOp>(kernel) || !holds<scf::ForOp>(kernel) || mayOverwrite(kernel, aliasing))
    return false;
  return !anyOp(kernel, [&](Operation *op) {
    if (std::optional<Access> access = Access::of(op);
        access && access->reads && aliasing.isWritten(access->pointers))
      return true;
    // Work between products sets such a loop's pace, and keeping two blocks in step only slows it.
    if (auto dot = dyn_cast<WarpgroupDotOp>(op))
      return isTile(dot.getLhs());
    auto copy = dyn_cast<CopyViewOp>(op);
    if (!copy && !isa<AcquireOp>(op))
      return false;
    for (Operation *around = op->getParentOp(); around != kernel; around = around->getParentOp())
      if (!isa<scf::ForOp>(around) ||
          !llvm::all_of(around->getOperands().take_front(3), isLaunchInvariant))
        return true;
    SetVector<Operation *> ops;
    return copy && llvm::any_of(copy.getOrigin(),
                                [&](Value value) { return failed(collectArithmetic(value, ops)); });
  });
}

/// Lets a copy in a loop be shared whenever the other block of the cluster wants the same window.
void shareIfSame(CopyViewOp copy, ArrayRef<Value> partnerIds) {
  SetVector<Operation *> ops;
  for (Value value : copy.getOrigin())
    (void)collectArithmetic(value, ops);

  // Each op is repeated beside its original, so that what was outside the loop stays there.
  IRMapping partner;
  for (Operation *op : ops) {
    if (auto id = dyn_cast<ProgramIdOp>(op))
      partner.map(id.getResult(), partnerIds[id.getAxis()]);
    else
      OpBuilder(op).clone(*op, partner);
  }
  ImplicitLocOpBuilder b(copy.getLoc(), copy);
  Value same = arith::ConstantIntOp::create(b, true, 1);
  for (Value ours : copy.getOrigin())
    same = arith::AndIOp::create(
        b, same,
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, ours, partner.lookupOrDefault(ours)));
  auto branch = scf::IfOp::create(b, same, /*withElseRegion=*/true);
  cast<CopyViewOp>(branch.getThenBodyBuilder().clone(*copy)).setMulticast(true);
  copy->moveBefore(branch.elseYield());
}

} // namespace

namespace despina {

bool programsAreIndependent(func::FuncOp kernel) {
  return !anyOp(kernel, [](Operation *op) {
    return isa<scf::WhileOp, CompareExchangeOp, AwaitEarlierOp, BlockIdOp, ScratchOp, PrintOp,
               AssertOp>(op) ||
           (isa<InlineAsmOp>(op) && (!isMemoryEffectFree(op) || !isTile(op->getResult(0))));
  });
}

LogicalResult runPersist(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  if (!holds<AcquireOp>(kernel) || !programsAreIndependent(kernel) || workComesFromMemory(kernel) ||
      workIsOnOneSide(kernel) || isAtMost(Crowding::Alone, module))
    return success();
  KernelOptions options = KernelOptions::of(module);
  bool clustered = options.target.has(Feature::Multicast) && options.isEnabled("multicast") &&
                   suitsClusters(kernel);
  bool paired = !clustered && workIsTriangular(kernel);
  SmallVector<CopyViewOp> streams;
  kernel.walk([&](CopyViewOp copy) {
    if (copy->getParentOp() != kernel)
      streams.push_back(copy);
  });

  Block &body = kernel.front();
  Operation *start = gatherPreamble(kernel);
  ImplicitLocOpBuilder b(kernel.getLoc(), start);
  auto constant = [&](int value) -> Value { return arith::ConstantIntOp::create(b, value, 32); };
  Value one = constant(1), two = constant(2), width = NumProgramsOp::create(b, 0), count = width;
  for (unsigned axis : {1, 2})
    count = arith::MulIOp::create(b, count, NumProgramsOp::create(b, axis));
  Value first = BlockIdOp::create(b), stride = NumBlocksOp::create(b), stop = count;
  if (paired) {
    first = arith::MulIOp::create(b, first, two);
    stride = arith::MulIOp::create(b, stride, two);
  } else if (clustered) {
    stop = arith::AddIOp::create(b, count, arith::RemSIOp::create(b, count, two));
  }

  auto enter = [&](Value from, Value to, Value step) {
    auto loop = scf::ForOp::create(b, from, to, step);
    attr::kNumStages.set(loop, 1);
    attr::kUnroll.set(loop, 1);
    b.setInsertionPointToStart(loop.getBody());
    return loop.getInductionVar();
  };
  Value number = enter(first, stop, stride);
  if (paired)
    number =
        enter(number, arith::MinSIOp::create(b, arith::AddIOp::create(b, number, two), count), one);
  auto idsOf = [&](Value program) {
    if (clustered)
      program = arith::MinSIOp::create(b, program, arith::SubIOp::create(b, count, one));
    return programIdsOf(b, b.getLoc(), program);
  };
  std::array<Value, 3> ids = idsOf(number), partnerIds;
  if (clustered)
    partnerIds = idsOf(arith::XOrIOp::create(b, number, one));
  if (paired) {
    // Consecutive numbers become programs from opposite ends: n - 1, 0, n - 2, 1, and so on.
    Value half = arith::ShRUIOp::create(b, ids[0], one);
    Value mirrored = arith::SubIOp::create(b, arith::SubIOp::create(b, width, one), half);
    ids[0] = arith::SelectOp::create(b, arith::TruncIOp::create(b, b.getI1Type(), ids[0]), half,
                                     mirrored);
  }
  BeginProgramOp::create(b, ids[0], ids[1], ids[2]);
  Block *each = b.getInsertionBlock();
  each->getOperations().splice(b.getInsertionPoint(), body.getOperations(), start->getIterator(),
                               body.getTerminator()->getIterator());

  if (clustered) {
    for (CopyViewOp copy : streams)
      shareIfSame(copy, partnerIds);
    attr::kClusterSize.set(module, 2);
  }
  kernel.walk([&](ProgramIdOp id) {
    id.replaceAllUsesWith(ids[id.getAxis()]);
    id.erase();
  });
  attr::kGridMode.set(module, GridMode::Persistent);
  remark(kernel) << "persistent blocks"
                 << (paired      ? ", which pair long programs with short ones"
                     : clustered ? ", in pairs that share the loads they have in common"
                                 : "");
  return success();
}

} // namespace despina
