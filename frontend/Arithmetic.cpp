// Casts and arithmetic on run-time values.

#include "frontend/Builder.h"

#include "ir/Dialect.h"
#include "ir/Options.h"

namespace despina::frontend {

namespace arith = mlir::arith;
using enum Operator;

static Tensor markWrapping(Tensor value) {
  mlir::Operation *op = value.ir.getDefiningOp();
  if (op && !llvm::isa<arith::ConstantOp>(op))
    op->setDiscardableAttr(attr::kWraps, mlir::UnitAttr::get(op->getContext()));
  return value;
}

FailureOr<Tensor> Builder::castFloat(Tensor value, DType to, bool towardZero) {
  DType from = value.dtype;
  if (from.bits() == to.bits())
    return castFloat(TRY(castFloat(value, DType::Fp32, towardZero)), to, towardZero);
  mlir::Type type = typeOf(to, value.shape());
  if (to.bits() > from.bits())
    return emit<arith::ExtFOp>(to, type, value.ir);
  auto op = create<arith::TruncFOp>(type, value.ir);
  if (towardZero)
    op.setRoundingmode(arith::RoundingMode::toward_zero);
  // The folder would keep an infinity that the hardware saturates.
  return Tensor{to.isFp8() ? op.getResult() : foldIfConstant(op), to};
}

FailureOr<Tensor> Builder::cast(Tensor value, DType to, CastOptions options) {
  DType from = value.dtype;
  if (from == to)
    return value;
  mlir::Type type = typeOf(to, value.shape());
  if (from.isPointer() || to.isPointer()) {
    if (from.isFloat() || to.isFloat() || (to.bits() != 64 && !to.isBool()))
      return error() << "cannot cast " << value << " to " << to << note
                     << "a pointer converts to another pointer, to a 64-bit integer or to int1";
    if (to.isBool())
      return cast(TRY(cast(value, DType::Int64)), to);
    if (from.isInteger())
      value = TRY(cast(value, DType::Int64, options));
    if (type == value.ir.getType())
      return Tensor{value.ir, to};
    return emit<tile::PointerCastOp>(to, type, value.ir);
  }

  if (to.isBool())
    return compare(Ne, value, zeroLike(value));
  if (from.isFloat() && to.isFloat())
    return castFloat(value, to, options.towardZero);
  if ((from.isFloat() && from.bits() < 32) || to.isFp8())
    return cast(TRY(cast(value, DType::Fp32)), to);
  if (from.isFloat())
    return to.isSigned() ? emit<arith::FPToSIOp>(to, type, value.ir)
                         : emit<arith::FPToUIOp>(to, type, value.ir);
  if (to.isFloat())
    return from.isSigned() ? emit<arith::SIToFPOp>(to, type, value.ir)
                           : emit<arith::UIToFPOp>(to, type, value.ir);

  if (from.bits() == to.bits())
    return Tensor{value.ir, to};
  if (to.bits() < from.bits())
    return emit<arith::TruncIOp>(to, type, value.ir);
  if (from.isUnsigned())
    return emit<arith::ExtUIOp>(to, type, value.ir);
  return emit<arith::ExtSIOp>(to, type, value.ir);
}

FailureOr<Tensor> Builder::bitcast(Tensor value, DType to) {
  if (value.dtype.isPointer() || to.isPointer())
    return cast(value, to);
  if (value.dtype.bits() != to.bits())
    return error() << "cannot bitcast " << value << " to " << to << note << "the widths "
                   << value.dtype.bits() << " and " << to.bits() << " differ";
  mlir::Type type = typeOf(to, value.shape());
  return type == value.ir.getType() ? Tensor{value.ir, to}
                                    : emit<arith::BitcastOp>(to, type, value.ir);
}

FailureOr<std::array<Tensor, 2>> Builder::promote(StringRef what, const Val &a, const Val &b,
                                                  bool isDivision) {
  auto refuse = [&] { return error() << "cannot apply '" << what << "' to " << a << " and " << b; };
  std::array<const Val *, 2> operands = {&a, &b};
  std::array<OperandType, 2> types;
  for (auto [operand, type] : llvm::zip_equal(operands, types)) {
    std::optional<DType> own =
        operand->is<Tensor>() ? operand->as<Tensor>()->dtype : typeOfLiteral(*operand);
    if (!own && operand->is<Integer>())
      return refuse() << note << operand->str() << " does not fit in 64 bits";
    if (!own || own->isPointer())
      return refuse();
    type = {*own, operand->isNumber()};
  }
  std::optional<DType> common = commonType(types[0], types[1], isDivision);
  if (!common)
    return refuse() << note
                    << (types[0].type.isInteger() && types[1].type.isInteger()
                            ? "one is signed and the other is not; cast one with '.to'"
                            : "they have no common type; cast one with '.to'");

  std::array<Tensor, 2> result;
  for (auto [operand, tensor] : llvm::zip_equal(operands, result)) {
    if (operand->isNumber() && !holds(*common, *operand))
      return refuse() << note << operand->str() << " is outside the range of " << *common
                      << "; cast the other operand with '.to'";
    tensor = operand->isNumber() ? constant(*operand, *common)
                                 : TRY(cast(*operand->as<Tensor>(), *common));
  }
  TRY(broadcast(result));
  return result;
}

FailureOr<Tensor> Builder::offsetPointer(Operator op, Tensor pointer, const Val &offset) {
  Tensor distance = TRY(toTensor(offset));
  if (!distance.dtype.isInteger())
    return error() << "cannot apply '" << spelling(op) << "' to " << pointer << " and " << offset
                   << note << "a pointer moves by an integer";
  bool fitsInt32 = distance.dtype.bits() < 32 || distance.dtype == DType::Int32;
  distance = TRY(cast(distance, fitsInt32 ? DType::Int32 : DType::Int64));
  if (op == Sub)
    distance = TRY(unary(Neg, distance));
  std::array operands = {pointer, distance};
  TRY(broadcast(operands));
  return emit<tile::AddPtrOp>(pointer.dtype, operands[0].ir, operands[1].ir);
}

FailureOr<Tensor> Builder::compare(Operator op, Tensor a, Tensor b) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  struct Predicates {
    F real;
    I ifSigned, ifUnsigned;
  };
  static constexpr Predicates rows[] = {{F::OEQ, I::eq, I::eq},   {F::UNE, I::ne, I::ne},
                                        {F::OLT, I::slt, I::ult}, {F::OLE, I::sle, I::ule},
                                        {F::OGT, I::sgt, I::ugt}, {F::OGE, I::sge, I::uge}};
  Predicates row = rows[static_cast<int>(op) - static_cast<int>(Eq)];
  if (a.dtype.isFp8())
    return compare(op, TRY(cast(a, DType::Fp16)), TRY(cast(b, DType::Fp16)));
  if (a.dtype.isFloat())
    return emit<arith::CmpFOp>(DType::Int1, row.real, a.ir, b.ir);
  return emit<arith::CmpIOp>(DType::Int1, a.dtype.isSigned() ? row.ifSigned : row.ifUnsigned, a.ir,
                             b.ir);
}

FailureOr<Tensor> Builder::floatBinary(Operator op, Tensor a, Tensor b) {
  DType type = a.dtype;
  if (type.isFp8())
    return cast(TRY(floatBinary(op, TRY(cast(a, DType::Fp32)), TRY(cast(b, DType::Fp32)))), type);
  switch (op) {
  case Add:
    return emit<arith::AddFOp>(type, a.ir, b.ir);
  case Sub:
    return emit<arith::SubFOp>(type, a.ir, b.ir);
  case Mul:
    return emit<arith::MulFOp>(type, a.ir, b.ir);
  case Div:
    return emit<arith::DivFOp>(type, a.ir, b.ir);
  default:
    return emit<arith::RemFOp>(type, a.ir, b.ir);
  }
}

template <typename Op, typename Exactly>
static Tensor emitWrapping(Builder &builder, Tensor a, Tensor b, Exactly exactly) {
  if (a.dtype.isUnsigned())
    return markWrapping(builder.emit<Op>(a.dtype, a.ir, b.ir));
  // Constants whose result overflows do not fold: as an offset it may yet be widened.
  std::optional<Integer> x = builder.folded(a).toInteger();
  std::optional<Integer> y = builder.folded(b).toInteger();
  if (x && y && !Builder::holds(a.dtype, exactly(*x, *y)))
    return {builder.create<Op>(a.ir, b.ir), a.dtype};
  return builder.emit<Op>(a.dtype, a.ir, b.ir);
}

FailureOr<Tensor> Builder::integerBinary(Operator op, Tensor a, Tensor b, bool shiftsInSign) {
  DType type = a.dtype;
  bool isSigned = type.isSigned();
  switch (op) {
  case Add:
    return emitWrapping<arith::AddIOp>(*this, a, b, std::plus());
  case Sub:
    return emitWrapping<arith::SubIOp>(*this, a, b, std::minus());
  case Mul:
    return emitWrapping<arith::MulIOp>(*this, a, b, std::multiplies());
  case Div:
    return floatBinary(Div, TRY(cast(a, DType::Fp32)), TRY(cast(b, DType::Fp32)));
  case FloorDiv:
    return isSigned ? emit<arith::DivSIOp>(type, a.ir, b.ir)
                    : emit<arith::DivUIOp>(type, a.ir, b.ir);
  case Mod:
    return isSigned ? emit<arith::RemSIOp>(type, a.ir, b.ir)
                    : emit<arith::RemUIOp>(type, a.ir, b.ir);
  case Shl:
    return emit<arith::ShLIOp>(type, a.ir, b.ir);
  case Shr:
    return shiftsInSign ? emit<arith::ShRSIOp>(type, a.ir, b.ir)
                        : emit<arith::ShRUIOp>(type, a.ir, b.ir);
  case BitAnd:
    return emit<arith::AndIOp>(type, a.ir, b.ir);
  case BitOr:
    return emit<arith::OrIOp>(type, a.ir, b.ir);
  default:
    return emit<arith::XOrIOp>(type, a.ir, b.ir);
  }
}

FailureOr<Tensor> Builder::binary(Operator op, const Val &left, const Val &right) {
  auto refuse = [&] {
    return error() << "cannot apply '" << spelling(op) << "' to " << left << " and " << right;
  };
  auto isPointer = [](const Val &value) {
    return value.is<Tensor>() && value.as<Tensor>()->dtype.isPointer();
  };
  if (op == Pow)
    return refuse() << note << "multiply, or use tl.exp2 or tl.extra.libdevice.pow";
  if (op == MatMul)
    return refuse() << note << "use tl.dot";
  if (op >= Is)
    return refuse();
  if ((op == Add || op == Sub) && isPointer(left))
    return offsetPointer(op, *left.as<Tensor>(), right);
  if (op == Add && isPointer(right))
    return offsetPointer(op, *right.as<Tensor>(), left);

  if (isComparison(op)) {
    // Here a literal keeps its own type, so that a byte can be compared with 300.
    auto typed = [&](const Val &value) -> FailureOr<Val> {
      return value.isNumber() ? Val(TRY(toTensor(value))) : value;
    };
    Val x = TRY(typed(left));
    auto [a, b] = TRY(promote(spelling(op), x, TRY(typed(right))));
    return compare(op, a, b);
  }
  auto [a, b] = TRY(promote(spelling(op), left, right, op == Div || op == FloorDiv || op == Mod));
  if (a.dtype.isInteger()) {
    const Tensor *shifted = left.is<Tensor>() ? left.as<Tensor>() : &a;
    return integerBinary(op, a, b, shifted->dtype.isSigned());
  }
  if (op > Mod || op == FloorDiv)
    return refuse() << note << "'" << spelling(op) << "' takes integers";
  return floatBinary(op, a, b);
}

FailureOr<Tensor> Builder::unary(Operator op, Tensor value) {
  DType type = value.dtype;
  if (op == Not)
    return unary(Invert, TRY(cast(value, DType::Int1)));
  if (type.isPointer() || (op == Invert && type.isFloat()))
    return error() << "cannot apply '" << spelling(op) << "' to " << value;
  if (op == Pos)
    return value;
  if (op == Invert)
    return binary(BitXor, value, constant(-1, type));
  if (type.isInteger())
    return binary(Sub, constant(0, type), value);
  if (type.isFp8())
    return bitcast(TRY(binary(BitXor, TRY(bitcast(value, DType::UInt8)), Val::integer(0x80))),
                   type);
  return emit<arith::NegFOp>(type, value.ir);
}

FailureOr<Tensor> Builder::select(Tensor condition, const Val &ifTrue, const Val &ifFalse) {
  std::array<Tensor, 3> operands = {TRY(cast(condition, DType::Int1))};
  const auto *a = ifTrue.as<Tensor>();
  const auto *b = ifFalse.as<Tensor>();
  if (a && b && a->dtype == b->dtype)
    std::tie(operands[1], operands[2]) = std::pair(*a, *b);
  else
    llvm::copy(TRY(promote("where", ifTrue, ifFalse)), &operands[1]);
  TRY(broadcast(operands));
  return emit<arith::SelectOp>(operands[1].dtype, operands[0].ir, operands[1].ir, operands[2].ir);
}

FailureOr<Tensor> Builder::extremum(Tensor x, Tensor y, bool isMaximum, bool propagatesNaN) {
  auto [a, b] = TRY(promote(isMaximum ? "maximum" : "minimum", x, y));
  DType type = a.dtype;
  if (type.isFp8())
    return cast(TRY(extremum(TRY(cast(a, DType::Fp32)), TRY(cast(b, DType::Fp32)), isMaximum,
                             propagatesNaN)),
                type);
  if (type.isFloat() && propagatesNaN)
    return isMaximum ? emit<arith::MaximumFOp>(type, a.ir, b.ir)
                     : emit<arith::MinimumFOp>(type, a.ir, b.ir);
  if (type.isFloat())
    return isMaximum ? emit<arith::MaxNumFOp>(type, a.ir, b.ir)
                     : emit<arith::MinNumFOp>(type, a.ir, b.ir);
  if (type.isSigned())
    return isMaximum ? emit<arith::MaxSIOp>(type, a.ir, b.ir)
                     : emit<arith::MinSIOp>(type, a.ir, b.ir);
  return isMaximum ? emit<arith::MaxUIOp>(type, a.ir, b.ir)
                   : emit<arith::MinUIOp>(type, a.ir, b.ir);
}

} // namespace despina::frontend
