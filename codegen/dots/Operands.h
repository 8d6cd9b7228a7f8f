// What `mma.sync` and `wgmma` have in common: the names of their types, and how a tile's registers
// become the 32-bit words that they take.

#pragma once

#include "codegen/Emitter.h"

namespace despina {

/// "bf16", "tf32", "e4m3", "s8" and so on.
llvm::StringRef tensorCoreType(mlir::Type element, bool isUnsigned);

/// The registers' part of one axis of a layout: from a count to the flat index.
LinearMap registersAlong(const Layout &layout, unsigned axis);

/// An operand in one of the layouts of ir/DotLayouts.h.
class RegisterOperand {
public:
  RegisterOperand(Emitter &emitter, mlir::Value tile, unsigned kAxis);

  /// The instructions needed along K, and whether one of them would see only padding.
  unsigned numSteps() const;
  bool isDead(unsigned step) const;

  /// The word for the lower or upper half of a step, in the row or column at flat index `outer`.
  /// Padding along K reads as zero.
  llvm::Value *word(uint32_t outer, unsigned step, unsigned half);

private:
  Emitter &e;
  mlir::Value tile;
  const Layout &layout;
  unsigned kAxis, perWord;
  LinearMap kRegisters;
  llvm::DenseMap<std::pair<uint32_t, unsigned>, llvm::Value *> words;
};

} // namespace despina
