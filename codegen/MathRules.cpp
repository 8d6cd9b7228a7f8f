// The `math` dialect, calls to libdevice, and the user's own assembly.
//
// As in Triton, float32 `exp`, `exp2`, `sqrt` and `rsqrt` are the hardware's approximations.

#include "codegen/Elementwise.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicsNVPTX.h"

#include <numbers>

using namespace mlir;
using namespace despina;
namespace Intrinsic = llvm::Intrinsic;
using Operands = ArrayRef<llvm::Value *>;

//===-- Functions -----------------------------------------------------------------------------===//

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

//===-- Inline assembly -----------------------------------------------------------------------===//

namespace {

/// One run of the user's assembly, on the registers from `first` on. Elements narrower than 32 bits
/// share a PTX register, as many as fit.
class AssemblyCall {
public:
  AssemblyCall(Emitter &e, tile::InlineAsmOp op, unsigned first)
      : e(e), op(op), first(first), pack(op.getPack()),
        constraints(llvm::InlineAsm::ParseConstraints(spelling())) {
    llvm::erase_if(constraints, [](auto &c) { return c.Type == llvm::InlineAsm::isClobber; });
  }

  void emit() {
    unsigned outputs = countRegisters(op.getResults()), inputs = countRegisters(op.getArgs());
    auto isOutput = [](auto &c) { return c.Type == llvm::InlineAsm::isOutput; };
    if (constraints.size() != outputs + inputs ||
        !llvm::all_of(ArrayRef(constraints).take_front(outputs), isOutput) ||
        llvm::any_of(ArrayRef(constraints).drop_front(outputs), isOutput)) {
      e.error(op) << "expected constraints for " << outputs << " outputs and then " << inputs
                  << " inputs, but found \"" << op.getConstraints() << "\"";
      return;
    }

    SmallVector<llvm::Type *> types;
    for (Value result : op.getResults())
      for (unsigned n = 0; n < pack; n += sharing(result))
        types.push_back(registerType(types.size(), result));
    Elements operands;
    for (Value argument : op.getArgs())
      for (unsigned n = 0; n < pack; n += sharing(argument))
        operands.push_back(gather(argument, n, registerType(outputs + operands.size(), argument)));
    if (!isValid)
      return;

    Elements values = e.callAssembly(op.getText(), spelling(), types, operands,
                                     op.getIsPure() ? Effects::WarpWide : Effects::Ordered);
    ArrayRef<llvm::Value *> rest = values;
    for (Value result : op.getResults())
      for (unsigned n = 0; n < pack; n += sharing(result))
        scatter(result, n, rest.consume_front());
  }

private:
  std::string spelling() {
    std::string text = op.getConstraints().str();
    llvm::erase_if(text, llvm::isSpace);
    return text;
  }

  unsigned sharing(Value value) {
    return e.elementType(value)->isIntegerTy(1)
               ? 1
               : std::clamp(4 / tile::elementBytes(value.getType()), 1u, pack);
  }

  unsigned countRegisters(ValueRange values) {
    unsigned count = 0;
    for (Value value : values)
      count += llvm::divideCeil(pack, sharing(value));
    return count;
  }

  /// An integer of the size that a constraint names.
  llvm::Type *registerType(unsigned number, Value value) {
    StringRef code =
        constraints[number].Codes.size() == 1 ? constraints[number].Codes[0] : StringRef();
    if (unsigned tied = 0; !code.getAsInteger(10, tied) && tied < number)
      return registerType(tied, value);
    unsigned bits = llvm::StringSwitch<unsigned>(code)
                        .Case("b", 1)
                        .Cases({"c", "h"}, 16)
                        .Cases({"r", "f"}, 32)
                        .Cases({"l", "d"}, 64)
                        .Default(0);
    unsigned needed = e.elementType(value)->isIntegerTy(1)
                          ? 1
                          : 8 * tile::elementBytes(value.getType()) * sharing(value);
    if (bits < needed || constraints[number].isIndirect) {
      e.error(op) << "constraint " << number << " of \"" << op.getConstraints()
                  << "\" must name a register of at least " << needed << " bits";
      isValid = false;
    }
    return e.getIntNTy(std::max(bits, needed));
  }

  bool exists(Value value, unsigned n) {
    return n < pack && llvm::binary_search(e.liveRegisters(value), first + n);
  }

  llvm::Value *gather(Value value, unsigned from, llvm::Type *type) {
    Elements part;
    for (unsigned n = from; n < from + sharing(value); ++n)
      part.push_back(exists(value, n) || !tile::isTile(value)
                         ? e.element(value, first + n)
                         : llvm::Constant::getNullValue(e.elementType(value)));
    bool isWide = e.bytesOf(part[0]->getType()) == 8;
    return e.CreateZExtOrTrunc(isWide ? e.reinterpret(part[0], e.getInt64Ty()) : e.pack(part)[0],
                               type);
  }

  void scatter(Value result, unsigned from, llvm::Value *bits) {
    llvm::Type *type = e.elementType(result);
    Elements part = e.bytesOf(type) == 8 ? Elements{e.reinterpret(bits, type)}
                                         : e.unpack(e.CreateZExtOrTrunc(bits, e.getInt32Ty()), type,
                                                    sharing(result));
    for (auto [n, element] : llvm::enumerate(part))
      if (exists(result, from + n))
        e.define(result, first + from + n, element);
  }

  Emitter &e;
  tile::InlineAsmOp op;
  unsigned first, pack;
  llvm::InlineAsm::ConstraintInfoVector constraints;
  bool isValid = true;
};

} // namespace

static llvm::Value *emitAssemblyFor(Emitter &e, tile::InlineAsmOp op, unsigned reg) {
  if (op.getPack() == 0)
    e.error(op) << "inline assembly must take at least one element at a time";
  else
    AssemblyCall(e, op, reg - reg % op.getPack()).emit();
  return nullptr;
}

static void emitAssembly(Emitter &e, tile::InlineAsmOp op) {
  ValueRange values = op.getNumResults() ? ValueRange(op.getResults()) : ValueRange(op.getArgs());
  if (values.empty()) {
    emitAssemblyFor(e, op, 0);
    return;
  }
  unsigned next = 0;
  for (unsigned reg : e.liveRegisters(values[0])) {
    if (reg < next)
      continue;
    emitAssemblyFor(e, op, reg);
    next = llvm::alignTo(reg + 1, std::max(op.getPack(), 1u));
  }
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
  rules.add<tile::InlineAsmOp>(emitAssembly);
  rules.addPerElement<tile::InlineAsmOp>(emitAssemblyFor);
}
