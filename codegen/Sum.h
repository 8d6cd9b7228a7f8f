// Integers as a variable part plus a constant.
//
// The registers of `pid * 1024 + arange(0, 1024)` differ only by constants. The rules keep those
// outermost, so the registers share all other work, and a constant ends up inside an instruction.

#pragma once

#include "codegen/Emitter.h"

namespace despina {

/// Whether two values, either of which may be null, are the same computation.
bool isSameValue(llvm::Value *a, llvm::Value *b);

/// `variable` is null in a constant.
struct Sum {
  explicit Sum(llvm::Value *value);
  Sum(llvm::Value *variable, llvm::APInt constant)
      : variable(variable), constant(std::move(constant)) {}

  llvm::Value *emit(Emitter &e) const;
  /// Whether the variable's known bits show that the addition does not wrap as a signed one.
  bool neverWraps(Emitter &e) const;
  /// How many of the sum's lowest bits are known to be zero.
  unsigned trailingZeros(Emitter &e) const;

  llvm::Value *variable = nullptr;
  llvm::APInt constant;
};

} // namespace despina
