// What the op definitions cannot say: how shapes and layouts must relate.

#include "ir/Dialect.h"
#include "ir/Layout.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> error, ArrayRef<uint32_t> lanes,
                                 ArrayRef<uint32_t> warps) {
  if (lanes.size() != kLaneBits)
    return error() << "a layout has " << kLaneBits << " lane bits, not " << lanes.size();
  uint32_t seen = 0;
  for (uint32_t bit : llvm::concat<const uint32_t>(lanes, warps)) {
    if ((bit & (bit - 1)) || (bit & seen))
      return error() << "each lane and warp bit selects its own index bit or none, but found "
                     << bit;
    seen |= bit;
  }
  return success();
}

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> error, RankedTensorType tile,
                                 ArrayRef<uint32_t> offsets) {
  unsigned bits = IndexSpace(tile.getShape()).bits();
  if (offsets.size() != bits)
    return error() << "expected an offset for each of " << bits << " index bits";
  if (LinearMap(offsets).rank() != bits)
    return error() << "two elements share an offset";
  return success();
}

/// Checks that two shapes have the axis and differ at most along it.
static LogicalResult verifyAlong(Operation *op, unsigned axis, Value a, Value b) {
  ArrayRef<int64_t> first = shapeOf(a), second = shapeOf(b);
  if (axis >= first.size())
    return op->emitOpError() << "has no axis " << axis << " in " << a.getType();
  if (first.size() != second.size() || first.take_front(axis) != second.take_front(axis) ||
      first.drop_front(axis + 1) != second.drop_front(axis + 1))
    return op->emitOpError() << a.getType() << " and " << b.getType()
                             << " may differ only along axis " << axis;
  return success();
}

static LogicalResult verifySameTile(Operation *op, Type a, Type b) {
  auto bare = [](Type type) {
    auto buffer = dyn_cast<BufferType>(type);
    return buffer ? buffer.getTile() : cast<RankedTensorType>(type).dropEncoding();
  };
  if (bare(a) != bare(b))
    return op->emitOpError("must keep the shape and the element type");
  return success();
}

/// Checks that a laid-out op needs no exchange between threads.
static LogicalResult verifyProjection(Operation *op, Value large, Value small) {
  if (hasLayout(large.getType()) && hasLayout(small.getType()) &&
      layoutOf(large).project(shapeOf(small)) != layoutOf(small))
    return op->emitOpError("the smaller tile's layout must be the projection of the larger's");
  return success();
}

LogicalResult ExtractOp::verify() {
  if (getSource().getType().getNumElements() != 1)
    return emitOpError("expects a tile of one element");
  return success();
}

LogicalResult BroadcastOp::verify() {
  ArrayRef<int64_t> from = shapeOf(getSource()), to = getType().getShape();
  if (from.size() != to.size())
    return emitOpError("must keep the rank");
  for (auto [before, after] : llvm::zip(from, to))
    if (before != after && before != 1)
      return emitOpError() << "cannot repeat an axis of extent " << before;
  return verifyProjection(*this, getResult(), getSource());
}

LogicalResult ReshapeOp::verify() {
  if (getSource().getType().getNumElements() != getType().getNumElements())
    return emitOpError("must keep the number of elements");
  return success();
}

LogicalResult PermuteOp::verify() {
  ArrayRef<int64_t> from = shapeOf(getSource()), to = getType().getShape();
  auto axes = llvm::to_vector(llvm::seq<int32_t>(from.size()));
  if (to.size() != from.size() || !std::ranges::is_permutation(getOrder(), axes))
    return emitOpError("the order must name each axis once");
  for (auto [extent, axis] : llvm::zip(to, getOrder()))
    if (extent != from[axis])
      return emitOpError("the result's shape must be the permuted shape");
  return success();
}

LogicalResult SliceOp::verify() {
  if (failed(verifyAlong(*this, getAxis(), getSource(), getResult())))
    return failure();
  int64_t first = getStart(), last = first + (getType().getDimSize(getAxis()) - 1) * getStep();
  if (getStep() == 0)
    return emitOpError("the step must not be zero");
  if (std::min(first, last) < 0 || std::max(first, last) >= shapeOf(getSource())[getAxis()])
    return emitOpError("reaches outside the source");
  return success();
}

LogicalResult ConcatOp::verify() {
  unsigned axis = getAxis();
  if (failed(verifyAlong(*this, axis, getLhs(), getRhs())) ||
      failed(verifyAlong(*this, axis, getLhs(), getResult())))
    return failure();
  if (shapeOf(getLhs())[axis] + shapeOf(getRhs())[axis] != getType().getDimSize(axis))
    return emitOpError("the result's extent must be the sum of the operands'");
  return success();
}

LogicalResult GatherOp::verify() {
  if (getIndices().getType().getEncoding() != getType().getEncoding())
    return emitOpError("the indices and the result must have one layout");
  return verifyAlong(*this, getAxis(), getSource(), getIndices());
}

LogicalResult ConvertOp::verify() {
  return verifySameTile(*this, getSource().getType(), getType());
}
LogicalResult StageOp::verify() { return verifySameTile(*this, getSource().getType(), getType()); }
LogicalResult FetchOp::verify() { return verifySameTile(*this, getSource().getType(), getType()); }

LogicalResult DotOp::verify() {
  ArrayRef<int64_t> a = shapeOf(getLhs()), b = shapeOf(getRhs()), c = shapeOf(getAcc());
  size_t rank = c.size();
  if ((rank != 2 && rank != 3) || a.size() != rank || b.size() != rank)
    return emitOpError("expects three matrices, or three batches of them");
  if (a.drop_back() != c.drop_back() || b.drop_back(2) != c.drop_back(2) || b.back() != c.back() ||
      a.back() != b[rank - 2])
    return emitOpError("expects MxK and KxN operands and an MxN accumulator");
  if (elementBytes(getLhs().getType()) != elementBytes(getRhs().getType()))
    return emitOpError("expects operands of one width");
  return success();
}

static LogicalResult verifyCombiner(Operation *op, Region &combiner) {
  SmallVector<Type> elements = llvm::map_to_vector(
      op->getOperandTypes(), [](Type type) { return getElementTypeOrSelf(type); });
  if (elements.empty() || op->getNumResults() != elements.size())
    return op->emitOpError("expects one result for each of at least one source");
  if (!llvm::equal(combiner.getArgumentTypes(), llvm::concat<Type>(elements, elements)))
    return op->emitOpError("the combiner must take two scalars of each source");
  auto yield = dyn_cast<YieldOp>(combiner.front().back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), elements))
    return op->emitOpError("the combiner must yield one scalar for each source");
  return success();
}

LogicalResult ReduceOp::verifyRegions() {
  if (failed(verifyCombiner(*this, getCombiner())))
    return failure();
  for (auto [source, result] : llvm::zip(getSources(), getResults())) {
    if (failed(verifyAlong(*this, getAxis(), source, result)))
      return failure();
    if (shapeOf(result)[getAxis()] != 1)
      return emitOpError("must leave its axis with extent one");
    if (failed(verifyProjection(*this, source, result)))
      return failure();
  }
  return success();
}

LogicalResult ScanOp::verifyRegions() {
  if (failed(verifyCombiner(*this, getCombiner())))
    return failure();
  if (!llvm::equal(getOperandTypes(), getResultTypes()))
    return emitOpError("must keep its sources' types");
  return verifyAlong(*this, getAxis(), getOperand(0), getResult(0));
}

unsigned SpecializeOp::threadsOf(Region &producer) {
  unsigned threads = 1;
  producer.walk([&](CollectOp) { threads = kWarpSize; });
  producer.walk([&](CopyAsyncOp copy) {
    threads =
        std::max(threads, kWarpSize * (layoutOf(copy.getPtr()).warps().support() ? kWarps : 1));
  });
  return threads;
}

LogicalResult SpecializeOp::verify() {
  unsigned warps = 0;
  for (Region &producer : getProducers())
    warps += llvm::divideCeil(threadsOf(producer), kWarpSize);
  if (!warps || warps > kWarps)
    return emitOpError("has producers for ") << warps << " warps, and not for 1 to " << kWarps;
  return success();
}

LogicalResult RingOp::verify() {
  if (getBulk() && getPerThread())
    return emitOpError("cannot be both bulk and per thread");
  auto isMail = llvm::IsaPred<PostOp, CollectOp>;
  if (llvm::any_of(getResult().getUsers(), isMail)) {
    if (!getBulk() || getType().getBuffers().size() != 1 ||
        !llvm::all_of(getResult().getUsers(), isMail))
      return emitOpError("is posted to, so it must be bulk, of one buffer, and have no other use");
    for (Operation *user : getResult().getUsers())
      if (Value tile = isa<PostOp>(user) ? user->getOperand(0) : user->getResult(0);
          failed(verifySameTile(user, tile.getType(), getType().getBuffers()[0])))
        return failure();
    return success();
  }
  for (Operation *user : getResult().getUsers()) {
    if (!isa<AcquireOp, CommitOp, AwaitOp, ReleaseOp, CopyViewOp, StoreViewOp>(user))
      return user->emitOpError("cannot pass a ring on");
    if (isa<CopyViewOp>(user) && !getBulk())
      return user->emitOpError("needs a bulk ring");
    if (isa<StoreViewOp>(user) &&
        (getBulk() || !llvm::all_of(getResult().getUsers(), llvm::IsaPred<StoreViewOp>)))
      return user->emitOpError("needs a ring that only stages stores");
    if (auto await = dyn_cast<AwaitOp>(user);
        await && await.getPending() >= (getBulk() ? 1 : getType().getStages()))
      return user->emitOpError("cannot leave so many slots pending");
    // Whoever takes a slot to fill hands it on, in the same block and before taking another.
    if (!isa<AcquireOp>(user))
      continue;
    Operation *next = user;
    do
      next = next->getNextNode();
    while (next && !(isa<AcquireOp, CommitOp>(next) && next->getOperand(0) == getResult()));
    if (!isa_and_nonnull<CommitOp>(next))
      return user->emitOpError("takes a slot that is not committed");
  }
  return success();
}
