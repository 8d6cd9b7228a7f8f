// The `arith` dialect, but for its constants and casts.

#include "analysis/HostExprs.h"
#include "codegen/Elementwise.h"
#include "codegen/Sum.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Support/KnownBits.h"

using namespace mlir;
using namespace despina;
namespace Intrinsic = llvm::Intrinsic;
using Operands = ArrayRef<llvm::Value *>;

//===-- Integers ------------------------------------------------------------------------------===//

static llvm::Value *emitAddI(Emitter &e, arith::AddIOp op, unsigned reg) {
  Sum a(e.element(op.getLhs(), reg)), b(e.element(op.getRhs(), reg));
  llvm::Value *variable = a.variable ? a.variable : b.variable;
  if (a.variable && b.variable)
    variable = e.CreateAdd(a.variable, b.variable);
  return Sum(variable, a.constant + b.constant).emit(e);
}

static llvm::Value *emitSubI(Emitter &e, arith::SubIOp op, unsigned reg) {
  Sum a(e.element(op.getLhs(), reg)), b(e.element(op.getRhs(), reg));
  llvm::Value *variable = a.variable;
  if (b.variable)
    variable = a.variable ? e.CreateSub(a.variable, b.variable) : e.CreateNeg(b.variable);
  return Sum(variable, a.constant - b.constant).emit(e);
}

static llvm::Value *scale(Emitter &e, const Sum &sum, const APInt &factor) {
  llvm::Value *variable = sum.variable;
  if (variable && !factor.isOne())
    variable = factor.isPowerOf2() ? e.CreateShl(variable, factor.logBase2())
                                   : e.CreateMul(variable, e.getInt(factor));
  return Sum(variable, sum.constant * factor).emit(e);
}

static llvm::Value *emitMulI(Emitter &e, arith::MulIOp op, unsigned reg) {
  Elements x = operandsAt(e, op, reg);
  Sum a(x[0]), b(x[1]);
  if (a.variable && b.variable)
    return e.CreateMul(x[0], x[1]);
  return a.variable ? scale(e, a, b.constant) : scale(e, b, a.constant);
}

/// A count past the width, or below zero, acts as the width. That is what the hardware does, but to
/// LLVM it is poison, so LLVM sees only the shifts that are known to be shorter.
static llvm::Value *shift(Emitter &e, llvm::Instruction::BinaryOps opcode, llvm::Value *value,
                          llvm::Value *count) {
  llvm::Type *type = value->getType();
  unsigned bits = type->getIntegerBitWidth();
  bool isSigned = opcode == llvm::Instruction::AShr;
  llvm::KnownBits known = llvm::computeKnownBits(count, e.module().getDataLayout());
  if (known.getMaxValue().ult(bits))
    return e.CreateBinOp(opcode, value, count);
  if (known.getMinValue().uge(bits))
    return isSigned ? e.CreateAShr(value, bits - 1) : e.getIntN(bits, 0);

  llvm::Type *word = e.getIntNTy(std::max(bits, 32u));
  if (bits == 64)
    count = e.CreateBinaryIntrinsic(Intrinsic::umin, count, e.getInt64(bits));
  StringRef name = opcode == llvm::Instruction::Shl ? "shl.b" : isSigned ? "shr.s" : "shr.u";
  Elements operands = {e.CreateIntCast(value, word, isSigned),
                       e.CreateZExtOrTrunc(count, e.getInt32Ty())};
  return e.CreateTrunc(e.ptx(name + Twine(word->getIntegerBitWidth()) + " $0, $1, $2;", word,
                             operands, Effects::None)[0],
                       type);
}

static llvm::Value *emitShift(Emitter &e, Operation *op, unsigned reg) {
  using I = llvm::Instruction;
  Elements x = operandsAt(e, op, reg);
  if (!isa<arith::ShLIOp>(op))
    return shift(e, isa<arith::ShRSIOp>(op) ? I::AShr : I::LShr, x[0], x[1]);
  unsigned bits = x[0]->getType()->getIntegerBitWidth();
  if (auto *known = dyn_cast<llvm::ConstantInt>(x[1]); known && !known->uge(bits))
    return scale(e, Sum(x[0]), APInt::getOneBitSet(bits, known->getZExtValue()));
  return shift(e, I::Shl, x[0], x[1]);
}

// Division is total: `x // 0` is 0, `x % 0` is `x`, and the lowest integer over -1 wraps. LLVM
// takes each of these for code that cannot run, so it is never given one.

static bool isPlainDivisor(llvm::Value *divisor) {
  auto *known = dyn_cast<llvm::ConstantInt>(divisor);
  return known && !known->isZero() && !known->isMinusOne();
}

static llvm::Value *magnitudeOf(Emitter &e, llvm::Value *value) {
  return e.CreateBinaryIntrinsic(Intrinsic::abs, value, /*the lowest is poison=*/e.getFalse());
}

/// Gives the quotient of two magnitudes the sign that their operands call for.
static llvm::Value *withSign(Emitter &e, llvm::Value *magnitude, Operands x) {
  return e.CreateSelect(e.CreateIsNeg(e.CreateXor(x[0], x[1])), e.CreateNeg(magnitude), magnitude);
}

static llvm::Value *quotientOf(Emitter &e, Operands x, bool isSigned) {
  if (isPlainDivisor(x[1]))
    return isSigned ? e.CreateSDiv(x[0], x[1]) : e.CreateUDiv(x[0], x[1]);
  if (isSigned)
    return withSign(e, quotientOf(e, {magnitudeOf(e, x[0]), magnitudeOf(e, x[1])}, false), x);
  llvm::Type *type = x[0]->getType();
  llvm::Value *divisor =
      e.CreateBinaryIntrinsic(Intrinsic::umax, x[1], llvm::ConstantInt::get(type, 1));
  return e.CreateSelect(e.CreateIsNull(x[1]), llvm::Constant::getNullValue(type),
                        e.CreateUDiv(x[0], divisor));
}

static llvm::Value *remainderOf(Emitter &e, Operands x, bool isSigned) {
  if (isPlainDivisor(x[1]))
    return isSigned ? e.CreateSRem(x[0], x[1]) : e.CreateURem(x[0], x[1]);
  return e.CreateSub(x[0], e.CreateMul(quotientOf(e, x, isSigned), x[1]));
}

template <typename Op>
static void addDivision(Rules &rules, llvm::Value *(*divide)(Emitter &, Operands, bool),
                        bool isSigned) {
  rules.addPerElement<Op>(
      [=](Emitter &e, Op op, unsigned reg) { return divide(e, operandsAt(e, op, reg), isSigned); });
}

/// Steps a signed quotient one toward `direction`, if it was cut the other way.
static llvm::Value *roundQuotient(Emitter &e, Operands x, int direction) {
  llvm::Value *rest = remainderOf(e, x, true), *signs = e.CreateXor(rest, x[1]);
  llvm::Value *wasCut = e.CreateAnd(e.CreateIsNotNull(rest),
                                    direction < 0 ? e.CreateIsNeg(signs) : e.CreateIsNotNeg(signs));
  return e.CreateAdd(quotientOf(e, x, true),
                     e.CreateIntCast(wasCut, x[0]->getType(), /*isSigned=*/direction < 0));
}

static llvm::Value *highProduct(Emitter &e, Operands x, bool isSigned) {
  unsigned bits = x[0]->getType()->getIntegerBitWidth();
  if (bits == 32)
    return e.CreateIntrinsic(isSigned ? Intrinsic::nvvm_mulhi_i : Intrinsic::nvvm_mulhi_ui, x);
  if (bits == 64)
    return e.CreateIntrinsic(isSigned ? Intrinsic::nvvm_mulhi_ll : Intrinsic::nvvm_mulhi_ull, x);
  llvm::Value *product = e.CreateMul(e.CreateIntCast(x[0], e.getInt32Ty(), isSigned),
                                     e.CreateIntCast(x[1], e.getInt32Ty(), isSigned));
  return e.CreateTrunc(e.CreateLShr(product, bits), x[0]->getType());
}

static llvm::Value *emitExtendedProduct(Emitter &e, Operation *op, unsigned reg) {
  Elements x = operandsAt(e, op, reg);
  e.define(op->getResult(1), reg, highProduct(e, x, isa<arith::MulSIExtendedOp>(op)));
  return e.CreateMul(x[0], x[1]);
}

/// See DerivedParam::Kind::Reciprocal.
static llvm::Value *emitInvariantDiv(Emitter &e, tile::InvariantDivOp op, unsigned reg) {
  llvm::Value *dividend = e.element(op.getDividend(), reg), *divisor = e.scalar(op.getDivisor());
  std::optional<HostExpr> known = hostExprOf(op.getDivisor());
  if (!known)
    return quotientOf(e, {dividend, divisor}, true);
  llvm::Value *reciprocal = e.derived({DerivedParam::Kind::Reciprocal, std::move(*known)});
  llvm::Value *factor = e.CreateTrunc(reciprocal, e.getInt32Ty());
  llvm::Value *count = e.CreateTrunc(e.CreateLShr(reciprocal, 32), e.getInt32Ty());
  llvm::Value *size = op.getNonNegative() ? dividend : magnitudeOf(e, dividend);
  llvm::Value *quotient = shift(e, llvm::Instruction::LShr,
                                e.CreateAdd(highProduct(e, {size, factor}, false), size), count);
  return op.getNonNegative() ? quotient : withSign(e, quotient, {dividend, divisor});
}

/// Where `i` and `n` are multiples of 8, `i + 3 < n` is `i < n`, which eight registers then share.
static llvm::Value *roundDownAgainst(Emitter &e, llvm::Value *value, llvm::Value *bound) {
  Sum sum(value);
  if (!sum.variable || sum.constant.isZero())
    return value;
  // Zero is a multiple of everything, but the sign bit must stay.
  unsigned zeros = std::min(Sum(bound).trailingZeros(e), sum.constant.getBitWidth() - 1);
  if (zeros <= sum.constant.countr_zero())
    return value;
  APInt none = APInt::getZero(sum.constant.getBitWidth());
  sum.constant.clearLowBits(std::min(zeros, Sum(sum.variable, none).trailingZeros(e)));
  return sum.emit(e);
}

static llvm::Value *emitCmpI(Emitter &e, arith::CmpIOp op, unsigned reg) {
  using P = llvm::CmpInst;
  static constexpr P::Predicate kPredicates[] = {P::ICMP_EQ,  P::ICMP_NE,  P::ICMP_SLT, P::ICMP_SLE,
                                                 P::ICMP_SGT, P::ICMP_SGE, P::ICMP_ULT, P::ICMP_ULE,
                                                 P::ICMP_UGT, P::ICMP_UGE};
  Elements x = operandsAt(e, op, reg);
  P::Predicate predicate = kPredicates[unsigned(op.getPredicate())];
  // A mask such as `arange(0, 16) >= 9` is the same in every thread for most registers, and what it
  // turns off there is never computed.
  auto bitsOf = [&](llvm::Value *value) {
    return llvm::computeKnownBits(value, e.module().getDataLayout());
  };
  if (tile::isTile(op.getType()))
    if (std::optional<bool> known = llvm::ICmpInst::compare(bitsOf(x[0]), bitsOf(x[1]), predicate))
      return e.getInt1(*known);
  if (tile::isTile(op.getType()) && !llvm::ICmpInst::isEquality(predicate)) {
    unsigned below = llvm::ICmpInst::isLT(predicate) || llvm::ICmpInst::isGE(predicate) ? 0 : 1;
    x[below] = roundDownAgainst(e, x[below], x[1 - below]);
  }
  return e.CreateICmp(predicate, x[0], x[1]);
}

//===-- Floats --------------------------------------------------------------------------------===//

static llvm::Value *emitCmpF(Emitter &e, arith::CmpFOp op, unsigned reg) {
  using P = llvm::CmpInst;
  static constexpr P::Predicate kPredicates[] = {
      P::FCMP_FALSE, P::FCMP_OEQ, P::FCMP_OGT, P::FCMP_OGE, P::FCMP_OLT, P::FCMP_OLE,
      P::FCMP_ONE,   P::FCMP_ORD, P::FCMP_UEQ, P::FCMP_UGT, P::FCMP_UGE, P::FCMP_ULT,
      P::FCMP_ULE,   P::FCMP_UNE, P::FCMP_UNO, P::FCMP_TRUE};
  return computeNatively(e, op, reg, [&](Operands x) {
    return e.CreateFCmp(kPredicates[unsigned(op.getPredicate())], x[0], x[1]);
  });
}

/// A product that no sum will absorb.
static llvm::Value *roundedProduct(Emitter &e, llvm::Value *a, llvm::Value *b) {
  return e.CreateFMulFMF(a, b, llvm::FastMathFlags());
}

/// The pass `contract` has chosen the products that may go unrounded.
static llvm::Value *emitMulF(Emitter &e, arith::MulFOp op, unsigned reg) {
  bool mayFuse = bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::contract);
  return computeNatively(e, op, reg, [&](Operands x) {
    return mayFuse ? e.CreateFMul(x[0], x[1]) : roundedProduct(e, x[0], x[1]);
  });
}

/// `div.full` scales both operands to where the divisor's reciprocal is normal, and multiplies.
/// Spelt out, all that depends on the divisor alone is shared by the elements that it divides.
static llvm::Value *divideByShared(Emitter &e, llvm::Value *dividend, llvm::Value *divisor) {
  auto power = [&](int n) { return llvm::ConstantFP::get(e.getFloatTy(), std::ldexp(1, n)); };
  llvm::Value *size = e.CreateUnaryIntrinsic(Intrinsic::fabs, divisor);
  llvm::Value *factor =
      e.CreateSelect(e.CreateFCmpOGT(size, power(126)), power(-2),
                     e.CreateSelect(e.CreateFCmpOLT(size, power(-126)), power(24), power(0)));
  llvm::Value *reciprocal =
      e.CreateIntrinsic(Intrinsic::nvvm_rcp_approx_ftz_f, {e.CreateFMul(divisor, factor)});
  return roundedProduct(e, e.CreateFMul(dividend, factor), reciprocal);
}

static llvm::Value *emitDivF(Emitter &e, arith::DivFOp op, unsigned reg) {
  return computeWidened(e, op, reg, [&](Operands x) -> llvm::Value * {
    auto *known = dyn_cast<llvm::ConstantFP>(x[1]);
    if (APFloat inverse(0.0); known && known->getValue().getExactInverse(&inverse))
      return roundedProduct(e, x[0], llvm::ConstantFP::get(e.getContext(), inverse));
    if (x[0]->getType()->isDoubleTy())
      return e.CreateFDiv(x[0], x[1]);
    if (!known && attr::kSharesDivisor.isOn(op))
      return divideByShared(e, x[0], x[1]);
    return e.CreateIntrinsic(Intrinsic::nvvm_div_full, x);
  });
}

void emitRescale(Emitter &e, tile::RescaleOp op) {
  Elements values = e.flatten(op.getSource()), factors = e.flatten(op.getFactor());
  llvm::Value *isNeeded = e.getFalse();
  for (llvm::Value *factor : SetVector<llvm::Value *>(llvm::from_range, factors)) {
    llvm::Value *one = llvm::ConstantFP::get(factor->getType(), 1);
    // The branch need not wait for a choice whose condition tells as much.
    auto *choice = dyn_cast<llvm::SelectInst>(factor);
    isNeeded = e.CreateOr(isNeeded, choice && choice->getTrueValue() == one
                                        ? e.CreateNot(choice->getCondition())
                                        : e.CreateFCmpUNE(factor, one));
  }
  auto multiply = [&] {
    // Without a statement that has effects, LLVM would compute both sides and choose.
    e.ptxIf(nullptr, "");
    Elements products;
    for (auto [value, factor] : llvm::zip(values, factors))
      products.push_back(roundedProduct(e, value, factor));
    return products;
  };
  e.defineFlattened(op->getResults(), e.emitIfElse(isNeeded, multiply, [&] { return values; }));
}

//===-- The table -----------------------------------------------------------------------------===//

template <typename Op>
static void addInstruction(Rules &rules, llvm::Instruction::BinaryOps opcode) {
  rules.addPerElement<Op>([opcode](Emitter &e, Op op, unsigned reg) {
    return computeNatively(e, op, reg,
                           [&](Operands x) { return e.CreateBinOp(opcode, x[0], x[1]); });
  });
}

template <typename Op>
static void addIntrinsic(Rules &rules, Intrinsic::ID intrinsic) {
  rules.addPerElement<Op>([intrinsic](Emitter &e, Op op, unsigned reg) {
    return computeNatively(
        e, op, reg, [&](Operands x) { return e.CreateBinaryIntrinsic(intrinsic, x[0], x[1]); });
  });
}

void despina::addArithmeticRules(Rules &rules) {
  using I = llvm::Instruction;
  rules.addPerElement<arith::AddIOp>(emitAddI);
  rules.addPerElement<arith::SubIOp>(emitSubI);
  rules.addPerElement<arith::MulIOp>(emitMulI);
  rules.addPerElement<arith::MulSIExtendedOp>(emitExtendedProduct);
  rules.addPerElement<arith::MulUIExtendedOp>(emitExtendedProduct);
  rules.addPerElement<arith::ShLIOp>(emitShift);
  rules.addPerElement<arith::ShRSIOp>(emitShift);
  rules.addPerElement<arith::ShRUIOp>(emitShift);
  addDivision<arith::DivSIOp>(rules, quotientOf, true);
  addDivision<arith::DivUIOp>(rules, quotientOf, false);
  addDivision<arith::RemSIOp>(rules, remainderOf, true);
  addDivision<arith::RemUIOp>(rules, remainderOf, false);
  rules.addPerElement<arith::CeilDivSIOp>([](Emitter &e, Operation *op, unsigned reg) {
    return roundQuotient(e, operandsAt(e, op, reg), 1);
  });
  rules.addPerElement<arith::FloorDivSIOp>([](Emitter &e, Operation *op, unsigned reg) {
    return roundQuotient(e, operandsAt(e, op, reg), -1);
  });
  rules.addPerElement<tile::InvariantDivOp>(emitInvariantDiv);
  addInstruction<arith::AndIOp>(rules, I::And);
  addInstruction<arith::OrIOp>(rules, I::Or);
  addInstruction<arith::XOrIOp>(rules, I::Xor);
  addIntrinsic<arith::MaxSIOp>(rules, Intrinsic::smax);
  addIntrinsic<arith::MinSIOp>(rules, Intrinsic::smin);
  addIntrinsic<arith::MaxUIOp>(rules, Intrinsic::umax);
  addIntrinsic<arith::MinUIOp>(rules, Intrinsic::umin);
  rules.addPerElement<arith::CmpIOp>(emitCmpI);

  addInstruction<arith::AddFOp>(rules, I::FAdd);
  addInstruction<arith::SubFOp>(rules, I::FSub);
  rules.addPerElement<arith::MulFOp>(emitMulF);
  rules.addPerElement<arith::DivFOp>(emitDivF);
  rules.addPerElement<arith::NegFOp>([](Emitter &e, Operation *op, unsigned reg) {
    return computeNatively(e, op, reg, [&](Operands x) { return e.CreateFNeg(x[0]); });
  });
  addIntrinsic<arith::MaxNumFOp>(rules, Intrinsic::maxnum);
  addIntrinsic<arith::MinNumFOp>(rules, Intrinsic::minnum);
  addIntrinsic<arith::MaximumFOp>(rules, Intrinsic::maximum);
  addIntrinsic<arith::MinimumFOp>(rules, Intrinsic::minimum);
  rules.addPerElement<arith::CmpFOp>(emitCmpF);

  rules.add<tile::RescaleOp>(emitRescale);
  rules.addPerElement<arith::SelectOp>([](Emitter &e, Operation *op, unsigned reg) {
    Elements x = operandsAt(e, op, reg);
    return e.CreateSelect(x[0], x[1], x[2]);
  });
}
