#include "passes/hopper/Views.h"

#include "analysis/Aliasing.h"
#include "analysis/HostExprs.h"
#include "passes/hopper/Unobserved.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using llvm::Error;

constexpr unsigned kMaxAxes = 5;
/// Coordinates are 32-bit, and a window may stick out past either end.
constexpr int64_t kMaxExtent = INT32_MAX - (1 << 16);

static bool isFixed(const Polynomial &value) { return value.allSymbols(isLaunchInvariant); }

llvm::Expected<std::unique_ptr<RecoveredView>> RecoveredView::of(Operation *op, unsigned axis,
                                                                 AffineAnalysis &affine) {
  Access access = *Access::of(op);
  ArrayRef<int64_t> shape = shapeOf(access.pointers);
  std::optional<AffineForm> form = affine.formOf(access.pointers);
  if (!form || !isLaunchInvariant(form->pointer))
    return because("its addresses are not evenly spaced within one argument");
  if (form->strides[axis] != 1 || !isFixed(form->strides[1 - axis]))
    return because("its rows are not contiguous and a fixed distance apart");

  auto view = std::make_unique<RecoveredView>(op->getParentOfType<func::FuncOp>(), affine);
  view->pointer = form->pointer;
  bool isLarge =
      isLargeArray(op, Aliasing(op->getParentOfType<func::FuncOp>()).originsOf(form->pointer));
  for (unsigned along : {axis, 1 - axis})
    view->axes.push_back({form->strides[along], shape[along]});
  // A remainder that wraps only where nobody looks is one more bound. Any other must never wrap.
  AffineMask mask = affine.maskOf(access.mask);
  for (const auto &[dividend, modulus] : form->remainders) {
    std::optional<unsigned> along = dividend.onlyAxis();
    std::optional<LaunchBounds::Bounds> first = view->boundsOf(dividend.base);
    if (!along || dividend.strides[*along] != 1 || !first || !isFixed(modulus))
      return because("a remainder in its offsets may wrap around");
    view->demand(view->bounds.constant(0), first->lowest);
    if (!isLarge)
      view->demand(first->highest, view->bounds.constant(INT32_MAX - shape[*along]));
    AffineIndex bound = dividend;
    bound.base = bound.base - modulus;
    if (llvm::is_contained(mask.bounds, bound))
      continue;
    bool isMasked = llvm::any_of(mask.bounds,
                                 [&](const AffineIndex &each) { return each.onlyAxis() == along; });
    if (!isMasked && isa<LoadOp>(op) &&
        isUnobservedBeyond(op->getResult(0), bound, affine, mask.narrow))
      mask.bounds.push_back(bound);
    else
      view->demand(first->highest, view->bounds.valueOf(modulus - shape[*along]));
  }
  if (Error error = view->readMask(mask, axis))
    return error;

  Polynomial rest = form->base;
  for (const Axis &each : view->axes)
    rest = rest - each.origin * each.stride;
  if (Error error = view->distribute(rest))
    return error;
  // Coordinates may count from a place that no window comes near, which must be in the array too.
  view->demand(view->bounds.constant(0), view->bounds.valueOf(view->offset));
  for (Axis &each : view->axes)
    if (Error error = view->bound(each, access.writes, isLarge))
      return error;

  // The addresses are right modulo 2^32, and so wholly if they are as near as the array's own.
  mask.narrow.append(form->narrow);
  std::optional<LaunchBounds::Conditions> exact = view->bounds.fit(mask.narrow, affine);
  if (!exact)
    return because("the host cannot tell that its mask and offsets do not overflow");
  view->conditions.insert_range(*exact);
  if (!isLarge)
    view->demandNearby();
  if (!view->bounds.canRequire(view->conditions.getArrayRef()))
    return because("its offsets may leave the array's bounds");
  return view;
}

std::optional<LaunchBounds::Bounds> RecoveredView::boundsOf(const Polynomial &value) {
  std::optional<LaunchBounds::Bounds> range = bounds.of(value, affine);
  if (range)
    conditions.insert_range(range->conditions);
  return range;
}

void RecoveredView::demand(Value small, Value large) {
  conditions.insert(bounds.apply<arith::SubIOp>(large, small));
}

/// A loop of unknown length counts with its first trip. Its windows are all in the array, and each
/// is too near the one before to have wrapped.
void RecoveredView::demandNearby() {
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

Error RecoveredView::readMask(const AffineMask &mask, unsigned contiguous) {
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

Error RecoveredView::distribute(Polynomial rest) {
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

  int64_t perChunk = 16 / elementBytes(pointeeTypeOf(pointer.getType()));
  for (const Axis &axis : llvm::drop_begin(axes))
    if (std::optional<int64_t> stride = axis.stride.asConstant();
        stride && (*stride <= 0 || *stride % perChunk))
      return because("a stride is not a positive multiple of 16 bytes");
  return Error::success();
}

Error RecoveredView::bound(Axis &axis, bool isStore, bool isLarge) {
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

SmallVector<Value> RecoveredView::inputs() const {
  SmallVector<Value> symbols;
  for (const Axis &axis : axes)
    for (const Polynomial::Term &term : axis.origin.terms())
      llvm::append_range(symbols, term.symbols);
  return symbols;
}

Value RecoveredView::createView(BufferType window) {
  bounds.require(conditions.getArrayRef());
  ImplicitLocOpBuilder &b = bounds.top();
  Value base = b.createOrFold<AddPtrOp>(bounds.copyInvariant(pointer), bounds.valueOf(offset));
  SmallVector<Value> extents, strides;
  for (const Axis &axis : axes)
    extents.push_back(axis.extent);
  for (const Axis &axis : llvm::drop_begin(axes))
    strides.push_back(bounds.valueOf(axis.stride));
  return ViewOp::create(b, ViewType::get(b.getContext(), window), base, extents, strides);
}

SmallVector<Value> RecoveredView::createOrigin(ImplicitLocOpBuilder &b) const {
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
