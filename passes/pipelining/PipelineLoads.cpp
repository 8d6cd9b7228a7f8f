// The pipeline-loads pass: chooses which loads run ahead, and by which way. See Passes.td.

#include "analysis/Affine.h"
#include "analysis/Loops.h"
#include "analysis/Resources.h"
#include "analysis/shared/SharedPlacement.h"
#include "ir/Remarks.h"
#include "passes/pipelining/CopyRing.h"
#include "passes/pipelining/LookAhead.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// The registers that a loop gives to the next trip's loads. One that may well be short gives a
/// quarter, to indices and scalars alone: in a full launch on an H100, more slowed some by 7%.
static constexpr unsigned kPrefetchWords = 16;
static constexpr unsigned kLongLoopTrips = 8;

/// A multiprocessor needs some 16 KB in flight to get its share of memory, and in a sparse launch a
/// few warps must ask for all of it.
static constexpr unsigned kBytesInFlightPerWarp = 4096;
static constexpr unsigned kMostStages = 16;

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

class Pipeliner {
public:
  Pipeliner(scf::ForOp loop, const KernelOptions &options)
      : loop(loop), options(options), asked(attr::kNumStages.of(loop)),
        multiplies(llvm::any_of(*loop.getBody(), llvm::IsaPred<DotOp, WarpgroupDotOp>)) {
    if (std::optional<APInt> count = loop.getStaticTripCount())
      trips = count->getLimitedValue(UINT32_MAX);
  }

  void run();

private:
  /// The shared memory that a ring may take, if a multiprocessor is to hold so many warps.
  int64_t room(unsigned warps) const;
  void chooseRoutes(ArrayRef<LoadOp> loads);
  unsigned stagesToFill() const;

  scf::ForOp loop;
  const KernelOptions &options;
  std::optional<int> asked;
  bool multiplies, isSparse = false;
  std::optional<uint64_t> trips;
  SmallVector<RingPassage, 2> copied;
  SmallVector<LoadOp> prefetched;
};

} // namespace

int64_t Pipeliner::room(unsigned warps) const {
  int64_t bytes = Budget(options, std::max(warps / options.numWarps, 1u)).sharedBytes;
  return bytes - SharedPlacement(loop->getParentOfType<ModuleOp>()).peakDuring(loop);
}

/// A tile that is bound for shared memory anyway takes the ring. Other large ones do where products
/// keep occupancy low or the user asks, and all do in a sparse launch. The rest wait in registers.
void Pipeliner::chooseRoutes(ArrayRef<LoadOp> loads) {
  bool isLong = asked || multiplies || trips >= kLongLoopTrips || isSparse;
  int64_t left = room(isSparse ? kSparseWarps : 0);
  unsigned tileWords = 0, scalarWords = 0;
  bool leavesOne = false;
  // What another load needs in order to start cannot be waiting in a ring at the time.
  DenseSet<Operation *> inputs = inputsOf(loads, loop);
  auto wordsFor = [&](LoadOp load) {
    return isLong                                   ? kPrefetchWords
           : inputs.contains(load) || !isTile(load) ? kPrefetchWords / 4
                                                    : 0;
  };
  // A ring runs no further ahead than the loads beside it.
  bool stagesOperands = multiplies && llvm::any_of(loads, [](LoadOp load) {
                          return isTile(load) && shapeOf(load).size() > 1 &&
                                 (warpgroupStageOf(load) || !readingLayoutsOf(load).empty());
                        });
  for (LoadOp load : loads) {
    std::optional<RingPassage> passage =
        inputs.contains(load) ? std::nullopt : passageOf(load, /*mayWiden=*/isSparse || multiplies);
    bool suitsRing =
        passage && (passage->isStaged || isSparse || stagesOperands ||
                    (asked && passage->isPrivate && wordsOf(load) >= kVectorBytes / kBankBytes) ||
                    ((asked || multiplies) && wordsOf(load) > kPrefetchWords / 4));
    // A ring can shrink to one slot, which costs nothing if it replaces a staged copy.
    unsigned bytes = suitsRing ? passage->shared.sizeInBytes() : 0;
    if (suitsRing && passage->isStaged && !passage->turning &&
        llvm::any_of(load->getUsers(), llvm::IsaPred<StageOp>))
      bytes = 0;

    // Scalars have a budget of their own, so that a tile does not crowd them out.
    unsigned &words = isTile(load) ? tileWords : scalarWords;
    if (suitsRing && bytes <= left) {
      left -= bytes;
      copied.push_back(*passage);
    } else if (words + wordsOf(load) <= wordsFor(load)) {
      words += wordsOf(load);
      prefetched.push_back(load);
    } else {
      leavesOne = true;
      StringRef noRing = inputs.contains(load) ? "another load depends on it"
                         : !passage            ? "cp.async needs aligned runs of four bytes"
                         : suitsRing           ? "shared memory is full"
                                               : "the loop sets no num_stages of its own";
      refusal(load) << "not pipelined: "
                    << (isLong ? "registers have no room for it" : "the launch has warps enough")
                    << ", and " << noRing;
    }
  }
  if (multiplies)
    coalesceIfShared(copied);
  // A trip that waits for one load gains nothing from having another early.
  if (leavesOne && !multiplies && (isSparse || copied.empty())) {
    copied.clear();
    llvm::erase_if(prefetched, [&](LoadOp load) { return !inputs.contains(load); });
  }
}

unsigned Pipeliner::stagesToFill() const {
  int64_t stages = asked.value_or(options.numStages);
  if (isSparse) {
    int64_t slot = RingGeometry(ringFor(copied, 1)).slotBytes;
    // The registers are the last stage of a private ring.
    bool isPrivate = llvm::all_of(copied, [](const RingPassage &p) { return p.isPrivate; });
    int64_t wanted = 1 + llvm::divideCeil(kBytesInFlightPerWarp * options.numWarps, slot);
    stages = std::min({std::max(stages, wanted),
                       std::max<int64_t>(room(kSparseWarps) / slot, 1) + isPrivate,
                       int64_t(kMostStages)});
  }
  // Blocks of a warp or two hide each other's waits, so a deep ring must not keep them out.
  constexpr unsigned kLeastWarps = 8;
  if (!isSparse && stages > 2 && options.numWarps < kGroupWarps) {
    int64_t fitting = room(kLeastWarps) / RingGeometry(ringFor(copied, 1)).slotBytes;
    if (fitting >= 2 && fitting < stages && !isAtMost(Crowding::Alone, loop))
      stages = fitting;
  }
  // A loop whose length varies makes about half of its most trips.
  if (std::optional<int64_t> most = trips || isSparse ? std::nullopt : mostTripsOf(loop))
    stages = std::min(stages, std::max<int64_t>(*most / 2 + 1, 2));
  return std::min<int64_t>(stages, trips.value_or(stages) + 1);
}

/// The trips from which filling a deep ring pays. It takes more where another loop may read the
/// same row, which it would have found in L1 had `cp.async` not passed that by.
static unsigned leastDeepTrips(scf::ForOp loop) {
  auto isOther = [&](Operation &op) { return &op != loop && holds<scf::ForOp>(&op); };
  return llvm::any_of(*loop->getBlock(), isOther) ? 6 : 3;
}

/// Leaves a loop to run only if it has some trips, and puts a copy beside it for fewer.
static void setAsideShortRuns(scf::ForOp loop, unsigned leastTrips) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value count = tripCountOf(b, loop);
  Value least = arith::ConstantOp::create(b, b.getIntegerAttr(count.getType(), leastTrips));
  auto branch = scf::IfOp::create(b, loop.getResultTypes(),
                                  arith::CmpIOp::create(b, arith::CmpIPredicate::uge, count, least),
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  loop->replaceAllUsesWith(branch);
  b.setInsertionPointToStart(branch.elseBlock());
  Operation *plain = b.clone(*loop);
  attr::kNumStages.set(plain, 1);
  scf::YieldOp::create(b, plain->getResults());
  b.setInsertionPointToStart(branch.thenBlock());
  loop->moveBefore(scf::YieldOp::create(b, loop.getResults()));
}

static bool isOfSharedMemory(LoadOp load) {
  std::optional<AffineForm> form = AffineAnalysis().formOf(load.getPtr());
  auto scratch = form ? form->pointer.getDefiningOp<ScratchOp>() : nullptr;
  return scratch && scratch.getShared();
}

void Pipeliner::run() {
  if ((asked.value_or(options.numStages)) < 2 || trips.value_or(2) < 2)
    return;
  SmallVector<LoadOp> loads;
  for (LoadOp load : loop.getOps<LoadOp>()) {
    if (!variesWithTrip(load, loop) || isOfSharedMemory(load))
      continue;
    if (StringRef obstacle = obstacleToLookingAhead(load, loop); obstacle.empty())
      loads.push_back(load);
    else if (isTile(load))
      refusal(load) << "not pipelined: " << obstacle;
  }
  unsigned least = leastDeepTrips(loop);
  isSparse = !asked && !multiplies && trips.value_or(least) >= least &&
             llvm::any_of(loads, [](LoadOp load) { return isTile(load); }) &&
             isInSparseLaunch(loop);
  chooseRoutes(loads);
  if (isSparse && !trips && (!copied.empty() || !prefetched.empty()))
    setAsideShortRuns(loop, least);

  if (!copied.empty()) {
    unsigned stages = stagesToFill(), fitted = routeThroughRing(loop, copied, stages);
    for (RingPassage &passage : copied)
      despina::remark(passage.load)
          << "pipelined with " << passage.run * passage.shared.elementBytes()
          << "-byte cp.async in " << fitted << (fitted == 1 ? " stage" : " stages")
          << (fitted < stages ? ", as shared memory has no room for more"
              : isSparse      ? ", as the launch has few programs"
                              : "");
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
      refusal(load) << "not pipelined: the number of trips is not known in advance";
    else if (load->getParentOp() != loop)
      refusal(load) << "not pipelined: it is inside a branch";
    else if (!isInnermost(loop))
      refusal(load) << "not pipelined: its loop holds another";
  });
  for (scf::ForOp loop : innermost) {
    auto specialize = loop->getParentOfType<SpecializeOp>();
    if (!specialize || specialize.getConsumer().isAncestor(loop->getParentRegion()))
      Pipeliner(loop, options).run();
  }
  return success();
}

} // namespace despina
