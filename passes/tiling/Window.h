// Which elements of a large tile make up one piece of it.

#pragma once

#include "ir/Dialect.h"

namespace despina::tiling {

using Builder = mlir::ImplicitLocOpBuilder;
using Values = llvm::SmallVector<mlir::Value>;

/// The part of one axis that a piece covers.
struct Span {
  int64_t size = 0;
  /// An i32 vector: where each of the piece's elements lies on the axis. Null for the whole axis.
  mlir::Value coordinates;
  /// A boolean vector: which of those coordinates the tile has. Null when it has them all.
  mlir::Value isReal;

  /// `size` consecutive coordinates from the scalar `start`. One that may begin below zero or end
  /// past the extent finds out which are real.
  static Span from(Builder &builder, mlir::Value start, int64_t size, int64_t extent,
                   bool mayUnderrun, bool mayOverrun);

  mlir::Value explicitCoordinates(Builder &builder) const;
  bool operator==(const Span &) const = default;
};

struct Window : llvm::SmallVector<Span, 3> {
  static Window whole(llvm::ArrayRef<int64_t> shape);

  bool isWhole() const;
  Window with(unsigned axis, Span span) const;
  mlir::RankedTensorType tileOf(mlir::Type element) const;
  /// A vector along one axis, repeated along the others.
  mlir::Value spread(Builder &builder, mlir::Value vector, unsigned axis) const;
  /// A mask, which may be null, made false for elements that the tile does not have.
  mlir::Value restrict(Builder &builder, mlir::Value mask) const;
};

/// An integer constant, or a tile of it.
mlir::Value integer(Builder &builder, mlir::Type type, int64_t value);
inline mlir::Value i32(Builder &builder, int64_t value) {
  return integer(builder, builder.getI32Type(), value);
}

/// An integer op with a constant as its second operand.
template <typename Op>
mlir::Value apply(Builder &builder, mlir::Value lhs, int64_t rhs) {
  return builder.createOrFold<Op>(lhs, integer(builder, lhs.getType(), rhs));
}
template <typename Op>
mlir::Value apply(Builder &builder, mlir::Value lhs, mlir::Value rhs) {
  return builder.createOrFold<Op>(lhs, rhs);
}
mlir::Value compare(Builder &builder, mlir::arith::CmpIPredicate predicate, mlir::Value lhs,
                    int64_t rhs);

/// A loop over [lower, upper) whose body gives the next carried values. Returns the last ones.
Values emitLoop(Builder &builder, mlir::Value lower, mlir::Value upper, int64_t step,
                mlir::ValueRange carried,
                llvm::function_ref<Values(mlir::Value, mlir::ValueRange)> body);

} // namespace despina::tiling
