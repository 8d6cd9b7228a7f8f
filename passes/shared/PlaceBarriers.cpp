// The place-barriers pass. See Passes.td.
//
// It runs through the kernel with the set of accesses that some thread may have made since the last
// barrier. An op whose own accesses conflict with that set gets a barrier, which empties it.

#include "analysis/Aliasing.h"
#include "analysis/shared/SharedUses.h"
#include "ir/Options.h"

using namespace mlir;
using namespace despina;

namespace {

/// One way in which an op touches memory.
struct Touch {
  Operation *op;
  bool writes;
  /// Whose shared bytes it touches. Null for an access through pointers.
  Operation *owner = nullptr;
  unsigned start = 0, end = 0;
  /// Whether a barrier inside the op comes after it.
  bool isSettled = false;
};

/// A touch that no barrier has followed yet, and the loop, if any, that has begun a new trip since.
using Pending = SetVector<std::pair<const Touch *, Operation *>>;

/// Each access is compared with all that are pending, so a barrier goes in after this many.
constexpr unsigned kMostPending = 128;

/// Whether two atomics leave the same memory in either order, and nobody sees the order.
bool commute(Operation *a, Operation *b) {
  auto first = dyn_cast<tile::AtomicOp>(a), second = dyn_cast<tile::AtomicOp>(b);
  return first && second && a->use_empty() && b->use_empty() &&
         first.getKind() == second.getKind() && first.getKind() != tile::AtomicKind::Exchange &&
         first.getKind() != tile::AtomicKind::Store;
}

class Placer {
public:
  explicit Placer(func::FuncOp kernel) : aliasing(kernel) {
    kernel.walk([&](Operation *op) {
      if (attr::kSharedOffset.of(op))
        collectShared(op);
      collectGlobal(op);
    });
    Pending pending;
    run(kernel.getBody().front(), pending);
  }

private:
  void record(const Touch &touch) {
    for (Operation *emitter : emittersOf(touch.op))
      touches[emitter].push_back(touch);
  }

  void collectShared(Operation *owner) {
    if (auto ring = dyn_cast<tile::RingOp>(owner); ring && synchronizesItself(ring))
      return;
    Footprint footprint = Footprint::of(owner);
    unsigned start = *attr::kSharedOffset.of(owner);
    auto touch = [&](Operation *op, bool writes) {
      record({op, writes, owner, start, start + footprint.bytes});
    };

    if (footprint.isScratch || isa<tile::StageOp>(owner))
      touch(owner, true);
    if (footprint.isScratch) {
      synchronizing.insert(owner);
      return;
    }
    for (Value alias : aliasesOf(owner->getResult(0))) {
      for (Operation *user : alias.getUsers()) {
        if (isa<tile::AwaitOp>(user) && !isPerThread(owner))
          synchronizing.insert(user);
        else if (isa<tile::FetchOp, tile::WarpgroupDotOp, tile::DotWaitOp, tile::ReleaseOp>(user))
          touch(user, false);
        else if (isa<tile::AcquireOp, tile::AwaitOp>(user))
          touch(user, true);
        else if (std::optional<Access> access = Access::of(user))
          touch(user, access->writes);
      }
    }
  }

  void collectGlobal(Operation *op) {
    // The copy engine and `cp.async` are only given arrays that the program does not otherwise use.
    std::optional<Access> access = Access::of(op);
    auto load = dyn_cast<tile::LoadOp>(op);
    if (!access || isa<tile::CopyAsyncOp, tile::CopyViewOp, tile::StoreViewOp>(op) ||
        (load && load.getReadOnly()) || !(access->writes || aliasing.isWritten(access->pointers)))
      return;
    record({.op = op, .writes = access->writes, .isSettled = synchronizing.contains(op)});
  }

  bool conflictInShared(const Touch &earlier, const Touch &later) const {
    if (earlier.owner == later.owner) {
      // A ring's own steps order its slots, except that a slot is free only when all have left it.
      if (isa<tile::RingOp>(later.owner))
        return isa<tile::ReleaseOp>(earlier.op) && isa<tile::AcquireOp>(later.op) &&
               !isPerThread(later.owner);
      // Pointers into scratch memory are compared like any others.
      if (isa<tile::ScratchOp>(later.owner))
        return false;
    }
    return (earlier.writes || later.writes) && earlier.start < later.end &&
           later.start < earlier.end;
  }

  bool conflictInGlobal(const Touch &earlier, const Touch &later, Operation *loop) {
    if (earlier.op == later.op && commute(earlier.op, later.op))
      return false;
    // One thread's fence speaks for the program only across a barrier.
    if (acquires(earlier.op) || releases(later.op))
      return true;
    if (!(earlier.writes || later.writes) || commute(earlier.op, later.op))
      return false;
    auto [known, isNew] = overlaps.try_emplace({earlier.op, later.op, loop});
    if (isNew)
      known->second = aliasing.mayOverlapAcrossThreads(earlier.op, later.op, loop);
    return known->second;
  }

  bool conflict(const Touch &earlier, const Touch &later, Operation *loop) {
    if (earlier.owner && later.owner)
      return conflictInShared(earlier, later);
    return !earlier.owner && !later.owner && conflictInGlobal(earlier, later, loop);
  }

  ArrayRef<Touch> touchesOf(Operation *op) const {
    auto found = touches.find(op);
    return found == touches.end() ? ArrayRef<Touch>() : found->second;
  }

  bool conflicts(const Pending &pending, Operation *op) {
    return llvm::any_of(touchesOf(op), [&](const Touch &later) {
      return pending.size() >= kMostPending || llvm::any_of(pending, [&](auto earlier) {
               return conflict(*earlier.first, later, earlier.second);
             });
    });
  }

  /// Whether a loop's first trip meets a conflict before it is sure to have met a barrier.
  bool conflictsOnEntry(const Pending &pending, Operation *loop) {
    for (Region &region : loop->getRegions()) {
      for (Operation &op : region.front()) {
        auto meets = [&](Operation *inner) {
          return conflicts(pending, inner) ? WalkResult::interrupt() : WalkResult::advance();
        };
        if (op.walk(meets).wasInterrupted())
          return true;
        if (isa<tile::BarrierOp>(op) || synchronizing.contains(&op))
          return false;
      }
    }
    return false;
  }

  static void placeBefore(Operation *op, Pending &pending) {
    OpBuilder builder(op);
    tile::BarrierOp::create(builder, op->getLoc());
    pending.clear();
  }

  void run(Block &block, Pending &pending) {
    for (Operation &op : block) {
      // A barrier before a loop is cheaper than one in it.
      bool isLoop = isa<scf::ForOp, scf::WhileOp>(op);
      if (conflicts(pending, &op) || (isLoop && conflictsOnEntry(pending, &op)))
        placeBefore(&op, pending);
      if (isa<tile::BarrierOp>(op) || synchronizing.contains(&op))
        pending.clear();
      for (const Touch &touch : touchesOf(&op))
        if (!touch.isSettled)
          pending.insert({&touch, nullptr});

      if (isLoop)
        runLoop(&op, pending);
      else if (auto branch = dyn_cast<scf::IfOp>(op))
        runBranch(branch, pending);
      else if (auto specialize = dyn_cast<tile::SpecializeOp>(op))
        run(specialize.getConsumer().front(), pending);
    }
  }

  void runBranch(scf::IfOp branch, Pending &pending) {
    Pending otherwise = pending;
    run(*branch.thenBlock(), pending);
    if (Block *block = branch.elseBlock())
      run(*block, otherwise);
    pending.set_union(otherwise);
  }

  void runLoop(Operation *loop, Pending &pending) {
    // Starting from what came round on an earlier visit, nested loops settle together.
    Pending atTop = pending;
    atTop.set_union(cameRound[loop]);
    for (bool grew = true; grew;) {
      Pending state = atTop;
      // A `while` leaves from the end of its first region, and a `for` from its top.
      if (isa<scf::WhileOp>(loop))
        run(loop->getRegion(0).front(), state);
      pending = state;
      run(loop->getRegions().back().front(), state);
      grew = false;
      for (auto [touch, crossed] : state) {
        if (!crossed && loop->isAncestor(touch->op)) {
          cameRound[loop].insert({touch, loop});
          grew |= atTop.insert({touch, loop});
        }
      }
    }

    Pending after;
    for (auto [touch, crossed] : pending)
      after.insert({touch, crossed == loop ? nullptr : crossed});
    pending = std::move(after);
  }

  Aliasing aliasing;
  /// By the op during which they happen.
  DenseMap<Operation *, SmallVector<Touch, 2>> touches;
  /// For each loop, its own touches that are still pending when a trip ends.
  DenseMap<Operation *, Pending> cameRound;
  /// Ops with a barrier inside.
  DenseSet<Operation *> synchronizing;
  DenseMap<std::tuple<Operation *, Operation *, Operation *>, bool> overlaps;
};

} // namespace

namespace despina {

LogicalResult runPlaceBarriers(ModuleOp module) {
  Placer placer(tile::kernelOf(module));
  return success();
}

} // namespace despina
