#include "codegen/Elementwise.h"

#include "codegen/Floats.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/KnownBits.h"

using namespace mlir;
using namespace despina;

Elements despina::operandsAt(Emitter &e, Operation *op, unsigned reg) {
  Elements operands;
  for (Value operand : op->getOperands())
    operands.push_back(e.element(operand, reg));
  return operands;
}

bool despina::hasPair(Emitter &e, Operation *op, unsigned reg) {
  return llvm::binary_search(e.liveRegisters(op->getResult(0)), reg | 1);
}

llvm::Value *despina::definePair(Emitter &e, Operation *op, unsigned reg, llvm::Value *vector) {
  e.define(op->getResult(0), reg ^ 1, e.CreateExtractElement(vector, (reg ^ 1) & 1));
  return e.CreateExtractElement(vector, reg & 1);
}

llvm::Value *despina::computeNatively(Emitter &e, Operation *op, unsigned reg, Formula formula) {
  if (isFloat8(getElementTypeOrSelf(op->getOperand(0))))
    return computeWidened(e, op, reg, formula);
  if (!e.elementType(op->getResult(0))->is16bitFPTy() || !hasPair(e, op, reg))
    return formula(operandsAt(e, op, reg));
  Elements pairs;
  for (Value operand : op->getOperands())
    pairs.push_back(e.vectorOf({e.element(operand, reg & ~1u), e.element(operand, reg | 1)}, 2));
  return definePair(e, op, reg, formula(pairs));
}

llvm::Value *despina::computeWidened(Emitter &e, Operation *op, unsigned reg, Formula formula) {
  auto narrowFloatIn = [](Value value) {
    auto type = dyn_cast<FloatType>(getElementTypeOrSelf(value));
    return type && type.getWidth() < 32 ? type : nullptr;
  };
  FloatType single = Float32Type::get(op->getContext());
  auto computeAt = [&](unsigned at) {
    Elements operands = operandsAt(e, op, at);
    for (auto [operand, element] : llvm::zip(op->getOperands(), operands))
      if (FloatType narrow = narrowFloatIn(operand))
        element = convertFloats(e, element, narrow, single)[0];
    return formula(operands);
  };

  Value result = op->getResult(0);
  FloatType narrow = narrowFloatIn(result);
  if (!narrow)
    return computeAt(reg);
  if (!hasPair(e, op, reg))
    return convertFloats(e, computeAt(reg), single, narrow)[0];
  Elements pair = convertFloats(e, {computeAt(reg & ~1u), computeAt(reg | 1)}, single, narrow);
  e.define(result, reg ^ 1, pair[(reg ^ 1) & 1]);
  return pair[reg & 1];
}

llvm::Value *despina::callLibdevice(Emitter &e, const Twine &name, llvm::Type *result,
                                    ArrayRef<llvm::Value *> operands) {
  return e.CreateCall(e.module().getOrInsertFunction(name.str(), e.signatureOf(result, operands)),
                      operands);
}

static bool isSameWithin(llvm::Value *a, llvm::Value *b, unsigned depth) {
  if (a == b)
    return true;
  if (!depth || !isa_and_nonnull<llvm::BinaryOperator, llvm::CastInst, llvm::CmpInst>(a))
    return false;
  auto *first = cast<llvm::Instruction>(a), *second = dyn_cast_or_null<llvm::Instruction>(b);
  return second && first->isSameOperationAs(second) &&
         llvm::all_of_zip(
             first->operands(), second->operands(),
             [&](llvm::Value *x, llvm::Value *y) { return isSameWithin(x, y, depth - 1); });
}

bool despina::isSameValue(llvm::Value *a, llvm::Value *b) { return isSameWithin(a, b, 6); }

Sum::Sum(llvm::Value *value) : constant(value->getType()->getIntegerBitWidth(), 0) {
  using namespace llvm::PatternMatch;
  const APInt *known = nullptr;
  llvm::Value *rest = nullptr;
  if (match(value, m_APInt(known))) {
    constant = *known;
  } else if (match(value, m_Add(m_Value(rest), m_APInt(known)))) {
    variable = rest;
    constant = *known;
  } else {
    variable = value;
  }
}

llvm::Value *Sum::emit(Emitter &e) const {
  if (!variable)
    return e.getInt(constant);
  return constant.isZero() ? variable : e.CreateAdd(variable, e.getInt(constant));
}

bool Sum::neverWraps(Emitter &e) const {
  if (!variable || constant.isZero())
    return true;
  llvm::KnownBits bits = llvm::computeKnownBits(variable, e.module().getDataLayout());
  bool wraps = false;
  (void)(constant.isNegative() ? bits.getSignedMinValue() : bits.getSignedMaxValue())
      .sadd_ov(constant, wraps);
  return !wraps;
}

unsigned Sum::trailingZeros(Emitter &e) const {
  unsigned zeros = constant.countr_zero();
  if (!variable)
    return zeros;
  llvm::KnownBits bits = llvm::computeKnownBits(variable, e.module().getDataLayout());
  return std::min(zeros, bits.countMinTrailingZeros());
}
