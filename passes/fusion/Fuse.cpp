// The fuse pass: marks the ops whose elements are better computed as their users ask for them.

#include "analysis/shared/Moves.h"
#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Options.h"
#include "ir/Remarks.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// The emitter recurses along a chain, so a longer one is cut.
constexpr unsigned kLongestChain = 96;

/// Where a fused op's elements come to be computed.
struct Demand {
  /// The first op in the same block that stays in place and asks for them.
  Operation *first = nullptr;
  bool hasOthers = false; ///< Whether any other op does.
  bool leavesBlock = false;
  bool entersLoop = false;
  unsigned depth = 0; ///< How many fused ops ask in turn.
};

class Fuser {
public:
  void run(func::FuncOp kernel);

private:
  bool isIndex(Value value) const { return !isTile(value) || indices.contains(value); }
  Demand demandOn(Operation *op) const;
  unsigned bytesKeptAlive(Operation *op) const;
  bool shouldFuse(Operation *op, const Demand &demand) const;

  /// Tiles that come from ranges and scalars alone: offsets, pointers and masks.
  DenseSet<Value> indices;
  DenseMap<Operation *, Demand> fused;
};

} // namespace

static bool isFused(Operation *op) { return op && attr::kFused.isOn(op); }

static unsigned registerBytes(Value value) {
  return isTile(value) ? layoutOf(value).numLiveRegisters() * elementBytes(value.getType()) : 0;
}

/// Whether an op only gives new names to registers.
static bool isWeightless(Operation *op) {
  return isa<arith::ConstantOp, SplatOp, BroadcastOp, RangeOp>(op) ||
         (isMove(op) && MovePlan::of(op).isFree());
}

static bool isPiecewise(Operation *op) {
  return op->getNumResults() && isTile(op->getResult(0)) && isMemoryEffectFree(op) &&
         (isElementwise(op) || isWeightless(op));
}

/// Work may be put off past these. Past products and the steps of rings it may not: the passes
/// that pipeline have put it where it overlaps them.
static bool canBePassed(Operation *op) {
  return isFused(op) || isElementwise(op) || isMove(op) ||
         isa<LoadOp, PrefetchOp, StoreOp, ReduceOp, ScanOp>(op);
}

Demand Fuser::demandOn(Operation *op) const {
  Demand demand;
  auto meet = [&](Operation *asker) {
    demand.hasOthers |= demand.first && asker && demand.first != asker;
    if (asker && (!demand.first || asker->isBeforeInBlock(demand.first)))
      demand.first = asker;
  };
  for (Operation *user : op->getUsers()) {
    bool isNested = user->getBlock() != op->getBlock();
    demand.leavesBlock |= isNested;
    for (Operation *around = user; around->getBlock() != op->getBlock();) {
      around = around->getParentOp();
      demand.entersLoop |= isa<LoopLikeOpInterface>(around);
    }
    auto through = fused.find(user);
    if (through == fused.end()) {
      meet(isNested ? nullptr : user);
      continue;
    }
    const Demand &further = through->second;
    meet(isNested ? nullptr : further.first);
    demand.hasOthers |= further.hasOthers;
    demand.leavesBlock |= further.leavesBlock;
    demand.entersLoop |= further.entersLoop;
    demand.depth = std::max(demand.depth, further.depth + 1);
  }
  return demand;
}

/// Of the operands that would be dead by now, had the op been computed where it stands.
unsigned Fuser::bytesKeptAlive(Operation *op) const {
  unsigned bytes = 0;
  for (Value operand : llvm::SmallSetVector<Value, 4>(llvm::from_range, op->getOperands())) {
    bool diesHere = llvm::all_of(operand.getUsers(), [&](Operation *user) {
      return user->getBlock() == op->getBlock() && !op->isBeforeInBlock(user);
    });
    if (diesHere && !isIndex(operand) && !operand.getDefiningOp<BroadcastOp>())
      bytes += registerBytes(operand);
  }
  return bytes;
}

bool Fuser::shouldFuse(Operation *op, const Demand &demand) const {
  if (demand.depth >= kLongestChain || !isPiecewise(op))
    return false;
  // A fused read of shared memory happens when its user does, and the buffer may not last.
  bool readsBuffer = llvm::any_of(op->getOperands(), [](Value operand) {
    return operand.getDefiningOp<FetchOp>() && isFused(operand.getDefiningOp());
  });
  if (!readsBuffer && isWeightless(op))
    return true;
  if (isIndex(op->getResult(0)))
    return !demand.entersLoop;
  if (demand.leavesBlock || !demand.first || (readsBuffer && demand.hasOthers))
    return false;

  bool waits = false;
  for (Operation *at = op->getNextNode(); at != demand.first; at = at->getNextNode()) {
    bool isScalar = llvm::none_of(at->getResultTypes(), llvm::IsaPred<RankedTensorType>) &&
                    !at->getNumRegions() && isMemoryEffectFree(at);
    if (isFused(at) || isScalar)
      continue;
    if (!canBePassed(at))
      return false;
    waits = true;
  }
  return !waits || (!readsBuffer && bytesKeptAlive(op) <= registerBytes(op->getResult(0)));
}

void Fuser::run(func::FuncOp kernel) {
  SmallVector<Operation *> ops;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    if (llvm::all_of(op->getOperands(), [&](Value x) { return isIndex(x); }) && isPiecewise(op))
      indices.insert_range(op->getResults());
  });

  llvm::MapVector<Operation *, unsigned> chains;
  for (Operation *op : llvm::reverse(ops)) {
    if (op->getNumResults() == 0 || !isTile(op->getResult(0)))
      continue;
    Demand demand = demandOn(op);
    if (!isFused(op) && !shouldFuse(op, demand))
      continue;
    attr::kFused.set(op);
    fused[op] = demand;
    if (isElementwise(op) && !isIndex(op->getResult(0)))
      ++chains[demand.first];
  }
  for (auto [end, length] : llvm::reverse(chains))
    if (length > 1)
      despina::remark(end) << length << " operations are fused into this one";
}

namespace despina {

LogicalResult runFuse(ModuleOp module) {
  Fuser().run(kernelOf(module));
  return success();
}

} // namespace despina
