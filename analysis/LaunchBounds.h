// Bounds on an integer that hold in one launch, for the host to check.
//
// Nothing shows at compile time that `(program_id(0) // columns) * 128 + arange(0, 128)` is not
// negative: `columns` may be, and the product may wrap. But interval arithmetic gives a lowest and
// a highest value in terms of the arguments and the grid, and conditions under which they hold:
//
//     0 ... (num_programs(0) - 1) // columns * 128 + 127      if columns >= 1 and that fits 31 bits
//
// Only non-negative intervals are followed, and only through ops whose conditions an ordinary
// launch meets: a launch that fails one gets a slower kernel.

#pragma once

#include "analysis/Affine.h"
#include "analysis/Ranges.h"
#include "target/KernelInfo.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace despina {

/// Writes its expressions at the top of the kernel, where unused ones are left for `simplify`.
class LaunchBounds {
public:
  /// Launch invariants that must each be at least zero.
  using Conditions = llvm::SmallSetVector<mlir::Value, 4>;

  struct Bounds {
    /// Launch invariants of type i64, with 0 <= lowest <= every element <= highest < 2^31.
    mlir::Value lowest, highest;
    Conditions conditions; ///< Under which that is true.
  };

  explicit LaunchBounds(mlir::func::FuncOp kernel);

  /// Of an i32 or i64 scalar or tile.
  std::optional<Bounds> of(mlir::Value integers);
  /// The same, with the condition that they are not zero either.
  std::optional<Bounds> ofPositive(mlir::Value integers);
  /// Of a polynomial, whose bounds may be of any sign and size. Terms that cancel do not widen
  /// them.
  std::optional<Bounds> of(const Polynomial &polynomial, AffineAnalysis &affine);
  /// The same, but only for the first trip of any loop whose length the host cannot bound.
  std::optional<Bounds> ofFirstTrips(const Polynomial &polynomial, AffineAnalysis &affine);
  /// The conditions under which each polynomial stays in the range of an int32.
  std::optional<Conditions> fit(llvm::ArrayRef<Polynomial> narrow, AffineAnalysis &affine);
  /// Whether the host could check all the conditions, and none is false in every launch.
  bool canRequire(llvm::ArrayRef<mlir::Value> conditions);
  /// Makes the conditions requirements of the launch, unless the host could not check them all or
  /// the kernel may not speculate. Says whether the bounds now hold.
  bool require(llvm::ArrayRef<mlir::Value> conditions);

  /// These build launch invariants at the top of the kernel; the last three, of type i64.
  mlir::ImplicitLocOpBuilder &top() { return builder; }
  mlir::Value copyInvariant(mlir::Value value);
  mlir::Value valueOf(const Polynomial &invariant);
  mlir::Value constant(int64_t value);
  template <typename Op>
  mlir::Value apply(mlir::Value lhs, mlir::Value rhs) {
    return builder.createOrFold<Op>(lhs, rhs);
  }

private:
  std::optional<Bounds> unwrapped(mlir::Value value);
  std::optional<Bounds> derive(mlir::Value value);
  std::optional<Bounds> ofDistance(mlir::scf::ForOp loop, AffineAnalysis &affine);

  mlir::ImplicitLocOpBuilder builder;
  bool maySpeculate, takesFirstTrips = false;
  unsigned depth = 0;
  Ranges ranges;
  mlir::IRMapping copies;
  llvm::DenseMap<mlir::Value, std::optional<Bounds>> known;
  std::vector<HostExpr> required;
};

} // namespace despina
