#include "passes/producer/BoundedView.h"

#include "analysis/HostExprs.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using llvm::Error;

constexpr unsigned kMaxAxes = 5;
/// Coordinates are 32-bit, and a window may stick out past either end.
constexpr int64_t kMaxExtent = INT32_MAX - (1 << 16);

static bool isFixed(const Polynomial &value) { return value.allSymbols(isLaunchInvariant); }

Error BoundedView::recover() {
  for (unsigned along : {contiguous, 1 - contiguous})
    axes.push_back({form.strides[along], shape[along]});
  AffineMask mask = affine.maskOf(access.mask);
  if (Error error = readRemainders(mask))
    return error;
  if (Error error = readMask(mask))
    return error;

  Polynomial rest = form.base;
  for (const Axis &each : axes)
    rest = rest - each.origin * each.stride;
  if (Error error = distribute(rest))
    return error;
  // Coordinates may count from a place that no window comes near, which must be in the array too.
  demand(bounds.constant(0), bounds.valueOf(offset));
  for (Axis &each : axes)
    if (Error error = bound(each))
      return error;

  // The addresses are right modulo 2^32, and so wholly if they are as near as the array's own.
  if (!isLarge)
    demandNearby();
  mask.narrow.append(form.narrow);
  return demandExact(mask.narrow);
}

/// A loop of unknown length counts with its first trip. Its windows are all in the array, and each
/// is too near the one before to have wrapped.
void BoundedView::demandNearby() {
  Value first = bounds.valueOf(offset), last = first;
  for (const Axis &axis : axes) {
    Value reach =
        axis.limit
            ? axis.extent
            : bounds.apply<arith::AddIOp>(bounds.ofFirstTrips(axis.origin, affine).value().highest,
                                          bounds.constant(axis.size - 1));
    last = bounds.apply<arith::AddIOp>(
        bounds.apply<arith::MulIOp>(reach, bounds.valueOf(axis.stride)), last);
  }
  demand(bounds.constant(INT32_MIN), first);
  demand(last, bounds.constant(INT32_MAX));
}

Error BoundedView::readMask(const AffineMask &mask) {
  auto unusable = [] { return because("its mask is not a bound on rows and one on columns"); };
  if (!mask.isExact || !mask.conditions.empty())
    return unusable();

  // A lower bound says where coordinates are counted from, so those are read first.
  for (int direction : {-1, 1})
    for (const AffineIndex &bound : mask.bounds) {
      std::optional<unsigned> along = bound.onlyAxis();
      if (!along || (bound.strides[*along] != 1 && bound.strides[*along] != -1))
        return unusable();
      if (bound.strides[*along] != direction)
        continue;
      Axis &axis = axes[*along != contiguous];
      if (direction < 0) {
        if (axis.masksNegatives && axis.origin != -bound.base - 1)
          return unusable();
        axis.origin = -bound.base - 1;
        axis.masksNegatives = true;
        continue;
      }
      if (!axis.masksNegatives && !axis.limit)
        axis.origin = bound.base.split(isLaunchInvariant).second;
      Polynomial limit = axis.origin - bound.base;
      if (!isFixed(limit) || (axis.limit && *axis.limit != limit))
        return unusable();
      axis.limit = limit;
    }
  return Error::success();
}

Error BoundedView::distribute(Polynomial rest) {
  std::tie(offset, rest) = rest.split(isLaunchInvariant);
  auto isFree = [](const Axis &axis) { return !axis.limit && !axis.masksNegatives; };
  if (isFree(axes[1]) && !axes[1].stride.isZero())
    std::tie(axes[1].origin, rest) = rest.divide(axes[1].stride);

  for (const Polynomial::Term &term : rest.terms()) {
    Polynomial stride = term.coefficient, position = 1;
    for (Value symbol : term.symbols) {
      Polynomial &factor = isLaunchInvariant(symbol) ? stride : position;
      factor = factor * Polynomial::symbol(symbol);
    }
    if (stride.asConstant() && isFree(axes[0])) {
      axes[0].origin = axes[0].origin + stride * position;
      continue;
    }
    auto further = MutableArrayRef(axes).drop_front(2);
    if (Axis *same = llvm::find_if(further, [&](Axis &axis) { return axis.origin == position; });
        same != further.end())
      same->stride = same->stride + stride;
    else
      axes.push_back({stride, 1, position});
  }
  if (axes.size() > kMaxAxes)
    return because("its offset has more than three batch terms");

  int64_t perChunk = 16 / elementBytes(pointeeTypeOf(form.pointer.getType()));
  for (const Axis &axis : llvm::drop_begin(axes))
    if (std::optional<int64_t> stride = axis.stride.asConstant();
        stride && (*stride <= 0 || *stride % perChunk))
      return because("a stride is not a positive multiple of 16 bytes");
  return Error::success();
}

Error BoundedView::bound(Axis &axis) {
  bool isStore = access.writes;
  // The copy engine reads zeros before the array's start, and refuses to store there.
  std::optional<LaunchBounds::Bounds> range;
  if (!axis.limit || !axis.masksNegatives || isStore) {
    if (!(range = boundsOf(axis.origin)))
      return because("where it starts depends on values that the host cannot bound");
    if (!axis.masksNegatives || isStore)
      demand(bounds.constant(0), range->lowest);
  }
  axis.extent = axis.limit
                    ? bounds.valueOf(*axis.limit)
                    : bounds.apply<arith::AddIOp>(range->highest, bounds.constant(axis.size));
  // No coordinate within an array of ordinary size is past 2^31.
  if (axis.limit || isLarge)
    demand(axis.extent, bounds.constant(kMaxExtent));
  else
    axis.extent =
        bounds.apply<arith::MinSIOp>(axis.extent, bounds.constant(int64_t(INT32_MAX) + 1));
  return Error::success();
}

SmallVector<Value> BoundedView::inputs() const {
  SmallVector<Value> symbols;
  for (const Axis &axis : axes)
    for (const Polynomial::Term &term : axis.origin.terms())
      llvm::append_range(symbols, term.symbols);
  return symbols;
}

Value BoundedView::createView(BufferType window) {
  bounds.require(conditions.getArrayRef());
  ImplicitLocOpBuilder &b = bounds.top();
  Value base = b.createOrFold<AddPtrOp>(bounds.copyInvariant(form.pointer), bounds.valueOf(offset));
  SmallVector<Value> extents, strides;
  for (const Axis &axis : axes)
    extents.push_back(axis.extent);
  for (const Axis &axis : llvm::drop_begin(axes))
    strides.push_back(bounds.valueOf(axis.stride));
  return ViewOp::create(b, ViewType::get(b.getContext(), window), base, extents, strides);
}

SmallVector<Value> BoundedView::createOrigin(ImplicitLocOpBuilder &b) const {
  return llvm::map_to_vector(axes, [&](const Axis &axis) -> Value {
    // Only the mask bounds such an origin, and far outside the array is as good as just outside.
    bool isWide =
        !axis.origin.allSymbols([](Value symbol) { return !symbol.getType().isInteger(64); });
    if (!isWide || !axis.limit)
      return axis.origin.materialize(b, b.getLoc(), b.getI32Type());
    Value wide = axis.origin.materialize(b, b.getLoc(), b.getI64Type());
    wide = arith::MinSIOp::create(b, wide, arith::ConstantIntOp::create(b, kMaxExtent + 1, 64));
    wide = arith::MaxSIOp::create(b, wide, arith::ConstantIntOp::create(b, -kMaxExtent - 1, 64));
    return arith::TruncIOp::create(b, b.getI32Type(), wide);
  });
}
