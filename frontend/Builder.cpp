// Blocks, constants and shapes. Casts and arithmetic are in Arithmetic.cpp.

#include "frontend/Builder.h"

#include "ir/Dialect.h"

namespace despina::frontend {

namespace arith = mlir::arith;

Builder::Builder(mlir::MLIRContext &context) : ir(&context) {
  context.loadDialect<tile::TileDialect>();
  // What is emitted outside any function, while a constant is evaluated, goes here.
  ir.setInsertionPointToEnd(newBlock());
}

LogicalResult Builder::checkBudget() {
  if (steps <= limits::evaluationSteps && operations <= limits::operations)
    return success();
  bool byOperations = operations > limits::operations;
  return error() << "the kernel is too large: with calls inlined and loops unrolled, it takes more "
                 << "than " << (byOperations ? limits::operations : limits::evaluationSteps)
                 << (byOperations ? " operations" : " steps to evaluate") << note
                 << "a loop over 'range' is not unrolled";
}

mlir::Location Builder::location() {
  if (!span.source)
    return ir.getUnknownLoc();
  if (span.source != locatedSpan.source || span.begin != locatedSpan.begin) {
    auto [line, column] = span.source->position(span.begin);
    locatedAt = mlir::FileLineColLoc::get(ir.getContext(), span.source->path(), line, column);
    locatedSpan = span;
  }
  return locatedAt;
}

mlir::Value Builder::foldIfConstant(mlir::Operation *op) {
  auto isConstant = [](mlir::Value value) { return mlir::matchPattern(value, mlir::m_Constant()); };
  llvm::SmallVector<mlir::Value, 1> results;
  if (!llvm::all_of(op->getOperands(), isConstant) || tile::isTile(op->getResult(0)) ||
      failed(ir.tryFold(op, results)) || results.empty())
    return op->getResult(0);
  op->erase();
  return results.front();
}

mlir::Block *Builder::newBlock() { return &unadopted.emplaceBlock(); }

Tensor Builder::addArgument(mlir::Block *block, Tensor like) {
  return {block->addArgument(like.ir.getType(), location()), like.dtype};
}

Tensor Builder::addArgument(mlir::Block *block, DType type) {
  return {block->addArgument(typeOf(type), location()), type};
}

FailureOr<mlir::Block *> Builder::enter(mlir::Block *block) {
  if (++regionDepth > limits::regionDepth)
    return error() << "branches, loops and early exits are nested more than " << limits::regionDepth
                   << " deep here";
  mlir::Block *parent = ir.getInsertionBlock();
  ir.setInsertionPointToEnd(block);
  return parent;
}

mlir::Block *Builder::leave(mlir::Block *parent) {
  --regionDepth;
  mlir::Block *block = ir.getInsertionBlock();
  ir.setInsertionPointToEnd(parent);
  return block;
}

void Builder::adopt(mlir::Region &region, mlir::Block *block) {
  region.getBlocks().splice(region.end(), unadopted.getBlocks(), block->getIterator());
}

void Builder::require(const Val &holds, const llvm::Twine &message) {
  if (folded(holds).isIdentical(true))
    return;
  Tensor condition = *toTensor(holds);
  for (auto [operand, deciding] : shortCircuits)
    condition = *binary(Operator::BitOr, condition,
                        *binary(Operator::Eq, *cast(operand, DType::Int1), deciding));
  create<tile::AssertOp>(condition.ir, message.str(), /*always=*/true);
}

mlir::Type Builder::typeOf(DType element, ArrayRef<int64_t> shape) {
  if (!shape.empty())
    return mlir::RankedTensorType::get(shape, typeOf(element));
  if (element.isPointer())
    return tile::PointerType::get(
        typeOf(element.pointee().isBool() ? DType::Int8 : element.pointee()));
  switch (element.scalar) {
  case DType::Fp8E4:
    return ir.getType<mlir::Float8E4M3FNType>();
  case DType::Fp8E5:
    return ir.getType<mlir::Float8E5M2Type>();
  case DType::Fp16:
    return ir.getF16Type();
  case DType::Bf16:
    return ir.getBF16Type();
  case DType::Fp32:
    return ir.getF32Type();
  case DType::Fp64:
    return ir.getF64Type();
  default:
    return ir.getIntegerType(element.bits());
  }
}

LogicalResult Builder::checkShape(ArrayRef<int64_t> shape) {
  if (shape.size() > limits::tileRank)
    return error() << "a tile may have at most " << limits::tileRank << " axes";
  int64_t size = 1;
  for (int64_t extent : shape) {
    if (extent < 1)
      return error() << "a tile's extents must be positive, but its shape would be "
                     << formatShape(shape);
    if (extent > limits::tileElements / size)
      return error() << "a tile of shape " << formatShape(shape) << " has more than the limit of "
                     << limits::tileElements << " elements" << note
                     << "spread the work over more programs, or over a loop";
    size *= extent;
  }
  return success();
}

LogicalResult Builder::checkHasValues(DType type) {
  if (!type.hasValues())
    return error() << "there are no values of type " << DType(type.scalar) << note
                   << "NVIDIA's 8-bit floats are tl.float8e4nv and tl.float8e5";
  return success();
}

bool Builder::holds(DType type, const Val &number) {
  std::optional<Integer> value = number.toInteger();
  if (type.isFloat() || !value)
    return type.isFloat();
  return type.isSigned() ? value->isSignedIntN(type.bits()) : value->isIntN(type.bits());
}

std::optional<DType> Builder::typeOfLiteral(const Val &value) {
  if (value.is<bool>())
    return DType::Int1;
  if (const auto *real = value.as<double>()) {
    using Float = std::numeric_limits<float>;
    double size = std::abs(*real);
    bool isExtreme =
        std::isfinite(size) && size != 0 && (size < Float::min() || size > Float::max());
    return isExtreme ? DType::Fp64 : DType::Fp32;
  }
  for (DType type : {DType::Int32, DType::UInt32, DType::Int64, DType::UInt64})
    if (holds(type, value))
      return type;
  return std::nullopt;
}

Tensor Builder::constant(const Val &number, DType type) {
  if (type.isInteger()) {
    Integer value = type.isBool() ? Integer(1, number.toDouble() != 0.0 ? 1 : 0)
                                  : number.toInteger().value_or(Integer(64, 0)).trunc(type.bits());
    return {create<arith::ConstantOp>(ir.getIntegerAttr(typeOf(type), value)), type};
  }
  double value = number.toDouble().value_or(0);
  if (type.isFp8() && !std::isnan(value)) {
    // As the hardware's conversion does, saturate.
    double largest =
        llvm::APFloat::getLargest(llvm::cast<mlir::FloatType>(typeOf(type)).getFloatSemantics())
            .convertToDouble();
    value = std::clamp(value, -largest, largest);
  }
  return {create<arith::ConstantOp>(ir.getFloatAttr(typeOf(type), value)), type};
}

Tensor Builder::zeroLike(Tensor like) {
  DType type = like.dtype;
  if (!type.isPointer())
    return splat(constant(0, type), like.shape());
  Tensor null = emit<tile::PointerCastOp>(type, typeOf(type), constant(0, DType::Int64).ir);
  return splat(null, like.shape());
}

FailureOr<Tensor> Builder::toTensor(const Val &value) {
  if (const auto *tensor = value.as<Tensor>())
    return *tensor;
  if (std::optional<DType> type = typeOfLiteral(value))
    return constant(value, *type);
  if (value.is<Integer>())
    return error() << value << " does not fit in 64 bits";
  return error() << "expected a tile or a scalar, found " << value;
}

Val Builder::folded(const Val &value) const {
  const auto *tensor = value.as<Tensor>();
  auto op = tensor ? tensor->ir.getDefiningOp<arith::ConstantOp>() : nullptr;
  if (!op)
    return value;
  if (auto real = llvm::dyn_cast<mlir::FloatAttr>(op.getValue()))
    return real.getValueAsDouble();
  auto integer = llvm::dyn_cast<mlir::IntegerAttr>(op.getValue());
  if (!integer)
    return value;
  llvm::APInt bits = integer.getValue();
  if (tensor->dtype.isBool())
    return !bits.isZero();
  return tensor->dtype.isSigned() ? bits : bits.zext(bits.getBitWidth() + 1);
}

Tensor Builder::splat(Tensor scalar, ArrayRef<int64_t> shape) {
  if (shape.empty())
    return scalar;
  return emit<tile::SplatOp>(scalar.dtype, typeOf(scalar.dtype, shape), scalar.ir);
}

Tensor Builder::reshape(Tensor value, ArrayRef<int64_t> shape) {
  if (value.shape() == shape)
    return value;
  if (value.rank() == 0)
    return splat(value, shape);
  if (shape.empty())
    return emit<tile::ExtractOp>(value.dtype, typeOf(value.dtype), value.ir);
  // `tl.sum(x, 1)[:, None]` is the reduction itself.
  if (auto earlier = value.ir.getDefiningOp<tile::ReshapeOp>())
    return reshape({earlier.getSource(), value.dtype}, shape);
  return emit<tile::ReshapeOp>(value.dtype, typeOf(value.dtype, shape), value.ir);
}

FailureOr<Tensor> Builder::broadcastTo(Tensor value, ArrayRef<int64_t> shape) {
  if (value.rank() == 0)
    return splat(value, shape);
  Shape padded(shape.size() - std::min(shape.size(), value.rank()), 1);
  llvm::append_range(padded, value.shape());
  if (!llvm::equal(padded, shape, [](int64_t own, int64_t to) { return own == to || own == 1; }))
    return error() << "cannot broadcast " << value << " to the shape " << formatShape(shape);
  value = reshape(value, padded);
  if (value.shape() == shape)
    return value;
  return emit<tile::BroadcastOp>(value.dtype, typeOf(value.dtype, shape), value.ir);
}

LogicalResult Builder::broadcast(llvm::MutableArrayRef<Tensor> values) {
  Shape shape;
  for (Tensor value : values) {
    if (value.rank() > shape.size())
      shape.insert(shape.begin(), value.rank() - shape.size(), 1);
    Shape before = shape;
    for (auto [common, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(value.shape()))) {
      if (common != own && common != 1 && own != 1) {
        Complaint complaint = error() << "cannot broadcast ";
        if (values.size() == 2)
          complaint << values.front();
        else
          complaint << "the shape " << formatShape(before);
        return complaint << " with " << value << note << "the extents " << common << " and " << own
                         << " differ, and neither is 1";
      }
      common = std::max(common, own);
    }
  }
  TRY(checkShape(shape));
  for (Tensor &value : values)
    value = TRY(broadcastTo(value, shape));
  return success();
}

Tensor Builder::arange(int64_t start, int64_t size) {
  return emit<tile::RangeOp>(DType::Int32, typeOf(DType::Int32, size), start);
}

Tensor Builder::alongAxis(Tensor value, size_t axis, size_t rank) {
  Shape shape(rank, 1);
  shape[axis] = value.size();
  return reshape(value, shape);
}

Tensor Builder::slice(Tensor value, ArrayRef<int64_t> starts, ArrayRef<int64_t> steps,
                      ArrayRef<int64_t> sizes) {
  Shape shape(value.shape());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (sizes[axis] == shape[axis] && starts[axis] == 0)
      continue;
    shape[axis] = sizes[axis];
    value = emit<tile::SliceOp>(value.dtype, typeOf(value.dtype, shape), value.ir, axis,
                                starts[axis], steps[axis]);
  }
  return value;
}

Tensor Builder::flip(Tensor value, size_t axis) {
  Shape starts(value.rank(), 0);
  Shape steps(value.rank(), 1);
  starts[axis] = value.shape()[axis] - 1;
  steps[axis] = -1;
  return slice(value, starts, steps, value.shape());
}

Tensor Builder::concat(Tensor first, Tensor second, size_t axis) {
  Shape shape(first.shape());
  shape[axis] += second.shape()[axis];
  return emit<tile::ConcatOp>(first.dtype, typeOf(first.dtype, shape), first.ir, second.ir, axis);
}

Tensor Builder::permute(Tensor value, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return value;
  Shape shape = llvm::map_to_vector<4>(order, [&](int64_t axis) { return value.shape()[axis]; });
  return emit<tile::PermuteOp>(value.dtype, typeOf(value.dtype, shape), value.ir,
                               llvm::SmallVector<int32_t>(order));
}

void eraseUnusedValues(mlir::Block &block) {
  for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    for (mlir::Region &region : op.getRegions())
      llvm::for_each(region, eraseUnusedValues);
    if (op.getNumRegions() == 0 && !llvm::isa<tile::LoadOp, tile::HintOp>(op) &&
        mlir::isOpTriviallyDead(&op))
      op.erase();
  }
}

} // namespace despina::frontend
