#include "passes/producer/Feed.h"

#include "analysis/Recompute.h"
#include "analysis/Resources.h"
#include "analysis/shared/SharedUses.h"
#include "ir/Remarks.h"
#include "passes/producer/ProducerSlice.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using llvm::Expected;

/// A copy's box has at most this extent along any axis.
constexpr int64_t kMostRows = 256;
/// More than so many `cp.async` for each thread would take all of the producer's registers.
constexpr unsigned kMostCopies = 16;

static llvm::Error outOfReach() {
  return because("where or when it runs depends on products, or on memory that the kernel writes");
}

static Expected<std::unique_ptr<View>> viewOf(LoadOp load, Addresses &addresses) {
  ArrayRef<int64_t> shape = shapeOf(load);
  unsigned bytes = elementBytes(load.getType());
  if (shape.size() != 2 || shape[load.getAxis()] * bytes % (2 * kVectorBytes) ||
      shape[1 - load.getAxis()] % 8 || bytes > 4)
    return because("it is not a matrix of whole panels");
  if (load.getRun() * bytes < kVectorBytes)
    return because("its rows are not known to be aligned to 16 bytes");
  if (int64_t rows = shape[1 - load.getAxis()]; rows > kMostRows && rows % kMostRows)
    return because("it has too many rows");
  Expected<std::unique_ptr<View>> view = View::of(load, load.getAxis(), addresses);
  ProducerSlice slice;
  if (view && llvm::any_of((*view)->inputs(), [&](Value x) { return failed(slice.addValue(x)); }))
    return outOfReach();
  return view;
}

/// Whether the producer could work out a load's addresses and mask, in a layout of its own.
static bool canGather(LoadOp load) {
  return succeeded(ProducerSlice().addScalarsBehind({load.getPtr(), load.getMask()}));
}

/// A line of a row for each few lanes. Each thread then has few rows, and so few pointers.
static Layout copierOf(ArrayRef<int64_t> shape, unsigned axis, unsigned run, unsigned bytes) {
  // One warp copies a small tile, and leaves the others to the copy engine.
  constexpr int64_t kFewCopies = 4;
  if (llvm::product_of(shape) <= kFewCopies * run * kWarpSize)
    return Layout::coalesced(shape, axis, run, 1).repeatedIn(kGroupWarps);
  SmallVector<int64_t> narrow(shape);
  narrow[axis] = std::min<int64_t>(shape[axis], kBankLineBytes / bytes);
  if (llvm::product_of(narrow) < run * kGroupWarps * kWarpSize)
    narrow[axis] = shape[axis];
  Layout part = Layout::coalesced(narrow, axis, run, kGroupWarps);
  IndexSpace space(shape);
  LinearMap widen = part.space().mapTo(space);
  return {space, part.lanes().then(widen), part.warps().then(widen)};
}

Expected<Feed> Feed::of(LoadOp load, Addresses &addresses) {
  Type element = getElementTypeOrSelf(load);
  if (!load.getReadOnly() || load.getIsVolatile())
    return because("the kernel may write its array");
  if (isa<PointerType>(element) || element.isInteger(1))
    return because("it is not of numbers");
  if (failed(ProducerSlice().addControlOf(load)))
    return outOfReach();

  ArrayRef<int64_t> shape = shapeOf(load);
  unsigned axis = load.getAxis(), bytes = elementBytes(element), run = widestCopyOf(load);
  std::optional<SharedLayout> shared;
  if (StageOp stage = warpgroupStageOf(load); stage && fillsWithZero(load)) {
    std::optional<Panels> panels = matchPanels(stage.getType());
    if (!panels || panels->axis != axis)
      return because("the tensor cores need it transposed");
    shared.emplace(stage.getType());
  }
  bool isOperand = shared.has_value();
  SmallVector<Layout> readers = readingLayoutsOf(load);
  bool isStaged = isOperand || !readers.empty();

  Expected<std::unique_ptr<View>> view = viewOf(load, addresses);
  if (view) {
    if (!shared)
      shared = SharedLayout::swizzledPanels(shape, bytes, axis,
                                            std::gcd<int64_t>(shape[axis] * bytes, kBankLineBytes));
    return Feed{{load, *shared, run, isStaged}, isOperand, std::move(*view)};
  }

  std::string whyNoView = llvm::toString(view.takeError());
  if (shared)
    run = std::min(run, shared->runAlong(axis));
  Layout copier = copierOf(shape, axis, run, bytes);
  if (run * bytes < kBankBytes || copier.numLiveRegisters() / run > kMostCopies || !canGather(load))
    return because(whyNoView);
  if (readers.empty())
    readers.push_back(layoutOf(load));
  if (!shared)
    shared = SharedLayout::forCopies(copier, axis, run, readers, bytes);
  return Feed{{.load = load, .shared = *shared, .run = run, .isStaged = isStaged, .copier = copier},
              isOperand,
              nullptr,
              whyNoView};
}

BufferType Feed::buffer() const {
  return passage.shared.bufferOf(getElementTypeOrSelf(LoadOp(passage.load)));
}

void Feed::copy(ImplicitLocOpBuilder &b, Value buffer, Value ring) {
  LoadOp load = passage.load;
  unsigned stages = cast<RingType>(ring.getType()).getStages();
  b.setLoc(load.getLoc());
  if (view) {
    SmallVector<Value> origin = view->createOrigin(b);
    CopyViewOp::create(b, view->createView(this->buffer()), origin, buffer, ring);
    despina::remark(load) << "TMA copy, in a ring of " << stages << " stages";
    return;
  }
  CopyAsyncOp::create(b, recomputeApart(*passage.copier, load.getPtr()),
                      recomputeApart(*passage.copier, load.getMask()), buffer, load.getCache(),
                      load.getEviction(), load.getAxis(), load.getSpan(), passage.run, passage.run);
  despina::remark(load) << "copied by the producer with cp.async, in a ring of " << stages
                        << " stages";
  if (isOperand)
    refusal(load) << "not a TMA copy: " << whyNoView;
}
