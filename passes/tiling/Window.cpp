#include "passes/tiling/Window.h"

#include "ir/Options.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {

Value integer(Builder &builder, Type type, int64_t value) {
  APInt bits(getElementTypeOrSelf(type).getIntOrFloatBitWidth(), value, /*isSigned=*/true);
  return createScalarOrSplatConstant(builder, builder.getLoc(), type, bits);
}

Value compare(Builder &builder, arith::CmpIPredicate predicate, Value lhs, int64_t rhs) {
  return builder.createOrFold<arith::CmpIOp>(predicate, lhs, integer(builder, lhs.getType(), rhs));
}

Values emitLoop(Builder &builder, Value lower, Value upper, int64_t step, ValueRange carried,
                function_ref<Values(Value, ValueRange)> body) {
  if (getConstantIntValue(lower) && getConstantIntValue(upper) &&
      getConstantIntValue(lower) >= getConstantIntValue(upper))
    return carried;
  auto loop = scf::ForOp::create(builder, lower, upper, i32(builder, step), carried);
  attr::kUnroll.set(loop, 1);
  OpBuilder::InsertionGuard guard(builder);
  loop.getBody()->clear();
  builder.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(builder, body(loop.getInductionVar(), loop.getRegionIterArgs()));
  return loop.getResults();
}

Span Span::from(Builder &builder, Value start, int64_t size, int64_t extent, bool mayUnderrun,
                bool mayOverrun) {
  Value steps = Span{size}.explicitCoordinates(builder);
  Span span{size, apply<arith::AddIOp>(
                      builder, builder.createOrFold<SplatOp>(steps.getType(), start), steps)};
  if (mayUnderrun || mayOverrun)
    span.isReal =
        compare(builder, mayUnderrun ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt,
                span.coordinates, extent);
  return span;
}

Value Span::explicitCoordinates(Builder &builder) const {
  return coordinates
             ? coordinates
             : RangeOp::create(builder, RankedTensorType::get(size, builder.getI32Type()), 0);
}

Window Window::whole(ArrayRef<int64_t> shape) {
  return {llvm::map_to_vector<3>(shape, [](int64_t extent) { return Span{extent}; })};
}

bool Window::isWhole() const {
  return llvm::none_of(*this, [](const Span &span) { return bool(span.coordinates); });
}

Window Window::with(unsigned axis, Span span) const {
  Window result = *this;
  result[axis] = span;
  return result;
}

RankedTensorType Window::tileOf(Type element) const {
  return RankedTensorType::get(
      llvm::map_to_vector(*this, [](const Span &span) { return span.size; }),
      getElementTypeOrSelf(element));
}

Value Window::spread(Builder &builder, Value vector, unsigned axis) const {
  Window line = whole(SmallVector<int64_t>(size(), 1)).with(axis, (*this)[axis]);
  vector = builder.createOrFold<ReshapeOp>(line.tileOf(vector.getType()), vector);
  return builder.createOrFold<BroadcastOp>(tileOf(vector.getType()), vector);
}

Value Window::restrict(Builder &builder, Value mask) const {
  for (auto [axis, span] : llvm::enumerate(*this)) {
    if (!span.isReal)
      continue;
    Value isReal = spread(builder, span.isReal, axis);
    mask = mask ? apply<arith::AndIOp>(builder, mask, isReal) : isReal;
  }
  return mask;
}

} // namespace despina::tiling
