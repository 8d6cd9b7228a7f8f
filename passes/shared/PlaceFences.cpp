// The place-fences pass. See Passes.td.

#include "analysis/Recompute.h"
#include "analysis/shared/Scratch.h"
#include "analysis/shared/SharedUses.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

void fenceBefore(Operation *op) {
  OpBuilder builder(op);
  ProxyFenceOp::create(builder, op->getLoc());
}

/// Whether another stage will fence before the threads next meet, which serves this one too.
bool isFencedLater(StageOp stage) {
  for (Operation *op = stage->getNextNode(); op; op = op->getNextNode()) {
    if (auto other = dyn_cast<StageOp>(op); other && feedsWarpgroupDot(other))
      return true;
    if (!isa<LoadOp>(op) && (!followsAnyLayout(op) || scratchBytes(op)))
      break;
  }
  return false;
}

/// The ops during which threads read a ring's slots, if the copy engine refills them.
DenseSet<Operation *> readersOf(RingOp ring) {
  DenseSet<Operation *> readers;
  if (llvm::any_of(ring->getUsers(), llvm::IsaPred<CopyViewOp>))
    for (Value buffer : aliasesOf(ring))
      for (Operation *user : buffer.getUsers())
        if (isa<FetchOp>(user))
          readers.insert_range(emittersOf(user));
  return readers;
}

/// The wait for a product that a release can be put off to, with no loop in between. A slot that is
/// held while later ones are awaited must not be its ring's only one.
Operation *nextWaitAfter(ReleaseOp release) {
  if (release.getRing().getType().getStages() < 2)
    return nullptr;
  for (Operation *op = release->getNextNode(); op; op = op->getNextNode()) {
    if (isa<DotWaitOp>(op))
      return op;
    if (holds<scf::ForOp, scf::WhileOp>(op) ||
        (op->getNumRegions() && holds<AwaitOp, ReleaseOp>(op)) ||
        llvm::is_contained(op->getOperands(), release.getRing()))
      break;
  }
  return nullptr;
}

void fenceRelease(ReleaseOp release, const DenseSet<Operation *> &readers) {
  // Where a fence after the last read would cost nothing, or null if there is one already.
  auto findPlace = [&]() -> Operation * {
    Operation *place = release;
    for (Operation *op = release->getPrevNode(); op; op = op->getPrevNode()) {
      if (isa<ProxyFenceOp>(op))
        return nullptr;
      if (anyOp(op, [&](Operation *inner) { return readers.contains(inner); }))
        break;
      place = isa<DotWaitOp>(op) ? op : place;
    }
    return place;
  };
  if (Operation *wait = findPlace() == release ? nextWaitAfter(release) : nullptr)
    release->moveBefore(wait);
  if (Operation *place = findPlace())
    fenceBefore(place);
}

} // namespace

namespace despina {

LogicalResult runPlaceFences(ModuleOp module) {
  module.walk([](StageOp stage) {
    if (feedsWarpgroupDot(stage) && !isFencedLater(stage))
      fenceBefore(stage->getNextNode());
  });
  DenseMap<Value, DenseSet<Operation *>> readers;
  module.walk([&](RingOp ring) { readers[ring] = readersOf(ring); });
  SmallVector<ReleaseOp> releases;
  module.walk([&](ReleaseOp release) { releases.push_back(release); });
  for (ReleaseOp release : releases)
    if (const auto &own = readers[release.getRing()]; !own.empty())
      fenceRelease(release, own);
  return success();
}

} // namespace despina
