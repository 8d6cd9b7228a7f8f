#include "passes/producer/View.h"

#include "analysis/HostExprs.h"
#include "ir/Options.h"
#include "ir/SharedLayout.h"
#include "passes/producer/BoundedView.h"
#include "passes/producer/ShiftedView.h"
#include "passes/producer/Unobserved.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using llvm::Error;

llvm::Expected<std::unique_ptr<View>> View::of(Operation *op, unsigned axis, Addresses &addresses) {
  std::optional<AffineForm> form = addresses.affine.formOf(Access::of(op)->pointers);
  if (!form || !isLaunchInvariant(form->pointer))
    return because("its addresses are not evenly spaced within one argument");
  if (form->strides[axis] != 1 || !form->strides[1 - axis].allSymbols(isLaunchInvariant))
    return because("its rows are not contiguous and a fixed distance apart");

  // A shifted view asks less of the launch. Its four axes cost the copy engine more for each row,
  // which shows where a window comes as several panels that are narrower than a line.
  int64_t rowBytes = shapeOf(Access::of(op)->pointers)[axis] *
                     elementBytes(pointeeTypeOf(form->pointer.getType()));
  bool isNarrow = rowBytes > kBankLineBytes && rowBytes % kBankLineBytes;
  SmallVector<std::unique_ptr<View>, 2> views;
  if (KernelOptions::of(op).isEnabled("shift-views"))
    views.push_back(std::make_unique<ShiftedView>(op, axis, addresses, *form));
  views.push_back(std::make_unique<BoundedView>(op, axis, addresses, *form));
  if (isNarrow)
    std::ranges::reverse(views);
  if (views.size() > 1 && !llvm::errorToBool(views.front()->recover()))
    return std::move(views.front());
  if (Error error = views.back()->recover())
    return error;
  return std::move(views.back());
}

View::View(Operation *op, unsigned axis, Addresses &addresses, AffineForm form)
    : op(op), access(*Access::of(op)), shape(shapeOf(access.pointers)), contiguous(axis),
      addresses(addresses), affine(addresses.affine), form(std::move(form)),
      isLarge(isLargeArray(op, addresses.aliasing.originsOf(access.pointers))),
      bounds(op->getParentOfType<func::FuncOp>()) {}

std::optional<LaunchBounds::Bounds> View::boundsOf(const Polynomial &value) {
  std::optional<LaunchBounds::Bounds> range = bounds.of(value, affine);
  if (range)
    conditions.insert_range(range->conditions);
  return range;
}

void View::demand(Value small, Value large) {
  conditions.insert(bounds.apply<arith::SubIOp>(large, small));
}

Error View::readRemainders(AffineMask &mask) {
  for (const auto &[dividend, modulus] : form.remainders) {
    std::optional<unsigned> along = dividend.onlyAxis();
    std::optional<LaunchBounds::Bounds> first = boundsOf(dividend.base);
    if (!along || dividend.strides[*along] != 1 || !first || !modulus.allSymbols(isLaunchInvariant))
      return because("a remainder in its offsets may wrap around");
    demand(bounds.constant(0), first->lowest);
    if (!isLarge)
      demand(first->highest, bounds.constant(INT32_MAX - shape[*along]));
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
      demand(first->highest, bounds.valueOf(modulus - shape[*along]));
  }
  return Error::success();
}

Error View::demandExact(ArrayRef<Polynomial> narrow) {
  std::optional<LaunchBounds::Conditions> exact = bounds.fit(narrow, affine);
  if (!exact)
    return because("the host cannot tell that its mask and offsets do not overflow");
  conditions.insert_range(*exact);
  if (!bounds.canRequire(conditions.getArrayRef()))
    return because("its offsets may leave the array's bounds");
  return Error::success();
}
