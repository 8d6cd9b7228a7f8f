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
    attr::kWraps.set(op);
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

/// `type`, or if a literal among `operands` is outside its range, the least type that holds both.
static DType widenForLiterals(Builder &builder, DType type, ArrayRef<Val> operands) {
  auto holdsAll = [&](DType wide) {
    return llvm::all_of(operands, [&](const Val &operand) {
      if (!operand.is<Tensor>())
        return Builder::holds(wide, operand);
      return wide == type || (wide.bits() > type.bits() && (wide.isSigned() || type.isUnsigned()));
    });
  };
  if (type.isInteger())
    for (DType wide : std::initializer_list<DType>{type, DType::Int32, DType::Int64, DType::UInt64})
      if (holdsAll(wide))
        return wide;
  if (!type.isFp8())
    return type;
  double largest = *builder.folded(builder.constant(HUGE_VAL, type)).toDouble();
  auto saturates = [&](const Val &each) { return std::abs(each.toDouble().value_or(0)) > largest; };
  return llvm::any_of(operands, saturates) ? DType::Fp32 : type;
}

FailureOr<llvm::SmallVector<Tensor, 3>> Builder::promote(StringRef what, ArrayRef<Val> operands,
                                                         Purpose purpose) {
  auto refuse = [&] {
    Complaint complaint = error() << "cannot apply '" << what << "' to " << operands.front();
    for (const Val &operand : operands.drop_front())
      complaint << " and " << operand;
    return complaint;
  };
  llvm::SmallVector<OperandType, 3> types;
  for (const Val &operand : operands) {
    std::optional<DType> own =
        operand.is<Tensor>() ? operand.as<Tensor>()->dtype : typeOfLiteral(operand);
    if (!own && operand.is<Integer>())
      return refuse() << note << operand.str() << " does not fit in 64 bits";
    if (!own || own->isPointer())
      return refuse();
    types.push_back({*own, operand.isNumber()});
  }
  // The literals come last, to meet the type that the others have agreed on.
  std::ranges::partition(types, [](OperandType each) { return !each.isLiteral; });
  OperandType common = types.front();
  for (OperandType next : llvm::drop_begin(types)) {
    std::optional<DType> type = commonType(common, next, purpose == Purpose::Division);
    if (!type)
      return refuse() << note
                      << (common.type.isInteger() && next.type.isInteger()
                              ? "one is signed and the other is not; cast one with '.to'"
                              : "they have no common type; cast one with '.to'");
    common.type = *type;
  }
  DType type =
      purpose == Purpose::Ordering ? widenForLiterals(*this, common.type, operands) : common.type;

  llvm::SmallVector<Tensor, 3> result;
  for (const Val &operand : operands) {
    if (operand.isNumber() && !holds(type, operand))
      return refuse() << note << operand.str() << " is outside the range of " << type
                      << "; cast the other operand with '.to'";
    result.push_back(operand.isNumber() ? constant(operand, type)
                                        : TRY(cast(*operand.as<Tensor>(), type)));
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
  if (op == Pow || op == MatMul || op >= Is)
    return refuse();
  if ((op == Add || op == Sub) && isPointer(left))
    return offsetPointer(op, *left.as<Tensor>(), right);
  if (op == Add && isPointer(right))
    return offsetPointer(op, *right.as<Tensor>(), left);

  bool divides = op == Div || op == FloorDiv || op == Mod;
  auto both = TRY(promote(spelling(op), {left, right},
                          isComparison(op) ? Purpose::Ordering
                          : divides        ? Purpose::Division
                                           : Purpose::Arithmetic));
  auto [a, b] = std::pair(both[0], both[1]);
  if (isComparison(op))
    return compare(op, a, b);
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
    llvm::copy(TRY(promote("where", {ifTrue, ifFalse})), &operands[1]);
  TRY(broadcast(operands));
  return emit<arith::SelectOp>(operands[1].dtype, operands[0].ir, operands[1].ir, operands[2].ir);
}

FailureOr<Tensor> Builder::extremum(const Val &x, const Val &y, bool isMaximum,
                                    bool propagatesNaN) {
  auto both = TRY(promote(isMaximum ? "maximum" : "minimum", {x, y}, Purpose::Ordering));
  auto [a, b] = std::pair(both[0], both[1]);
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
