#include "codegen/Elementwise.h"

#include "codegen/Floats.h"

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
