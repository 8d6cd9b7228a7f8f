#include "passes/producer/BulkStore.h"

#include "ir/Remarks.h"
#include "ir/SharedLayout.h"
#include "passes/producer/Producer.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using llvm::Expected;

/// The rows of an accumulator that one warp holds together.
constexpr int64_t kWarpRows = 16;

/// A store's value, before it was converted for the store's sake.
static Value unconverted(StoreOp store) {
  auto convert = store.getValue().getDefiningOp<ConvertOp>();
  return convert ? convert.getSource() : store.getValue();
}

/// Whether two stores of one program may write the same element, on any trips.
static bool mayMeet(StoreOp a, StoreOp b, Aliasing &aliasing) {
  if (insideMutuallyExclusiveRegions(a, b) && !a->getParentOfType<LoopLikeOpInterface>())
    return false;
  if (a->getBlock() != b->getBlock() || aliasing.mayOverlap(a, b))
    return true;
  for (Operation *loop = a; (loop = loop->getParentOfType<LoopLikeOpInterface>());)
    if (aliasing.mayOverlap(a, b, loop) || aliasing.mayOverlap(b, a, loop))
      return true;
  return false;
}

Expected<BulkStore> BulkStore::of(StoreOp store, Addresses &addresses) {
  Value value = unconverted(store);
  unsigned bytes = elementBytes(value.getType());
  if (store.getAxis() != 1 ||
      std::min(store.getRun(), store.getMask() ? store.getMaskRun() : ~0u) * uint64_t(bytes) <
          kVectorBytes)
    return because("its rows are not known to be contiguous and aligned to 16 bytes");

  // Each warp stores its own windows, so that no warp waits for another.
  Layout layout = layoutOf(value);
  const IndexSpace &space = layout.space();
  uint32_t warpColumns = space.coordinate(layout.warps().support(), 1);
  int64_t columns = std::gcd(std::gcd<int64_t>(space.shape()[1], warpColumns & -warpColumns),
                             kBankLineBytes / bytes);
  uint32_t inWindow = IndexSpace({kWarpRows, columns}).mapTo(space).support();
  auto whole = [&](unsigned reg) { return layout.isDead(reg) || layout.isFull(reg); };
  if (bytes > 4 || getElementTypeOrSelf(value).isInteger(1) || columns * bytes < 32 ||
      space.shape()[0] % kWarpRows || layout.lanes().ignoredBits() ||
      layout.warps().ignoredBits() || (layout.lanes().support() & ~inWindow) ||
      (layout.warps().support() & inWindow) ||
      !llvm::all_of(llvm::seq(layout.numRegisters()), whole))
    return because("its warps do not hold whole blocks of it");

  // Nothing orders the copy with the program's other accesses.
  WalkResult alone = store->getParentOfType<func::FuncOp>().walk([&](Operation *op) {
    std::optional<Access> access = Access::of(op);
    bool meets = access && op != store &&
                 (isa<AtomicOp, CompareExchangeOp>(op) ||
                  (addresses.aliasing.mayAlias(access->pointers, store.getPtr()) &&
                   (!isa<StoreOp>(op) || mayMeet(store, cast<StoreOp>(op), addresses.aliasing))));
    return meets ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (alone.wasInterrupted())
    return because("the kernel has atomics, or other accesses to its array");
  bool overwrites = false;
  for (Operation *loop = store; (loop = loop->getParentOfType<LoopLikeOpInterface>());)
    overwrites |= addresses.aliasing.mayOverlap(store, store, loop);

  Expected<std::unique_ptr<View>> view = View::of(store, 1, addresses);
  if (!view)
    return view.takeError();
  SharedLayout window =
      SharedLayout::swizzledPanels({kWarpRows, columns}, bytes, 1, columns * bytes);
  return BulkStore{store, window.bufferOf(getElementTypeOrSelf(value)), std::move(*view),
                   overwrites};
}

BufferType BulkStore::staging(unsigned numWarps) const {
  RankedTensorType tile = window.getTile();
  unsigned bytes = elementBytes(tile), columns = tile.getDimSize(1);
  return SharedLayout::swizzledPanels({kWarpRows * numWarps, columns}, bytes, 1, columns * bytes)
      .bufferOf(tile.getElementType());
}

void BulkStore::apply(Value stagingRing) {
  ImplicitLocOpBuilder b(store.getLoc(), store);
  SmallVector<Value> origin = view->createOrigin(b);
  StoreViewOp::create(b, view->createView(window), origin, unconverted(store), stagingRing,
                      overwrites);
  despina::remark(store) << "TMA copy";
  store.erase();
}
