#include "passes/layouts/DotPlan.h"

#include "analysis/LayoutCost.h"
#include "ir/Remarks.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// The registers that a loop can spare for an operand that never changes. An rhs gets fewer, as it
/// is seldom alone: the terms of a split weight matrix come in twos and threes.
constexpr unsigned kInvariantWords[2] = {32, 8};

namespace {

/// An operand, seen through a transposition.
struct Source {
  explicit Source(Value operand) : value(operand) {
    if (auto permute = operand.getDefiningOp<PermuteOp>();
        permute && shapeOf(operand).size() == 2) {
      value = permute.getSource();
      transposed = permute.getOrder()[0] == 1;
    }
  }
  LoadOp load() const { return value.getDefiningOp<LoadOp>(); }
  /// The axis of `value` that the product sums over, for operand 0 or 1.
  unsigned kAxis(unsigned operand) const { return (operand == 0) != transposed ? 1 : 0; }

  Value value;
  bool transposed = false;
};

bool isInvariantIn(Operation *user, Value value) {
  auto loop = user->getParentOfType<LoopLikeOpInterface>();
  return loop && loop.isDefinedOutsideOfLoop(value);
}

/// Whether a tile is an accumulator, but for elementwise work on it.
bool followsDot(Value tile) {
  constexpr unsigned kMostSteps = 64;
  SetVector<Value> reached;
  reached.insert(tile);
  for (unsigned next = 0; next < std::min<size_t>(reached.size(), kMostSteps); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (isa_and_nonnull<DotOp>(op))
      return true;
    if (op && isElementwise(op))
      reached.insert_range(op->getOperands());
  }
  return false;
}

/// The buffer of this type that holds a value, made where the value is.
Value stage(Value value, BufferType type) {
  for (Operation *user : value.getUsers())
    if (auto existing = dyn_cast<StageOp>(user); existing && existing.getType() == type)
      return existing;
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  return StageOp::create(builder, value.getLoc(), type, value);
}

} // namespace

DotPlan::DotPlan(DotOp dot, const KernelOptions &options)
    : dot(dot), options(options), shape(DotShape::of(shapeOf(dot.getLhs()), shapeOf(dot))),
      bytes(elementBytes(dot.getLhs().getType())), warpgroups(suitsWarpgroups(dot, options)),
      routes{chooseRoute(0), chooseRoute(1)} {}

DotPlan::Route DotPlan::chooseRoute(unsigned operand) const {
  Value value = dot->getOperand(operand);
  bool loaded = Source(value).load(), invariant = isInvariantIn(dot, value);
  if (!usesTensorCores(dot))
    return Route::Shared;
  if (warpgroups)
    return operand == 1 || loaded || invariant ? Route::Shared : Route::Direct;
  if (invariant && options.isEnabled("park-operands")) {
    // Warps divide the rows first. Each then needs all of the rhs that the columns do not divide.
    unsigned alongM = std::clamp<int64_t>(shape.m / 16, 1, options.numWarps);
    unsigned sharing = operand == 0 ? alongM : options.numWarps / alongM;
    int64_t words = ShapedType::getNumElements(shapeOf(value)) * bytes / (4 * kWarpSize * sharing);
    return words > kInvariantWords[operand] ? Route::Shared : Route::Direct;
  }
  // A load in a branch cannot run ahead.
  bool streams = loaded && !invariant && isa<scf::ForOp>(Source(value).load()->getParentOp());
  return streams && options.numStages > 1 ? Route::Streamed : Route::Direct;
}

SmallVector<WarpSplit> DotPlan::warpSplits() const {
  unsigned bits = llvm::Log2_32(options.numWarps);
  auto spare = [](int64_t extent, unsigned used) {
    return std::max<int>(llvm::Log2_64_Ceil(std::max<int64_t>(extent, 1)) - used, 0);
  };
  unsigned batch = std::min<unsigned>(bits, spare(shape.batch, 0));
  unsigned mostM = spare(shape.m, 4), mostN = spare(shape.n, 3);
  if (warpgroups && !llvm::isPowerOf2_64(shape.n))
    mostN = 0;
  unsigned useful = std::min(bits - batch, mostM + mostN);

  // Rows first: that wins ties, and keeps a row's reduction within a warp.
  SmallVector<WarpSplit> splits;
  for (int m = std::min(useful, mostM); m >= (warpgroups ? 2 : 0) && useful - m <= mostN; --m)
    splits.push_back({batch, unsigned(m), useful - m, bits - batch - useful});
  return splits;
}

SmallVector<unsigned> DotPlan::kLanes() const {
  unsigned natural = naturalKLane(bytes);
  SmallVector<unsigned> lanes = {natural};
  // A warpgroup's rhs can be written in another order of K, unless a bulk copy is to write it.
  Value rhs = dot.getRhs();
  if (routes[0] != Route::Direct && (warpgroups || routes[1] != Route::Direct))
    return lanes;
  if (warpgroups && Source(rhs).load() && !isInvariantIn(dot, rhs))
    return lanes;
  // An accumulator's lanes hold bits 1 and 2.
  if (shape.k % 8 == 0 && followsDot(dot.getLhs()))
    return {1};
  for (unsigned first = 1; first <= llvm::Log2_32(kVectorBytes / bytes); ++first)
    if (first != natural && shape.k % (4 << first) == 0)
      lanes.push_back(first);
  return lanes;
}

std::vector<DotPlan::Candidate> DotPlan::candidates() const {
  if (!usesTensorCores(dot))
    return {{DotLayouts::forThreads(shape, options.numWarps), 0}};

  std::vector<Candidate> all;
  for (WarpSplit split : warpSplits())
    for (unsigned kLane : kLanes()) {
      DotLayouts layouts = warpgroups ? DotLayouts::forWarpgroups(shape, split, kLane)
                                      : DotLayouts::forWarps(shape, split, kLane);
      double steps = std::ceil(cost::words(layouts.lhs, bytes) * 8 /
                               std::max<int64_t>(shape.m >> split.m, 16) / 2);
      double total = layouts.accumulator.numLiveRegisters() * steps;
      // The four warps of a group read the rhs together, once for every 64 rows.
      double rhsReads = warpgroups ? (shape.m >> split.m) / 64.0 : 1;
      if (routes[0] != Route::Direct)
        total += cost::ofSharedAccess(layouts.lhs, bytes);
      if (routes[1] != Route::Direct)
        total += cost::ofSharedAccess(layouts.rhs, bytes) * rhsReads;
      // The instruction alternates between two rows, so a row's words that one load brought must be
      // moved apart, and ptxas does that again at every use.
      if (!warpgroups && kLane != naturalKLane(bytes) && Source(dot.getLhs()).load())
        total += 2 * cost::words(layouts.lhs, bytes);
      all.push_back({layouts, total});
    }
  return all;
}

std::optional<std::pair<Value, SharedLayout>> DotPlan::forcedPanels(unsigned operand) const {
  Source source(dot->getOperand(operand));
  if (!warpgroups || routes[operand] != Route::Shared || bytes == 2 || source.load())
    return std::nullopt;
  ArrayRef<int64_t> extents = shapeOf(source.value);
  unsigned kAxis = source.kAxis(operand);
  unsigned rowBytes = std::gcd<int64_t>(extents[kAxis] * bytes, kBankLineBytes);
  return {{source.value, SharedLayout::swizzledPanels(extents, bytes, kAxis, rowBytes)}};
}

Value DotPlan::stageForWarpgroups(unsigned operand, const DotLayouts &layouts) const {
  Source source(dot->getOperand(operand));
  ArrayRef<int64_t> extents = shapeOf(source.value);
  unsigned kAxis = source.kAxis(operand);

  // Only 16-bit operands can be read across K, and each warpgroup must start on a panel.
  auto rowBytes = [&](unsigned axis) {
    int64_t extent = extents[axis];
    if (axis != kAxis && operand == 1)
      extent >>= std::popcount(layouts.rhs.warps().support());
    else if (axis != kAxis)
      extent = 64;
    return unsigned(std::gcd<int64_t>(extent * bytes, 128));
  };
  // The panels run the way that a load does, or else the way that the threads hold neighbours.
  Layout held = layoutOf(source.value);
  unsigned axis = source.load() ? source.load().getAxis()
                  : held.runAlong(kAxis) == 1 && held.runAlong(1 - kAxis) > 1 ? 1 - kAxis
                                                                              : kAxis;
  if (bytes != 2 || rowBytes(axis) < kProductStepBytes)
    axis = kAxis;
  SharedLayout shared = SharedLayout::swizzledPanels(extents, bytes, axis, rowBytes(axis));

  // The rhs is stored in the order in which the lhs's registers hold K.
  if (routes[0] == Route::Direct) {
    const IndexSpace &space = shared.space();
    LinearMap order = hardwareKOrder(layouts.lhs, bytes), toHardware;
    for (unsigned bit = 0; bit < space.bits(); ++bit) {
      uint32_t k = space.coordinate(1u << bit, kAxis);
      toHardware.append(k ? *order.preimage(k) << space.shift(kAxis) : 1u << bit);
    }
    shared = shared.seenFrom(space, toHardware);
  }

  Type element = getElementTypeOrSelf(source.value);
  Value buffer = stage(source.value, shared.bufferOf(element));
  if (!source.transposed)
    return buffer;
  IndexSpace transposed(shapeOf(dot->getOperand(operand)));
  OpBuilder builder(dot);
  return TransposeBufferOp::create(
      builder, dot.getLoc(),
      shared.seenFrom(transposed, transposed.mapToPermuted({1, 0})).bufferOf(element), buffer);
}

void DotPlan::realize(const DotLayouts &layouts) {
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  if (!warpgroups) {
    if (usesTensorCores(dot))
      despina::remark(dot) << "tensor cores, through mma.sync";
    else
      despina::remark(dot, RemarkKind::Scalar) << "multiply-adds";
    for (const auto &[operand, layout] : {std::pair(0, layouts.lhs), std::pair(1, layouts.rhs)}) {
      if (routes[operand] != Route::Shared)
        continue;
      Value value = dot->getOperand(operand);
      Type element = getElementTypeOrSelf(value);
      SharedLayout shared =
          usesTensorCores(dot)
              ? SharedLayout::forOperand(layoutOf(value), layout, bytes, options.target)
              : SharedLayout::between(layoutOf(value), layout, bytes, options.target);
      auto fetch =
          FetchOp::create(b, layout.tileOf(element), stage(value, shared.bufferOf(element)));
      attr::kFused.set(fetch);
      dot->setOperand(operand, fetch);
    }
    return;
  }

  despina::remark(dot) << "tensor cores, through wgmma";
  Value lhs = routes[0] == Route::Shared ? stageForWarpgroups(0, layouts) : dot.getLhs();
  Value rhs = stageForWarpgroups(1, layouts);
  Value started =
      WarpgroupDotOp::create(b, lhs, rhs, dot.getAcc(), dot.getUnsignedLhs(), dot.getUnsignedRhs());
  auto wait = DotWaitOp::create(b, started.getType(), started, ValueRange{lhs, rhs}, 0);
  dot.replaceAllUsesWith(wait.getResult(0));
  dot.erase();
}
