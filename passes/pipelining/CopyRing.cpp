#include "passes/pipelining/CopyRing.h"

#include "analysis/Affine.h"
#include "analysis/LayoutCost.h"
#include "analysis/Loops.h"
#include "analysis/Recompute.h"
#include "analysis/shared/SharedPlacement.h"
#include "analysis/shared/SharedUses.h"
#include "passes/pipelining/LookAhead.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// The shortest copy that `cp.async` makes.
static constexpr unsigned kLeastCopyBytes = 4;
static constexpr int64_t kFewTrips = 4;

namespace {

/// A thread that holds copies or padding would read what another thread wrote.
bool readsOnlyItsOwn(const Layout &layout) {
  return !layout.threads().ignoredBits() &&
         llvm::all_of(llvm::seq(layout.numRegisters()),
                      [&](unsigned reg) { return layout.isDead(reg) || layout.isFull(reg); });
}

/// Each thread's vectors, with the lanes side by side.
SharedLayout privateLayout(const Layout &layout, unsigned axis, unsigned run, unsigned bytes) {
  uint32_t vector = (run - 1) << layout.space().shift(axis);
  LinearMap order = LinearMap::onto(vector), threads = layout.threads();
  LinearMap rest = LinearMap::onto(layout.registers().support() & ~vector), offsets;
  for (uint32_t bit : llvm::concat<const uint32_t>(threads.bases(), rest.bases()))
    order.append(bit);
  for (unsigned bit = 0; bit < layout.space().bits(); ++bit)
    offsets.append(*order.preimage(1u << bit));
  return {layout.space(), bytes, offsets};
}

/// For a tile that only passes through registers on its way to panels along the other axis.
std::optional<Layout> turningLayout(LoadOp load) {
  auto stage = load->hasOneUse() ? dyn_cast<StageOp>(*load->user_begin()) : nullptr;
  if (!stage || shapeOf(load).size() != 2 || !fillsWithZero(load))
    return std::nullopt;
  return cost::turning(shapeOf(load), load.getAxis(), elementBytes(load.getType()),
                       KernelOptions::of(load).numWarps);
}

/// One whose copies take whole lines, whatever the layout in which the tile is read.
std::optional<RingPassage> coalescedPassageOf(LoadOp load) {
  unsigned axis = load.getAxis(), bytes = elementBytes(load.getType()), run = widestCopyOf(load);
  if (run * bytes < kLeastCopyBytes || !isRecomputable(load.getPtr()) ||
      !isRecomputable(load.getMask()))
    return std::nullopt;
  Layout copier = Layout::coalesced(shapeOf(load), axis, run, KernelOptions::of(load).numWarps);
  return RingPassage{.load = load,
                     .shared = SharedLayout::forCopies(copier, axis, run, layoutOf(load), bytes),
                     .run = run,
                     .copier = copier};
}

/// Whether copies for a trip past the end would be a good part of a loop. One that strides over the
/// grid often makes one trip.
bool isShort(scf::ForOp loop) {
  return mostTripsOf(loop).value_or(INT32_MAX) <= kFewTrips ||
         !AffineAnalysis().polynomialOf(loop.getStep()).allSymbols([](Value symbol) {
           return !symbol.getDefiningOp<NumProgramsOp>();
         });
}

void fill(OpBuilder &builder, Value ring, scf::ForOp loop, ArrayRef<RingPassage> passages,
          unsigned distance) {
  FutureTrip trip(builder, loop, distance);
  auto slot = AcquireOp::create(builder, loop.getLoc(), ring);
  auto commit = CommitOp::create(builder, loop.getLoc(), ring);
  builder.setInsertionPoint(commit);
  if (builder.getInsertionBlock() == loop.getBody() && distance && isShort(loop))
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, loop.getLoc(), trip.happens()).thenBlock());
  for (auto [passage, buffer] : llvm::zip(passages, slot.getBuffers())) {
    LoadOp load = passage.load;
    Value pointers = trip.valueOf(load.getPtr()), mask = trip.maskOf(load);
    if (passage.copier) {
      pointers = recomputeIn(*passage.copier, pointers);
      mask = recomputeIn(*passage.copier, mask);
    }
    CopyAsyncOp::create(builder, load.getLoc(), pointers, mask, buffer, load.getCache(),
                        load.getEviction(), load.getAxis(), load.getSpan(), passage.run,
                        passage.run);
  }
  builder.setInsertionPointAfter(commit);
}

} // namespace

std::optional<RingPassage> despina::passageOf(LoadOp load, bool mayWiden) {
  if (!isTile(load) || isa<PointerType>(getElementTypeOrSelf(load)) ||
      getElementTypeOrSelf(load).isInteger(1))
    return std::nullopt;
  Layout layout = layoutOf(load);
  unsigned axis = load.getAxis(), bytes = elementBytes(load.getType());
  unsigned widest = widestCopyOf(load);
  unsigned run = std::min(widest, layout.runAlong(axis));
  auto widened = [&] { return mayWiden && widest > run ? coalescedPassageOf(load) : std::nullopt; };
  if (run * bytes < kLeastCopyBytes)
    return widened();

  if (StageOp stage = warpgroupStageOf(load); stage && fillsWithZero(load))
    if (SharedLayout shared(stage.getType()); shared.runAlong(axis) >= run)
      return RingPassage{load, shared, run, true, false};
  SmallVector<Layout> readers = readingLayoutsOf(load);
  std::optional<Layout> turning = readers.empty() ? turningLayout(load) : std::nullopt;
  if (turning)
    readers.push_back(*turning);
  bool isStaged = !readers.empty();
  // Runs of one word might be read by `ldmatrix`, in which a thread reads for others.
  if (!isStaged && run * bytes > kBankBytes && readsOnlyItsOwn(layout))
    return RingPassage{load, privateLayout(layout, axis, run, bytes), run, false, true};
  if (!isStaged) {
    if (std::optional<RingPassage> wide = widened())
      return wide;
    readers.push_back(layout);
  }
  return RingPassage{load,  SharedLayout::forCopies(layout, axis, run, readers, bytes),
                     run,   isStaged,
                     false, turning};
}

void despina::coalesceIfShared(MutableArrayRef<RingPassage> passages) {
  if (llvm::all_of(passages, [](const RingPassage &each) { return each.isPrivate; }))
    return;
  for (RingPassage &passage : passages) {
    LoadOp load = passage.load;
    std::optional<RingPassage> other =
        passage.isStaged || passage.copier ? std::nullopt : coalescedPassageOf(load);
    cost::Access access = {elementBytes(load.getType()), load.getAxis(), load.getSpan(),
                           widestCopyOf(load), false};
    if (other && cost::ofAccess(*other->copier, access) < cost::ofAccess(layoutOf(load), access))
      passage = *other;
  }
}

RingType despina::ringFor(ArrayRef<RingPassage> passages, unsigned slots) {
  auto buffers = llvm::map_to_vector(passages, [](RingPassage passage) {
    return passage.shared.bufferOf(getElementTypeOrSelf(passage.load));
  });
  return RingType::get(buffers.front().getContext(), slots, buffers);
}

unsigned despina::routeThroughRing(scf::ForOp loop, ArrayRef<RingPassage> passages,
                                   unsigned stages) {
  Location loc = loop.getLoc();
  OpBuilder builder(loop);
  bool isPrivate = llvm::all_of(passages, [](const RingPassage &p) { return p.isPrivate; });
  // The registers are the last stage of a private ring: a slot is read whole and refilled at once.
  auto ringOf = [&](unsigned count) { return ringFor(passages, count - isPrivate); };
  auto ring = RingOp::create(builder, loc, ringOf(stages));
  ring.setPerThread(isPrivate);
  issueEarly(ring, loop);

  builder.setInsertionPointToStart(loop.getBody());
  auto slot = AwaitOp::create(builder, loc, ring.getResult());
  for (auto [passage, buffer] : llvm::zip(passages, slot.getBuffers()))
    readFrom(buffer, passage);
  builder.setInsertionPoint(loop.getBody()->getTerminator());
  auto release = ReleaseOp::create(builder, loc, ring);
  // The copies of trips past the end must land before the bytes serve anything else.
  builder.setInsertionPointAfter(loop);
  AwaitOp::create(builder, loc, ring.getResult());

  // The loads stay until their addresses have been copied, but what staged them goes now.
  eraseUnusedMoves(loop.getBody());
  auto module = loop->getParentOfType<ModuleOp>();
  unsigned room = KernelOptions::of(module).target.maxSharedBytes();
  while (stages > 1u + isPrivate && SharedPlacement(module).bytes > room)
    ring.getResult().setType(ringOf(--stages));

  // A warpgroup product may be left running through the next trip, and holds its slot that long.
  unsigned ahead = stages - 1 - (stages > 2 && feedsWarpgroupDot(ring));
  slot.setPending(std::max(ahead, 1u) - 1);
  ring->moveBefore(loop);
  builder.setInsertionPoint(loop);
  for (unsigned distance = 0; distance < ahead; ++distance)
    fill(builder, ring, loop, passages, distance);
  issueEarly(ring, loop);

  Operation *last = slot;
  if (isPrivate) {
    for (Operation *fetch : llvm::to_vector(slot->getUsers()))
      fetch->moveAfter(std::exchange(last, fetch));
    release->moveAfter(std::exchange(last, release));
  }
  // With a single stage, each trip waits for its own copies.
  builder.setInsertionPoint(ahead ? last->getNextNode() : slot);
  fill(builder, ring, loop, passages, ahead);
  return stages;
}
