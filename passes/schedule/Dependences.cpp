#include "analysis/Products.h"
#include "analysis/shared/Scratch.h"
#include "analysis/shared/SharedUses.h"
#include "passes/schedule/Schedule.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

constexpr unsigned kLargeRegisters = 8;

SmallVector<Value> despina::inputsOf(Operation *op) {
  SetVector<Value> values(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values.takeVector();
}

static bool isBulkStep(Operation *op) {
  return isa<AwaitOp, ReleaseOp>(op) && isBulkRing(op->getOperand(0));
}

/// Whether an op keeps its place among the others of which this is true.
static bool isOrdered(Operation *op) {
  return !isMemoryEffectFree(op) && !isa<WarpgroupDotOp, StageOp, FetchOp>(op) && !isBulkStep(op);
}

bool Dependences::isLight(Operation *op) const {
  if (isBulkStep(op) || isa<FetchOp>(op))
    return true;
  return isMemoryEffectFree(op) && !op->getNumRegions() && !op->hasTrait<OpTrait::IsTerminator>() &&
         !isa<DotOp>(op) &&
         (pressure.isTransparent(op) || llvm::all_of(op->getResults(), [&](Value x) {
            return !isTile(x) || pressure.isIndex(x);
          }));
}

bool Dependences::isFence(Operation *op) {
  return op->getNumRegions() &&
         holds<scf::ForOp, scf::WhileOp, WarpgroupDotOp, AwaitOp, ReleaseOp>(op);
}

void Dependences::gather(ValueRange values, bool isLateUser, Node &node) const {
  SetVector<Value> reached(llvm::from_range, values);
  for (unsigned next = 0; next < reached.size(); ++next) {
    Value value = reached[next];
    Operation *op = value.getDefiningOp();
    if (value.getParentBlock() != &block)
      continue;
    if (isLateUser && crossing.contains(value)) {
      node.reads.insert({value, 1});
    } else if (op && isLight(op)) {
      reached.insert_range(op->getOperands());
    } else {
      node.reads.insert({value, 0});
      // A product may add to one that is still running.
      auto dot = dyn_cast_or_null<WarpgroupDotOp>(node.op);
      bool isChained = dot && dot.getAcc() == value && value.hasOneUse();
      if (op)
        (isChained ? node.follows : node.awaits).insert(numbers.lookup(op));
    }
  }
}

Dependences::Dependences(Block &block, const Pressure &pressure, LateOps lateOps)
    : block(block), pressure(pressure), late(std::move(lateOps)) {
  KernelOptions options = KernelOptions::of(block.getParentOp());
  Operation *yield = block.getTerminator();
  auto isLateValue = [&](Value value) {
    auto carried = dyn_cast<BlockArgument>(value);
    if (carried && carried.getArgNumber())
      value = yield->getOperand(carried.getArgNumber() - 1);
    return isLate(value.getDefiningOp());
  };
  for (bool stage : {true, false})
    for (Operation &op : block.without_terminator()) {
      if (isLate(&op) != stage)
        continue;
      for (Value input : stage ? inputsOf(&op) : SmallVector<Value>())
        if (input.getParentBlock() == &block && !isLateValue(input))
          crossing.insert(input);
      if (!isLight(&op)) {
        numbers[&op] = nodes.size();
        nodes.push_back({&op, Cost::of(&op, options)});
      }
    }

  std::optional<unsigned> lastOrdered, lastFence;
  for (auto [number, node] : llvm::enumerate(nodes)) {
    gather(inputsOf(node.op), isLate(node.op), node);
    if (lastFence)
      node.follows.insert(*lastFence);
    if (isOrdered(node.op)) {
      if (lastOrdered)
        node.follows.insert(*lastOrdered);
      lastOrdered = number;
    }
    // A slot that the threads fill is read by ops that stay on this side of its release.
    if (isFence(node.op) || isa<ReleaseOp>(node.op))
      (isFence(node.op) ? node.awaits : node.follows)
          .insert_range(llvm::seq<unsigned>(lastFence.value_or(0), number));
    if (isFence(node.op))
      lastFence = number;
  }

  Node end{};
  gather(yield->getOperands(), false, end);
  for (Value value : crossing) {
    Node makers{};
    gather(value, false, makers);
    end.reads.insert_range(makers.reads);
    // A large tile is made in the registers of the one from the trip before, once that has been
    // read.
    if (registersOf(value) >= kLargeRegisters)
      for (auto [number, reader] : llvm::enumerate(nodes))
        if (reader.reads.contains({value, 1}))
          for (unsigned maker : makers.awaits)
            nodes[maker].awaits.insert(number);
  }
  kept = end.reads;
}

std::optional<LateOps> Dependences::delaying(ArrayRef<unsigned> positions) const {
  auto loop = cast<scf::ForOp>(block.getParentOp());
  SetVector<Value> values;
  LateOps ops;
  for (unsigned position : positions)
    values.insert(loop.getRegionIterArg(position));
  for (unsigned next = 0; next < values.size(); ++next)
    for (OpOperand &use : values[next].getUses()) {
      Operation *user = block.findAncestorOpInBlock(*use.getOwner());
      if (user == block.getTerminator() && isa<OpResult>(values[next])) {
        values.insert(loop.getRegionIterArg(use.getOperandNumber()));
        continue;
      }
      if (user == block.getTerminator() || isOrdered(user))
        return std::nullopt;
      ops.insert(user);
      values.insert_range(user->getResults());
    }
  for (Value value : values)
    if (auto carried = dyn_cast<BlockArgument>(value);
        carried && !ops.contains(loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp()))
      return std::nullopt;

  // What only they need is made when they need it: a slot is held for less long, and a broadcast
  // would be large to carry. The lanes' shuffles for a few sums then cost no time.
  for (Operation &op : llvm::reverse(block)) {
    if (isFence(&op) || (isa<AwaitOp>(op) && !isBulkStep(&op)))
      return std::nullopt;
    bool isShuffles =
        isa<ReduceOp>(op) && registersOf(op.getOperand(0)) < kLargeRegisters && !scratchBytes(&op);
    if ((isLight(&op) || isShuffles) && !op.use_empty() &&
        llvm::all_of(op.getUsers(), [&](Operation *user) {
          return ops.contains(block.findAncestorOpInBlock(*user));
        }))
      ops.insert(&op);
  }
  DenseSet<Value> lateBuffers;
  for (Operation *op : ops)
    for (Value input : inputsOf(op))
      if (isa<BufferType>(input.getType()) && input.getParentBlock() == &block)
        lateBuffers.insert(input);
  for (Operation &op : block) {
    if (!isa<StageOp, AwaitOp>(op) || llvm::none_of(op.getResults(), [&](Value buffer) {
          return llvm::any_of(aliasesOf(buffer), [&](Value x) { return lateBuffers.contains(x); });
        }))
      continue;
    // The next trip's early ops would overwrite a lone buffer, or wait for a slot that is held.
    auto await = dyn_cast<AwaitOp>(op);
    if (await ? await.getRing().getType().getStages() < 2u + !ops.contains(&op)
              : !ops.contains(&op))
      return std::nullopt;
    for (ReleaseOp release : block.getOps<ReleaseOp>())
      if (await && release.getRing() == await.getRing())
        ops.insert(release);
  }
  return ops;
}
