// Conversions among float types, fp8 included.

#pragma once

#include "codegen/Emitter.h"

namespace despina {

inline bool isFloat8(mlir::Type type) { return type.isFloat(8); }

/// Converts one element, or two at once, with a single rounding: to the nearest unless
/// `towardZero`. Values beyond fp8's range, infinities too, become its largest finite one.
Elements convertFloats(Emitter &e, llvm::ArrayRef<llvm::Value *> values, mlir::FloatType from,
                       mlir::FloatType to, bool towardZero = false);

} // namespace despina
