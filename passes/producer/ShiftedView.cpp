#include "passes/producer/ShiftedView.h"

#include "analysis/HostExprs.h"
#include "ir/SharedLayout.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using llvm::Error;

/// In elements. An offset into an array that is not large is within 2^30, so its sum with such a
/// shift is still an int32.
constexpr int64_t kLongestShift = 1 << 29;
/// No coordinate may be negative, so this is added to the third. The fourth takes it away again:
/// 2^30 strides of 2^34 - 16 bytes are 2^30 chunks backward, modulo 2^64. The view itself must
/// start in its array, since an H100 faults otherwise once a window sticks out.
constexpr int64_t kLeadChunks = 1 << 30, kBackwardChunks = kLeadChunks - 1;

static Error unusable() { return because("its mask is not a bound on rows and one on columns"); }

int64_t ShiftedView::perChunk() const {
  return kVectorBytes / elementBytes(pointeeTypeOf(form.pointer.getType()));
}

Error ShiftedView::recover() {
  if (isLarge)
    return because("the host cannot bound its place in a large array");
  AffineMask given = affine.maskOf(access.mask), implied = given;
  implied.narrow.clear();
  if (Error error = readRemainders(implied))
    return error;
  narrow = implied.narrow;
  for (const AffineIndex &bound : llvm::drop_begin(implied.bounds, given.bounds.size()))
    limits.push_back({*bound.onlyAxis(), bound.base, 0, IntegerType::get(op->getContext(), 64)});
  if (access.mask)
    if (Error error = readMask(access.mask, {0, 1}))
      return error;

  // A row can be shifted only by whole chunks, but the host can end it anywhere.
  columns = bounds.constant(shape[contiguous]);
  auto isForHost = [&](const Bound &bound) {
    return bound.axis == contiguous && bound.first.asConstant() &&
           bound.limit.allSymbols(isLaunchInvariant);
  };
  for (const Bound &bound : limits) {
    if (isForHost(bound)) {
      narrow.push_back(bound.limit);
      columns = bounds.apply<arith::MinSIOp>(columns, bounds.valueOf(bound.limit - bound.first));
    }
  }
  llvm::erase_if(limits, isForHost);
  bool isCut = getConstantIntValue(columns) != shape[contiguous];
  for (const Bound &bound : limits)
    if (bound.axis == contiguous &&
        (isCut ||
         addresses.regularity.zerosIn(bound.limit - bound.first) < llvm::Log2_64(perChunk())))
      return because("its rows may end within 16 bytes");

  Value stride = bounds.valueOf(form.strides[1 - contiguous]);
  demand(bounds.constant(1), stride);
  demand(stride, bounds.constant(kLongestShift / (shape[1 - contiguous] + 1)));
  return demandExact(narrow);
}

Error ShiftedView::readMask(Value mask, SmallVector<unsigned, 2> axes) {
  Operation *part = mask.getDefiningOp();
  if (matchPattern(mask, m_One()))
    return Error::success();
  if (!isTile(mask))
    return switches.push_back(mask), Error::success();
  if (isa_and_nonnull<arith::AndIOp>(part)) {
    if (Error error = readMask(part->getOperand(0), axes))
      return error;
    return readMask(part->getOperand(1), axes);
  }
  if (isa_and_nonnull<BroadcastOp, ConvertOp, SplatOp>(part))
    return readMask(part->getOperand(0), axes);
  if (auto permute = dyn_cast_or_null<PermuteOp>(part); permute && axes.size() == 2)
    return readMask(permute.getSource(),
                    {axes[permute.getOrder()[0]], axes[permute.getOrder()[1]]});
  if (auto reshape = dyn_cast_or_null<ReshapeOp>(part); reshape && axes.size() == 2 &&
                                                        shapeOf(reshape.getSource()).size() == 1 &&
                                                        llvm::is_contained(shapeOf(mask), 1))
    return readMask(reshape.getSource(), {axes[shapeOf(mask)[0] == 1]});
  auto comparison = dyn_cast_or_null<arith::CmpIOp>(part);
  return comparison ? readComparison(comparison, axes) : unusable();
}

Error ShiftedView::readComparison(arith::CmpIOp comparison, ArrayRef<unsigned> axes) {
  bool isLess = comparison.getPredicate() == arith::CmpIPredicate::slt;
  if (!isLess && comparison.getPredicate() != arith::CmpIPredicate::sgt)
    return unusable();
  std::optional<AffineForm> index = affine.formOf(comparison->getOperand(!isLess));
  std::optional<AffineForm> limit = affine.formOf(comparison->getOperand(isLess));
  std::optional<unsigned> along = index ? index->onlyAxis() : std::nullopt;
  if (!along || index->strides[*along] != 1 || !limit || !limit->isUniform() ||
      !index->remainders.empty() || !limit->remainders.empty())
    return unusable();
  // An index that starts at a multiple of the window's size cannot wrap within it.
  unsigned axis = axes[*along];
  Type type = getElementTypeOrSelf(comparison.getLhs());
  if (addresses.regularity.zerosIn(index->base) < llvm::Log2_64_Ceil(shape[axis]))
    narrow.append({index->base, index->base + (shape[axis] - 1)});
  if (type.isInteger(64)) {
    narrow.append(index->narrow);
    narrow.append(limit->narrow);
  }
  limits.push_back({axis, index->base, limit->base, type});
  return Error::success();
}

SmallVector<Value> ShiftedView::inputs() const {
  SmallVector<Value> symbols(switches.begin(), switches.end());
  auto add = [&](const Polynomial &polynomial) {
    for (const Polynomial::Term &term : polynomial.terms())
      llvm::append_range(symbols, term.symbols);
  };
  add(form.base);
  add(form.strides[1 - contiguous]);
  for (const Bound &bound : limits)
    add(bound.first), add(bound.limit);
  return symbols;
}

Value ShiftedView::createView(BufferType window) {
  bounds.require(conditions.getArrayRef());
  ImplicitLocOpBuilder &b = bounds.top();
  Value endless = bounds.constant(INT32_MAX);
  return ViewOp::create(b, ViewType::get(b.getContext(), window),
                        bounds.copyInvariant(form.pointer),
                        {columns, bounds.constant(shape[1 - contiguous]), endless, endless},
                        {bounds.valueOf(form.strides[1 - contiguous]), bounds.constant(perChunk()),
                         bounds.constant(kBackwardChunks * perChunk())});
}

SmallVector<Value> ShiftedView::createOrigin(ImplicitLocOpBuilder &b) const {
  Type i32 = b.getI32Type();
  auto constant = [&](int64_t value, Type type) -> Value {
    return arith::ConstantIntOp::create(b, type, value);
  };
  auto compute = [&](const Polynomial &value, Type type) {
    return value.materialize(b, b.getLoc(), type);
  };

  std::array<Value, 2> shifts = {constant(0, i32), constant(0, i32)};
  auto shift = [&](unsigned axis, Value by) {
    shifts[axis] = b.createOrFold<arith::MaxUIOp>(shifts[axis], by);
  };
  for (const auto &[axis, first, limit, type] : limits) {
    Value start = compute(first, type), stop = compute(limit, type),
          size = constant(shape[axis], type);
    Value left = arith::SubIOp::create(b, arith::MaxSIOp::create(b, start, stop), start);
    Value over = arith::SubIOp::create(b, size, arith::MinUIOp::create(b, left, size));
    shift(axis, type == i32 ? over : arith::TruncIOp::create(b, i32, over));
  }
  for (Value isOn : switches)
    shift(1 - contiguous,
          arith::SelectOp::create(b, isOn, constant(0, i32), constant(shape[1 - contiguous], i32)));

  Value column = shifts[contiguous], row = shifts[1 - contiguous];
  Value skipped = b.createOrFold<arith::AddIOp>(
      b.createOrFold<arith::MulIOp>(row, compute(form.strides[1 - contiguous], i32)), column);
  Value chunk =
      arith::ShRSIOp::create(b, b.createOrFold<arith::SubIOp>(compute(form.base, i32), skipped),
                             constant(llvm::Log2_64(perChunk()), i32));
  Value lead = constant(kLeadChunks, i32);
  return {column, row, arith::AddIOp::create(b, chunk, lead), lead};
}
