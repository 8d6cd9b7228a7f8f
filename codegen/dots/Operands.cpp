#include "codegen/dots/Operands.h"

using namespace mlir;
using namespace despina;

StringRef despina::tensorCoreType(Type element, bool isUnsigned) {
  if (element.isInteger())
    return isUnsigned ? "u8" : "s8";
  return llvm::TypeSwitch<Type, StringRef>(element)
      .Case([](Float16Type) { return "f16"; })
      .Case([](BFloat16Type) { return "bf16"; })
      .Case([](Float8E4M3FNType) { return "e4m3"; })
      .Case([](Float8E5M2Type) { return "e5m2"; })
      .Default(StringRef("tf32"));
}

LinearMap despina::registersAlong(const Layout &layout, unsigned axis) {
  return LinearMap::onto(layout.registers().support() & layout.space().mask(axis));
}

RegisterOperand::RegisterOperand(Emitter &emitter, Value tile, unsigned kAxis)
    : e(emitter), tile(tile), layout(emitter.layout(tile)), kAxis(kAxis),
      perWord(4 / tile::elementBytes(tile.getType())), kRegisters(registersAlong(layout, kAxis)) {}

unsigned RegisterOperand::numSteps() const {
  return llvm::divideCeil(1u << kRegisters.inputBits(), 2 * perWord);
}

bool RegisterOperand::isDead(unsigned step) const {
  return !layout.space().contains(kRegisters(step * 2 * perWord));
}

llvm::Value *RegisterOperand::word(uint32_t outer, unsigned step, unsigned half) {
  unsigned first = (step * 2 + half) * perWord;
  llvm::Value *&word = words[{outer, first}];
  if (word)
    return word;

  // Where K is too short to reach a lane bit, the copies in those lanes must not be counted.
  llvm::Value *counts = e.threadBitsAreZero(layout.lanes().ignoredBits() & 0b11);
  llvm::Value *zero = llvm::Constant::getNullValue(e.elementType(tile));
  Elements elements;
  for (unsigned k = first; k < first + perWord; ++k) {
    unsigned reg = layout.registerOf(outer | kRegisters(k));
    if (k >> kRegisters.inputBits() || layout.isDead(reg)) {
      elements.push_back(zero);
      continue;
    }
    llvm::Value *real = e.both(counts, e.isReal(layout, reg, kAxis)), *value = e.element(tile, reg);
    elements.push_back(real == e.getTrue() ? value : e.CreateSelect(real, value, zero));
  }
  return word = e.pack(elements)[0];
}
