// The copy-engine pass. See Passes.td.

#include "analysis/Aliasing.h"
#include "analysis/shared/SharedUses.h"
#include "ir/Remarks.h"
#include "ir/SharedLayout.h"
#include "passes/hopper/BulkStore.h"
#include "passes/hopper/Producer.h"
#include "passes/hopper/ProducerSlice.h"
#include "passes/hopper/RingSizes.h"
#include "passes/hopper/Views.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using llvm::Expected;

namespace {

/// A copy's box has at most this extent along any axis.
constexpr int64_t kMostRows = 256;

struct BulkLoad {
  LoadOp load;
  StageOp stage;
  std::unique_ptr<RecoveredView> view;
};

/// Loads that one product consumes together share a slot, and so a pair of barriers.
struct Slot {
  SmallVector<BulkLoad, 2> loads;
  Operation *lastUser;
  unsigned ring = 0;
};

/// The first and the last op of a block that use one of some buffers, or have an op inside that
/// does.
std::pair<Operation *, Operation *> spanOfUses(Block *block, ValueRange buffers) {
  Operation *first = nullptr, *last = nullptr;
  for (Value buffer : buffers)
    for (Value alias : aliasesOf(buffer))
      for (Operation *user : alias.getUsers()) {
        Operation *at = block->findAncestorOpInBlock(*user);
        first = !first || at->isBeforeInBlock(first) ? at : first;
        last = !last || last->isBeforeInBlock(at) ? at : last;
      }
  return {first, last};
}

bool keepsItsOrder(LoadOp load, StageOp stage) {
  std::optional<Panels> panels = matchPanels(stage.getType());
  return panels && panels->axis == load.getAxis();
}

unsigned nestingOf(Operation *op) { return op ? 1 + nestingOf(op->getParentOp()) : 0; }

class Planner {
public:
  Planner(func::FuncOp kernel, const KernelOptions &options)
      : kernel(kernel), options(options), aliasing(kernel), affine(/*seeThroughRemainders=*/true) {}

  /// Whether the kernel is worth a producer.
  bool plan();
  void apply();

private:
  Expected<BulkLoad> analyze(LoadOp load, StageOp stage);
  void addToSlot(BulkLoad load);
  void assignRings();
  unsigned otherSharedBytes() const;
  bool isPlanned(Operation *op) const { return planned.contains(op); }
  void apply(Slot &slot, Value ring);

  func::FuncOp kernel;
  const KernelOptions &options;
  Aliasing aliasing;
  AffineAnalysis affine;
  SmallVector<Slot, 0> slots;
  std::vector<BulkStore> stores;
  SmallVector<RingRequest> rings;
  DenseSet<Operation *> planned;
};

Expected<BulkLoad> Planner::analyze(LoadOp load, StageOp stage) {
  if (!load.getReadOnly() || load.getIsVolatile())
    return because("the kernel may write its array");
  if (Value other = load.getOther();
      other && !matchPattern(other, m_Zero()) && !matchPattern(other, m_PosZeroFloat()))
    return because("its masked elements are not zero");
  if (load.getRun() * elementBytes(load.getType()) < kVectorBytes)
    return because("its rows are not known to be aligned to 16 bytes");
  if (!keepsItsOrder(load, stage))
    return because("the tensor cores need it transposed");
  if (int64_t rows = shapeOf(load)[1 - load.getAxis()]; rows > kMostRows && rows % kMostRows)
    return because("it has too many rows");

  Expected<std::unique_ptr<RecoveredView>> view = RecoveredView::of(load, load.getAxis(), affine);
  if (!view)
    return view.takeError();
  ProducerSlice slice;
  if (failed(slice.addControlOf(load)) ||
      llvm::any_of((*view)->inputs(), [&](Value input) { return failed(slice.addValue(input)); }))
    return because("where or when it runs depends on tiles, or on memory that the kernel writes");
  return BulkLoad{load, stage, std::move(*view)};
}

void Planner::addToSlot(BulkLoad load) {
  planned.insert_range(ArrayRef<Operation *>{load.load, load.stage});
  Block *block = load.load->getBlock();
  Operation *last = spanOfUses(block, load.stage.getResult()).second;
  // Sharing a slot moves a load down to the slot's last, which its other users would not follow.
  auto isOnlyStaged = [](const BulkLoad &each) { return each.load->hasOneUse(); };
  auto joins = [&](Slot &slot) {
    return slot.lastUser == last && isOnlyStaged(load) && llvm::all_of(slot.loads, isOnlyStaged) &&
           llvm::all_of(slot.loads, [&](BulkLoad &each) {
             return load.load->isBeforeInBlock(spanOfUses(block, each.stage.getResult()).first);
           });
  };
  if (slots.empty() || !joins(slots.back()))
    slots.push_back({{}, last});
  slots.back().loads.push_back(std::move(load));
}

void Planner::assignRings() {
  // Loops that follow one another can take turns at one ring.
  SmallVector<SmallVector<Block *>> users;
  for (Slot &slot : slots) {
    Block *block = slot.lastUser->getBlock();
    auto loop = slot.lastUser->getParentOfType<scf::ForOp>();
    bool spansLoop = false;
    for (Operation *op = slot.loads.front().load; op != slot.lastUser->getNextNode();
         op = op->getNextNode())
      op->walk([&](scf::ForOp) { spansLoop = true; });
    std::optional<int> own = loop ? attr::kNumStages.of(loop) : std::nullopt;
    RingRequest request = {
        llvm::map_to_vector<2>(slot.loads, [](BulkLoad &each) { return each.stage.getType(); }),
        loop && !spansLoop ? RingRequest::Use::EachTrip : RingRequest::Use::EachTile,
        unsigned(own.value_or(options.numStages))};
    auto isFree = [&](unsigned ring) {
      return rings[ring].buffers == request.buffers && rings[ring].use == request.use &&
             !llvm::is_contained(users[ring], block) &&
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
    store.ring = llvm::find_if(rings,
                               [&](const RingRequest &ring) {
                                 return ring.use == RingRequest::Use::Staging &&
                                        ring.buffers.front() == staging;
                               }) -
                 rings.begin();
    if (store.ring == rings.size())
      rings.push_back({{staging}, RingRequest::Use::Staging});
  }
}

unsigned Planner::otherSharedBytes() const {
  unsigned held = 0, scratch = 0;
  func::FuncOp(kernel).walk([&](Operation *op) {
    if (isPlanned(op) || (isa<ConvertOp>(op) && llvm::all_of(op->getUsers(), [&](Operation *user) {
                            return isPlanned(user);
                          })))
      return;
    Footprint footprint = Footprint::of(op);
    if (footprint.isScratch)
      scratch = std::max(scratch, footprint.bytes);
    else
      held += llvm::alignTo(footprint.bytes, 1024);
  });
  return held + llvm::alignTo(scratch, 1024);
}

bool Planner::plan() {
  bool leavesStreams = false, transposes = false;
  kernel.walk([&](LoadOp load) {
    bool inLoop = load->getParentOfType<scf::ForOp>();
    auto users = load->getUsers();
    auto found = llvm::find_if(users, [](Operation *user) {
      return isa<StageOp>(user) && feedsWarpgroupDot(user->getResult(0));
    });
    if (found != users.end()) {
      Expected<BulkLoad> bulk = analyze(load, cast<StageOp>(*found));
      if (bulk)
        return addToSlot(std::move(*bulk));
      refusal(load) << "not a TMA copy: " << llvm::toString(bulk.takeError());
      transposes |= inLoop && !keepsItsOrder(load, cast<StageOp>(*found));
    }
    leavesStreams |= inLoop && isTile(load);
  });
  if (llvm::none_of(slots, [](Slot &slot) { return slot.lastUser->getParentOfType<scf::ForOp>(); }))
    return false;
  auto decline = [&](StringRef reason) {
    for (Slot &slot : slots)
      refusal(slot.loads.front().load) << "not a TMA copy: " << reason;
    return false;
  };
  // Transposing sets such a loop's pace. With a producer beside it, it measured 5 to 13% slower.
  if (transposes)
    return decline("the warps have to transpose another operand");

  if (options.isEnabled("bulk-stores"))
    kernel.walk([&](StoreOp store) {
      if (shapeOf(store.getValue()).size() != 2)
        return;
      Expected<BulkStore> bulk = BulkStore::of(store, aliasing, affine);
      if (!bulk)
        return void(refusal(store) << "not a TMA copy: " << llvm::toString(bulk.takeError()));
      planned.insert(store);
      stores.push_back(std::move(*bulk));
    });

  assignRings();
  return succeeded(sizeRings(rings, otherSharedBytes(), !leavesStreams, kernel)) ||
         decline("shared memory is too small");
}

void Planner::apply(Slot &slot, Value ring) {
  LoadOp last = slot.loads.back().load;
  ImplicitLocOpBuilder b(last.getLoc(), last);
  auto acquire = AcquireOp::create(b, ring);
  for (auto [each, buffer] : llvm::zip(slot.loads, acquire.getBuffers())) {
    b.setLoc(each.load.getLoc());
    SmallVector<Value> origin = each.view->createOrigin(b);
    CopyViewOp::create(b, each.view->createView(each.stage.getType()), origin, buffer, ring);
    despina::remark(each.load) << "TMA copy, in a ring of "
                               << cast<RingType>(ring.getType()).getStages() << " stages";
  }
  CommitOp::create(b, ring);

  auto await = AwaitOp::create(b, ring);
  for (auto [each, buffer] : llvm::zip(slot.loads, await.getBuffers())) {
    each.stage.replaceAllUsesWith(buffer);
    each.stage.erase();
    if (!each.load.use_empty())
      each.load.replaceAllUsesWith(FetchOp::create(b, each.load.getType(), buffer).getResult());
  }
  auto [firstUser, lastUser] = spanOfUses(await->getBlock(), await.getBuffers());
  await->moveBefore(firstUser);
  b.setInsertionPointAfter(lastUser);
  ReleaseOp::create(b, ring);
}

void Planner::apply() {
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel.getBody());
  SmallVector<Value> made = llvm::map_to_vector(rings, [&](const RingRequest &ring) -> Value {
    return RingOp::create(b, ring.type(), ring.use != RingRequest::Use::Staging);
  });
  for (Slot &slot : slots)
    apply(slot, made[slot.ring]);
  for (BulkStore &each : stores)
    each.apply(made[each.ring]);
  for (Slot &slot : slots)
    for (BulkLoad &each : slot.loads)
      each.load.erase();
}

} // namespace

namespace despina {

LogicalResult runCopyEngine(ModuleOp module) {
  KernelOptions options = KernelOptions::of(module);
  // A block has at most 32 warps, and the producer takes four.
  if (!options.target.has(Feature::CopyEngine) || !options.speculate || options.numWarps > 16 ||
      options.maxRegisters)
    return success();
  Planner planner(kernelOf(module), options);
  if (planner.plan())
    planner.apply();
  return success();
}

} // namespace despina
