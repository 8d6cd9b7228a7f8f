// The pipeline-loads pass: chooses which loads run ahead, and by which way. See Passes.td.

#include "passes/Remarks.h"
#include "passes/pipelining/CopyRing.h"
#include "passes/pipelining/LookAhead.h"
#include "passes/shared/SharedPlacement.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// The registers that a loop gives to the next trip's loads. A loop that may well be short gives a
/// quarter: on an H100, 8 words sped up long row reductions by 20%, but slowed two-trip ones by 7%.
static constexpr unsigned kPrefetchWords = 16;
static constexpr unsigned kLongLoopTrips = 8;

static unsigned wordsOf(LoadOp load) {
  unsigned bytes = elementBytes(load.getType());
  if (!isTile(load))
    return llvm::divideCeil(bytes, kBankBytes);
  // Narrow elements share a register only if one instruction loads them.
  Layout layout = layoutOf(load);
  unsigned run = std::min(load.getRun(), layout.runAlong(load.getAxis()));
  return llvm::divideCeil(layout.numLiveRegisters(), run) *
         llvm::divideCeil(run * bytes, kBankBytes);
}

static bool variesWithTrip(LoadOp load, scf::ForOp loop) {
  return !llvm::all_of(load->getOperands(),
                       [&](Value v) { return loop.isDefinedOutsideOfLoop(v); });
}

static bool isInnermost(Operation *loop) {
  auto stop = [](LoopLikeOpInterface) { return WalkResult::interrupt(); };
  return !loop->getRegion(0).walk(stop).wasInterrupted();
}

/// The ops of a loop from which some loads' addresses, masks and fillers are computed.
static DenseSet<Operation *> inputsOf(ArrayRef<LoadOp> loads, scf::ForOp loop) {
  DenseSet<Operation *> inputs;
  SmallVector<Operation *> unread(loads);
  while (!unread.empty())
    for (Value operand : unread.pop_back_val()->getOperands())
      if (Operation *op = operand.getDefiningOp();
          op && loop->isAncestor(op) && inputs.insert(op).second)
        unread.push_back(op);
  return inputs;
}

/// Each trip uses what the trip before it loaded.
static void prefetch(scf::ForOp loop, ArrayRef<LoadOp> loads) {
  IRRewriter rewriter(loop);
  Operation *first = arith::ConstantOp::create(rewriter, loop.getLoc(), rewriter.getBoolAttr(true));
  auto loadAll = [&](unsigned distance) {
    FutureTrip trip(rewriter, loop, distance);
    return llvm::map_to_vector(loads, [&](LoadOp load) { return trip.valueOf(load); });
  };
  SmallVector<Value> initial = loadAll(0);
  issueEarly(first, loop);
  first->erase();

  rewriter.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> next = loadAll(1);
  auto carry = [&](OpBuilder &, Location, ArrayRef<BlockArgument> current) {
    for (auto [load, value] : llvm::zip(loads, current))
      rewriter.replaceAllOpUsesWith(load, value);
    return next;
  };
  eraseDeadOps(
      cast<scf::ForOp>(*loop.replaceWithAdditionalYields(rewriter, initial, false, carry)));
}

namespace {
struct Routes {
  SmallVector<RingPassage, 2> copied;
  SmallVector<LoadOp> prefetched;
};
} // namespace

/// A tile that is bound for shared memory anyway takes the ring. Other large ones do where products
/// keep occupancy low, or the user asks; small ones wait in registers.
static Routes chooseRoutes(scf::ForOp loop, ArrayRef<LoadOp> loads, Target target) {
  bool isAsked = loop->hasAttr(attr::kNumStages);
  bool multiplies = llvm::any_of(*loop.getBody(), llvm::IsaPred<DotOp, WarpgroupDotOp>);
  std::optional<APInt> trips = loop.getStaticTripCount();
  bool isLong = isAsked || multiplies || (trips && trips->uge(kLongLoopTrips));
  int64_t room = int64_t(target.maxSharedBytes()) -
                 SharedPlacement(loop->getParentOfType<ModuleOp>()).peakDuring(loop);
  Routes routes;
  unsigned words = 0;
  bool leavesOne = false;
  // What another load needs in order to start cannot be waiting in a ring at the time.
  DenseSet<Operation *> inputs = inputsOf(loads, loop);
  for (LoadOp load : loads) {
    std::optional<RingPassage> passage =
        inputs.contains(load) ? std::nullopt : RingPassage::of(load);
    bool suitsRing = passage && (passage->isStaged || (isAsked && passage->isPrivate) ||
                                 ((isAsked || multiplies) && wordsOf(load) > kPrefetchWords / 4));
    // A ring can shrink to one slot, which costs nothing if it replaces a staged copy.
    unsigned bytes = suitsRing ? passage->shared.sizeInBytes() : 0;
    if (suitsRing && passage->isStaged && !passage->turning &&
        llvm::any_of(load->getUsers(), llvm::IsaPred<StageOp>))
      bytes = 0;

    if (suitsRing && bytes <= room) {
      room -= bytes;
      routes.copied.push_back(*passage);
    } else if (words + wordsOf(load) <= kPrefetchWords / (isLong ? 1 : 4)) {
      words += wordsOf(load);
      routes.prefetched.push_back(load);
    } else {
      leavesOne = true;
      despina::remark(load) << "not pipelined: it is too large to wait in registers, and "
                            << (inputs.contains(load) ? "another load depends on it"
                                : !passage            ? "cp.async needs aligned runs of four bytes"
                                : suitsRing           ? "shared memory is full"
                                                      : "the loop sets no num_stages of its own");
    }
  }
  // A trip that waits for one large load gains nothing from having another early.
  if (leavesOne && !multiplies && routes.copied.empty())
    llvm::erase_if(routes.prefetched, [&](LoadOp load) {
      return wordsOf(load) > kPrefetchWords / 4 && !inputs.contains(load);
    });
  return routes;
}

static void pipeline(scf::ForOp loop, const KernelOptions &options) {
  auto asked = loop->getAttrOfType<IntegerAttr>(attr::kNumStages);
  int64_t stages = asked ? asked.getInt() : options.numStages;
  if (std::optional<APInt> trips = loop.getStaticTripCount())
    stages = trips->ule(1) ? 1 : std::min<int64_t>(stages, trips->getLimitedValue(stages) + 1);
  if (stages < 2)
    return;

  SmallVector<LoadOp> loads;
  for (LoadOp load : loop.getOps<LoadOp>()) {
    if (!variesWithTrip(load, loop))
      continue;
    if (StringRef obstacle = obstacleToLookingAhead(load, loop); obstacle.empty())
      loads.push_back(load);
    else if (isTile(load))
      despina::remark(load) << "not pipelined: " << obstacle;
  }

  auto [copied, prefetched] = chooseRoutes(loop, loads, options.target);
  if (!copied.empty()) {
    unsigned fitted = routeThroughRing(loop, copied, stages);
    for (RingPassage &passage : copied)
      despina::remark(passage.load)
          << "pipelined with " << passage.run * passage.shared.elementBytes()
          << "-byte cp.async in " << fitted << (fitted == 1 ? " stage" : " stages")
          << (fitted < stages ? ", as shared memory has no room for more" : "");
  }
  // A load that only served another's address has run ahead with it.
  DenseSet<Operation *> wanted(prefetched.begin(), prefetched.end());
  eraseDeadOps(loop);
  prefetched = llvm::filter_to_vector(loop.getOps<LoadOp>(),
                                      [&](LoadOp load) { return wanted.contains(load); });
  for (LoadOp load : prefetched)
    despina::remark(load) << "loaded one trip ahead, into registers";
  if (!prefetched.empty())
    prefetch(loop, prefetched);
}

namespace despina {

LogicalResult runPipelineLoads(ModuleOp module) {
  KernelOptions options = KernelOptions::of(module);
  SmallVector<scf::ForOp> innermost;
  module.walk([&](scf::ForOp loop) {
    if (isInnermost(loop))
      innermost.push_back(loop);
  });
  module.walk([&](LoadOp load) {
    auto loop = load->getParentOfType<LoopLikeOpInterface>();
    if (!loop || !isTile(load) || options.numStages < 2)
      return;
    if (!isa<scf::ForOp>(loop))
      despina::remark(load) << "not pipelined: the number of trips is not known in advance";
    else if (load->getParentOp() != loop)
      despina::remark(load) << "not pipelined: it is inside a branch";
    else if (!isInnermost(loop))
      despina::remark(load) << "not pipelined: its loop holds another";
  });
  for (scf::ForOp loop : innermost) {
    auto specialize = loop->getParentOfType<SpecializeOp>();
    if (!specialize || specialize.getConsumer().isAncestor(loop->getParentRegion()))
      pipeline(loop, options);
  }
  return success();
}

} // namespace despina
