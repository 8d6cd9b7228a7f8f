// The copy-engine pass. See Passes.td.

#include "analysis/Loops.h"
#include "analysis/Products.h"
#include "analysis/Resources.h"
#include "analysis/shared/SharedPlacement.h"
#include "ir/Remarks.h"
#include "passes/producer/BulkStore.h"
#include "passes/producer/Feed.h"
#include "passes/producer/PostedAtomic.h"
#include "passes/producer/Producer.h"
#include "passes/producer/RingSizes.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using llvm::Expected;

namespace {

/// Smaller tiles are not worth barriers of their own.
constexpr unsigned kSmallBytes = 2048;

/// Loads that share a pair of barriers.
struct Slot {
  SmallVector<Feed *, 2> feeds;
  Operation *lastUser;
  unsigned ring = 0;
  AwaitOp await;
};

bool isSmall(const Feed *feed) { return feed->passage.shared.sizeInBytes() < kSmallBytes; }

/// The first and the last op of a block during which one of some buffers is read.
std::pair<Operation *, Operation *> spanOfUses(Block *block, ValueRange buffers) {
  Operation *first = nullptr, *last = nullptr;
  for (Value buffer : buffers)
    for (Value alias : aliasesOf(buffer))
      for (Operation *user : alias.getUsers()) {
        auto readers = emittersOf(user);
        readers.insert(user);
        for (Operation *reader : readers) {
          Operation *at = block->findAncestorOpInBlock(*reader);
          first = !first || at->isBeforeInBlock(first) ? at : first;
          last = !last || last->isBeforeInBlock(at) ? at : last;
        }
      }
  return {first, last};
}

/// The last op of its block that needs a loaded tile in shared memory.
Operation *lastReaderOf(LoadOp load) {
  SmallVector<Value> staged;
  for (Operation *user : load->getUsers())
    if (isa<StageOp>(user))
      staged.push_back(user->getResult(0));
  Operation *last = spanOfUses(load->getBlock(), staged).second;
  for (Operation *user : load->getUsers())
    if (!last && isa<ConvertOp>(user) && user->hasOneUse() && isa<DotOp>(*user->user_begin()))
      last = load->getBlock()->findAncestorOpInBlock(**user->user_begin());
  return last ? last : load;
}

bool hasRegionsBetween(Operation *first, Operation *last) {
  return llvm::any_of(llvm::make_range(first->getIterator(), std::next(last->getIterator())),
                      llvm::IsaPred<scf::ForOp, scf::WhileOp, scf::IfOp>);
}

unsigned nestingOf(Operation *op) { return op ? 1 + nestingOf(op->getParentOp()) : 0; }

class Planner {
public:
  Planner(func::FuncOp kernel, const KernelOptions &options)
      : kernel(kernel), options(options), addresses(kernel) {}

  /// Whether the kernel is worth a producer.
  bool plan();
  void apply();

private:
  bool isOperand(LoadOp load) const;
  bool findFeeds();
  void findStores();
  void assignSlots();
  void assignRings();
  unsigned otherSharedBytes() const;
  void apply(Slot &slot, Value ring);

  func::FuncOp kernel;
  const KernelOptions &options;
  Addresses addresses;
  std::vector<Feed> feeds;
  bool leavesStreams = false, storesApart = true;
  SmallVector<Slot, 0> slots;
  std::vector<BulkStore> stores;
  std::vector<PostedAtomic> atomics;
  SmallVector<RingRequest> rings;
};

/// Whether a load goes to the best tensor cores that there are, and through shared memory.
bool Planner::isOperand(LoadOp load) const {
  if (options.target.has(Feature::Warpgroups) && options.isEnabled("warpgroups"))
    return warpgroupStageOf(load);
  auto dot = dyn_cast<DotOp>(lastReaderOf(load));
  constexpr int64_t kLeastSide = 64;
  return dot && usesTensorCores(dot) && *llvm::min_element(shapeOf(dot)) >= kLeastSide;
}

/// Integers that no product reads are mostly the addresses or masks of other accesses.
bool onlyLocates(LoadOp load) { return !isa<FloatType>(getElementTypeOrSelf(load)); }

bool Planner::findFeeds() {
  bool streams = false, transposes = false;
  kernel.walk([&](LoadOp load) {
    if (!isTile(load) || load.use_empty())
      return;
    auto loop = load->getParentOfType<scf::ForOp>();
    bool isWanted = isOperand(load);
    bool isBeside =
        options.isEnabled("feed-tiles") && !onlyLocates(load) && (!loop || multiplies(loop));
    if (isWanted || isBeside) {
      Expected<Feed> feed = Feed::of(load, addresses);
      // Outside loops, little is gained by waking all the producer's threads for a gather.
      if (feed && (isWanted || loop || feed->view || isSmall(&*feed))) {
        feed->isOperand = isWanted;
        // A loop that carries nothing is mostly short, and as well served by more blocks.
        streams |= loop && (isWanted ||
                            (feed->view && loop.getNumResults() && holds<WarpgroupDotOp>(loop)));
        return feeds.push_back(std::move(*feed));
      }
      if (std::string reason = llvm::toString(feed.takeError()); isWanted)
        refusal(load) << "not a TMA copy: " << reason;
      StageOp stage = warpgroupStageOf(load);
      transposes |= loop && stage && SharedLayout(stage.getType()).runAlong(load.getAxis()) == 1;
    }
    leavesStreams |= loop && !onlyLocates(load);
  });
  // Nor is a small one worth a warp of its own.
  auto isLoneGather = [](const Feed &feed) {
    return !feed.view && !feed.isOperand && !feed.passage.load->getParentOfType<scf::ForOp>();
  };
  if (llvm::all_of(feeds, [&](const Feed &feed) { return feed.view || isLoneGather(feed); }))
    llvm::erase_if(feeds, isLoneGather);
  // Transposing sets such a loop's pace. With a producer beside it, it measured 5 to 13% slower.
  if (streams && transposes)
    for (Feed &feed : feeds)
      if (feed.isOperand)
        refusal(feed.passage.load) << "not a TMA copy: the warps have to transpose another operand";
  if (streams || transposes)
    return !transposes;
  // Without a loop, the stream is that of the programs which one block runs.
  return options.isEnabled("feed-programs") && holds<WarpgroupDotOp>(kernel) &&
         !holds<scf::ForOp>(kernel) && !feeds.empty() && programsAreIndependent(kernel) &&
         !isAtMost(Crowding::Sparse, kernel);
}

void Planner::findStores() {
  kernel.walk([&](StoreOp store) {
    if (shapeOf(store.getValue()).size() != 2)
      return;
    Expected<BulkStore> bulk = BulkStore::of(store, addresses);
    if (!bulk)
      return void(refusal(store) << "not a TMA copy: " << llvm::toString(bulk.takeError()));
    stores.push_back(std::move(*bulk));
  });
}

/// Loads that one product consumes together share a slot, and so do all the small ones of a
/// stretch.
void Planner::assignSlots() {
  slots.clear();
  for (Feed &feed : feeds) {
    LoadOp load = feed.passage.load;
    Operation *last = lastReaderOf(load);
    Slot *slot = llvm::find_if(slots, [&](Slot &other) {
      Operation *first = other.feeds.front()->passage.load;
      bool bothSmall = isSmall(&feed) && llvm::all_of(other.feeds, isSmall);
      return first->getBlock() == load->getBlock() && !hasRegionsBetween(first, load) &&
             (other.lastUser == last || bothSmall);
    });
    if (slot == slots.end())
      slot = &slots.emplace_back(Slot{{}, last});
    slot->feeds.push_back(&feed);
    if (slot->lastUser->isBeforeInBlock(last))
      slot->lastUser = last;
  }
}

void Planner::assignRings() {
  rings.clear();
  // Loops that follow one another can take turns at one ring.
  SmallVector<SmallVector<Block *>> users;
  for (Slot &slot : slots) {
    Block *block = slot.lastUser->getBlock();
    auto loop = slot.lastUser->getParentOfType<scf::ForOp>();
    bool spansLoop = false;
    for (Operation *op = slot.feeds.front()->passage.load; op != slot.lastUser->getNextNode();
         op = op->getNextNode())
      spansLoop |= holds<scf::ForOp>(op);
    std::optional<int> own = loop ? attr::kNumStages.of(loop) : std::nullopt;
    RingRequest request = {
        llvm::map_to_vector<2>(slot.feeds, [](Feed *feed) { return feed->buffer(); }),
        loop && !spansLoop ? RingRequest::Use::EachTrip : RingRequest::Use::EachTile,
        unsigned(own.value_or(options.numStages))};
    auto isFree = [&](unsigned ring) {
      return rings[ring].buffers == request.buffers && rings[ring].use == request.use &&
             llvm::none_of(users[ring],
                           [&](Block *other) {
                             return other == block ||
                                    other->findAncestorOpInBlock(*slot.lastUser) ||
                                    block->findAncestorOpInBlock(other->front());
                           }) &&
             nestingOf(users[ring].front()->getParentOp()) == nestingOf(block->getParentOp());
    };
    for (slot.ring = 0; slot.ring < rings.size() && !isFree(slot.ring);)
      ++slot.ring;
    if (slot.ring == rings.size()) {
      rings.push_back(request);
      users.emplace_back();
    }
    users[slot.ring].push_back(block);
  }

  for (BulkStore &store : stores) {
    BufferType staging = store.staging(options.numWarps);
    auto fits = [&](const RingRequest &ring) {
      return ring.use == RingRequest::Use::Staging && ring.buffers.front() == staging;
    };
    // In an innermost loop, a store with a ring of its own need not wait for the one before it.
    auto loop = store.store->getParentOfType<scf::ForOp>();
    bool isApart = storesApart && loop && isInnermost(loop);
    store.ring = isApart ? rings.size() : llvm::find_if(rings, fits) - rings.begin();
    if (store.ring == rings.size())
      rings.push_back({{staging}, RingRequest::Use::Staging});
    if (llvm::product_of(shapeOf(store.store.getValue())) > llvm::product_of(shapeOf(staging)))
      rings[store.ring].wish = 2;
  }
  for (PostedAtomic &atomic : atomics) {
    atomic.ring = rings.size();
    rings.push_back({{atomic.buffer()}, RingRequest::Use::Mail});
  }
}

/// The most that is in use at once, of what the plan does not replace.
unsigned Planner::otherSharedBytes() const {
  DenseSet<Operation *> replaced;
  for (const Feed &feed : feeds)
    if (feed.passage.isStaged)
      replaced.insert_range(replacedBy(feed.passage));
  for (BulkStore const &each : stores)
    if (auto convert = StoreOp(each.store).getValue().getDefiningOp<ConvertOp>();
        convert && convert->hasOneUse())
      replaced.insert(convert);
  auto module = kernel->getParentOfType<ModuleOp>();
  return llvm::alignTo(SharedPlacement(module, replaced).peakDuring(module), 1024);
}

bool Planner::plan() {
  if (!findFeeds())
    return false;
  if (options.isEnabled("bulk-stores"))
    findStores();
  auto takesEveryWarp = [](const Feed &feed) {
    return feed.passage.copier && feed.passage.copier->warps().support();
  };
  if (options.isEnabled("post-atomics") && llvm::none_of(feeds, takesEveryWarp))
    atomics = PostedAtomic::allOf(kernel, addresses.aliasing);
  // Tiles that the tensor cores do not read go first, the largest before the others, until the
  // rest have room to run ahead.
  for (;;) {
    assignSlots();
    assignRings();
    bool fits = succeeded(sizeRings(rings, otherSharedBytes(), !leavesStreams, kernel));
    auto isStarved = [](RingRequest &ring) {
      return ring.use == RingRequest::Use::EachTrip && ring.stages < 2;
    };
    if ((!fits || llvm::any_of(rings, isStarved)) && std::exchange(storesApart, false))
      continue;
    auto weightOf = [](Feed &feed) {
      bool inLoop = feed.passage.load->getParentOfType<scf::ForOp>();
      return std::tuple(!feed.isOperand, !inLoop, feed.passage.shared.sizeInBytes());
    };
    auto spare = std::ranges::max_element(feeds, {}, weightOf);
    if (fits && (spare->isOperand || llvm::none_of(rings, isStarved)))
      return true;
    if (spare->isOperand || feeds.size() == 1)
      break;
    leavesStreams |= bool(spare->passage.load->getParentOfType<scf::ForOp>());
    feeds.erase(spare);
  }
  for (Feed &feed : feeds)
    refusal(feed.passage.load) << "not a TMA copy: shared memory is too small";
  return false;
}

void Planner::apply(Slot &slot, Value ring) {
  LoadOp first = slot.feeds.front()->passage.load, last = slot.feeds.back()->passage.load;
  ImplicitLocOpBuilder b(last.getLoc(), last);
  auto acquire = AcquireOp::create(b, ring);
  for (auto [feed, buffer] : llvm::zip(slot.feeds, acquire.getBuffers()))
    feed->copy(b, buffer, ring);
  CommitOp::create(b, ring);
  b.setInsertionPoint(first);
  slot.await = AwaitOp::create(b, ring);
}

void Planner::apply() {
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel.getBody());
  SmallVector<Value> made = llvm::map_to_vector(rings, [&](const RingRequest &ring) -> Value {
    return RingOp::create(b, ring.type(), ring.use != RingRequest::Use::Staging);
  });
  // The producer loads for itself what it needs, so it is built before any load is replaced.
  for (Slot &slot : slots)
    apply(slot, made[slot.ring]);
  for (BulkStore &each : stores)
    each.apply(made[each.ring]);
  for (PostedAtomic &each : atomics)
    each.apply(made[each.ring]);
  for (Slot &slot : slots) {
    for (auto [feed, buffer] : llvm::zip(slot.feeds, slot.await.getBuffers())) {
      readFrom(buffer, feed->passage);
      feed->passage.load.erase();
    }
    Block *block = slot.await->getBlock();
    eraseUnusedMoves(block);
    auto [firstUser, lastUser] = spanOfUses(block, slot.await.getBuffers());
    if (firstUser)
      slot.await->moveBefore(firstUser);
    b.setInsertionPointAfter(lastUser ? lastUser : slot.await);
    ReleaseOp::create(b, slot.await.getRing());
  }
}

} // namespace

namespace despina {

LogicalResult runCopyEngine(ModuleOp module) {
  KernelOptions options = KernelOptions::of(module);
  if (!options.target.has(Feature::CopyEngine) || !options.speculate || options.maxRegisters ||
      options.numWarps < kGroupWarps ||
      options.numWarps + kGroupWarps > options.target->limits.blockWarps || !multiplies(module))
    return success();
  Planner planner(kernelOf(module), options);
  if (planner.plan())
    planner.apply();
  return success();
}

} // namespace despina
