// The shapes that rules for elementwise ops take.

#pragma once

#include "codegen/Emitter.h"

namespace despina {

/// Computes a result from one value of each operand.
using Formula = llvm::function_ref<llvm::Value *(llvm::ArrayRef<llvm::Value *> operands)>;

/// One register of each of an op's operands.
Elements operandsAt(Emitter &e, mlir::Operation *op, unsigned reg);

/// Whether an op's result has both registers of the pair that `reg` is in.
bool hasPair(Emitter &e, mlir::Operation *op, unsigned reg);
/// Defines that pair from a vector of two, and returns `reg`'s.
llvm::Value *definePair(Emitter &e, mlir::Operation *op, unsigned reg, llvm::Value *vector);

/// For a formula that the hardware has for every float of 16 bits or more. It is given vectors of
/// two 16-bit floats where it can be, and float32 in place of fp8.
llvm::Value *computeNatively(Emitter &e, mlir::Operation *op, unsigned reg, Formula formula);
/// For a formula of float32 or float64, to which narrower floats are converted and back.
llvm::Value *computeWidened(Emitter &e, mlir::Operation *op, unsigned reg, Formula formula);

llvm::Value *callLibdevice(Emitter &e, const llvm::Twine &name, llvm::Type *result,
                           llvm::ArrayRef<llvm::Value *> operands);

} // namespace despina
