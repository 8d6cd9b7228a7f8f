// Bounds on a scalar over every program and loop trip of a launch, as launch invariants.
//
// With a grid of g programs, `pid // 8 * 128` lies in [0, (g - 1) // 8 * 128]. The host can work
// that out, so it can vouch for facts that no compiler could prove, such as that a tile's first row
// is never negative. Where a rule holds only for operands that are not negative, that becomes a
// requirement of the launch too.

#pragma once

#include "ir/Dialect.h"
#include "passes/Affine.h"

#include "mlir/IR/IRMapping.h"

namespace despina {

/// Builds its ops aside. They reach the kernel only through `commit`.
class OriginBounds {
public:
  /// Inclusive, and of type i64.
  struct Interval {
    mlir::Value least, greatest;
  };

  OriginBounds(AffineAnalysis &affine, mlir::Location loc);
  ~OriginBounds() { block.dropAllReferences(); }

  std::optional<Interval> rangeOf(const Polynomial &polynomial);
  /// The i64 value of a polynomial in launch invariants.
  mlir::Value valueOf(const Polynomial &invariant);
  /// A launch invariant, computed again among these ops.
  mlir::Value copyOf(mlir::Value invariant);
  mlir::Value constant(int64_t value);
  /// Makes `small <= large` a requirement of the launch.
  void require(mlir::Value small, mlir::Value large);

  template <typename Op>
  mlir::Value apply(mlir::Value a, mlir::Value b) {
    return builder.createOrFold<Op>(a, b);
  }
  mlir::ImplicitLocOpBuilder &ops() { return builder; }

  /// Whether a requirement is false whatever the launch.
  bool isHopeless() const { return hopeless; }
  /// Moves the ops to the top of the kernel.
  void commit(mlir::func::FuncOp kernel);

private:
  std::optional<Interval> rangeOfSymbol(mlir::Value symbol);
  std::optional<Interval> deriveRange(mlir::Value symbol);
  std::optional<Interval> atLeast(int64_t least, std::optional<Interval> range);

  AffineAnalysis &affine;
  mlir::Block block;
  mlir::ImplicitLocOpBuilder builder;
  mlir::IRMapping copies;
  llvm::DenseMap<mlir::Value, std::optional<Interval>> ranges;
  unsigned depth = 0;
  bool hopeless = false;
};

} // namespace despina
