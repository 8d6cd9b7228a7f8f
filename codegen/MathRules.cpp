// The `math` dialect, and calls to libdevice.
//
// As in Triton, float32 `exp`, `exp2`, `sqrt` and `rsqrt` are the hardware's approximations.

#include "codegen/Elementwise.h"

#include "llvm/IR/IntrinsicsNVPTX.h"

#include <numbers>

using namespace mlir;
using namespace despina;
namespace Intrinsic = llvm::Intrinsic;
using Operands = ArrayRef<llvm::Value *>;

static llvm::Value *callMath(Emitter &e, StringRef name, Operands x) {
  llvm::Type *type = x[0]->getType();
  return callLibdevice(e, "__nv_" + name + (type->isFloatTy() ? "f" : ""), type, x);
}

/// `approximation`, if there is one, serves for float32.
template <typename Op>
static void addLibrary(Rules &rules, StringRef name,
                       Intrinsic::ID approximation = Intrinsic::not_intrinsic) {
  rules.addPerElement<Op>([=](Emitter &e, Op op, unsigned reg) {
    return computeWidened(e, op, reg, [&](Operands x) -> llvm::Value * {
      llvm::Type *type = x[0]->getType();
      return approximation && type->isFloatTy() ? e.CreateIntrinsic(type, approximation, x)
                                                : callMath(e, name, x);
    });
  });
}

template <typename Op>
static void addIntrinsic(Rules &rules, Intrinsic::ID intrinsic, decltype(computeWidened) compute) {
  rules.addPerElement<Op>([=](Emitter &e, Op op, unsigned reg) {
    return compute(e, op, reg,
                   [&](Operands x) { return e.CreateIntrinsic(x[0]->getType(), intrinsic, x); });
  });
}

/// For the integer intrinsics that ask whether their one awkward input is poison.
template <typename Op>
static void addTotalIntrinsic(Rules &rules, Intrinsic::ID intrinsic) {
  rules.addPerElement<Op>([=](Emitter &e, Op op, unsigned reg) {
    return e.CreateBinaryIntrinsic(intrinsic, e.element(op.getOperand(), reg), e.getFalse());
  });
}

template <typename Op>
static void addClassTest(Rules &rules, llvm::CmpInst::Predicate againstInfinity) {
  rules.addPerElement<Op>([=](Emitter &e, Op op, unsigned reg) {
    return computeWidened(e, op, reg, [&](Operands x) {
      return e.CreateFCmp(againstInfinity, e.CreateUnaryIntrinsic(Intrinsic::fabs, x[0]),
                          llvm::ConstantFP::getInfinity(x[0]->getType()));
    });
  });
}

/// Whether every user would give the same for a float32 subnormal as for zero: the `1 + exp(x)` of
/// a sigmoid, or a cast to float16.
static bool ignoresSubnormals(Value value) {
  return llvm::all_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<arith::TruncFOp>(user))
      return !getElementTypeOrSelf(user->getResult(0)).isBF16();
    APFloat other(0.0);
    return isa<arith::AddFOp, arith::SubFOp>(user) &&
           matchPattern(user->getOperand(1 - use.getOperandNumber()), m_ConstantFloat(&other)) &&
           std::abs(other.convertToDouble()) >= std::ldexp(1, -100);
  });
}

static llvm::Value *emitExp(Emitter &e, math::ExpOp op, unsigned reg) {
  return computeWidened(e, op, reg, [&](Operands x) -> llvm::Value * {
    llvm::Type *type = x[0]->getType();
    if (!type->isFloatTy())
      return callMath(e, "exp", x);
    // Keeping subnormal results takes three more instructions.
    auto power =
        ignoresSubnormals(op) ? Intrinsic::nvvm_ex2_approx_ftz : Intrinsic::nvvm_ex2_approx;
    return e.CreateUnaryIntrinsic(
        power, e.CreateFMul(x[0], llvm::ConstantFP::get(type, std::numbers::log2e)));
  });
}

static llvm::Value *emitExtern(Emitter &e, tile::ExternOp op, unsigned reg) {
  if (!op.getSymbol().starts_with("__nv_")) {
    e.error(op) << "libdevice has no function '" << op.getSymbol() << "'";
    return nullptr;
  }
  llvm::Type *type = e.elementType(op.getType());
  if (isa<FloatType>(getElementTypeOrSelf(op.getType())) && !type->isDoubleTy())
    type = e.getFloatTy();
  return computeWidened(e, op, reg,
                        [&](Operands x) { return callLibdevice(e, op.getSymbol(), type, x); });
}

void despina::addMathRules(Rules &rules) {
  rules.addPerElement<math::ExpOp>(emitExp);
  addLibrary<math::Exp2Op>(rules, "exp2", Intrinsic::nvvm_ex2_approx_ftz);
  addLibrary<math::SqrtOp>(rules, "sqrt", Intrinsic::nvvm_sqrt_approx_ftz_f);
  addLibrary<math::RsqrtOp>(rules, "rsqrt", Intrinsic::nvvm_rsqrt_approx_ftz_f);
  addLibrary<math::ExpM1Op>(rules, "expm1");
  addLibrary<math::LogOp>(rules, "log");
  addLibrary<math::Log2Op>(rules, "log2");
  addLibrary<math::Log10Op>(rules, "log10");
  addLibrary<math::Log1pOp>(rules, "log1p");
  addLibrary<math::SinOp>(rules, "sin");
  addLibrary<math::CosOp>(rules, "cos");
  addLibrary<math::TanOp>(rules, "tan");
  addLibrary<math::TanhOp>(rules, "tanh");
  addLibrary<math::ErfOp>(rules, "erf");
  addLibrary<math::PowFOp>(rules, "pow");
  addLibrary<math::RoundOp>(rules, "round");
  addLibrary<arith::RemFOp>(rules, "fmod");

  addIntrinsic<math::AbsFOp>(rules, Intrinsic::fabs, computeNatively);
  addIntrinsic<math::FmaOp>(rules, Intrinsic::fma, computeNatively);
  addIntrinsic<math::CtPopOp>(rules, Intrinsic::ctpop, computeNatively);
  addIntrinsic<math::CopySignOp>(rules, Intrinsic::copysign, computeWidened);
  addIntrinsic<math::FloorOp>(rules, Intrinsic::floor, computeWidened);
  addIntrinsic<math::CeilOp>(rules, Intrinsic::ceil, computeWidened);
  addIntrinsic<math::TruncOp>(rules, Intrinsic::trunc, computeWidened);
  addIntrinsic<math::RoundEvenOp>(rules, Intrinsic::roundeven, computeWidened);
  addTotalIntrinsic<math::AbsIOp>(rules, Intrinsic::abs);
  addTotalIntrinsic<math::CountLeadingZerosOp>(rules, Intrinsic::ctlz);
  addTotalIntrinsic<math::CountTrailingZerosOp>(rules, Intrinsic::cttz);
  addClassTest<math::IsNaNOp>(rules, llvm::CmpInst::FCMP_UNO);
  addClassTest<math::IsInfOp>(rules, llvm::CmpInst::FCMP_OEQ);
  addClassTest<math::IsFiniteOp>(rules, llvm::CmpInst::FCMP_OLT);

  rules.addPerElement<tile::ExternOp>(emitExtern);
}
