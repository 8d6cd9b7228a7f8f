#include "codegen/Sum.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/KnownBits.h"

using namespace mlir;
using namespace despina;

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
