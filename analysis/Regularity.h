// The address analysis: how the elements of a tile follow each other along each axis.
//
// Cut an axis into aligned groups of 2^k elements, and ask for each k whether every group counts
// up by one, whether every group is constant, and how many low bits are zero in the element that
// starts a group. For `(16 * n + arange(0, 32)) % 8`, with n >= 0:
//
//     0 1 2 3 4 5 6 7 0 1 2 3 ...     counts up in groups of 2^3, is constant in groups of 2^0,
//                                     and has 0, 1, 2, 3, 3, ... zero bits for k = 0, 1, 2, ...
//
// Keeping the zero bits for every k, and not just for the longest run, is what lets facts survive
// when an op shortens the runs. Where an odd extent cuts a group short, facts are about what is
// left of it. Unlike the affine analysis this one sees through loops, branches, division and bit
// operations, and is exact when arithmetic wraps.

#pragma once

#include "analysis/Polynomial.h"
#include "analysis/Ranges.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <array>

namespace despina {

struct Regularity {
  /// Stands for a group that is the whole axis, and for the zero bits of zero.
  static constexpr uint8_t kAll = 40;
  /// Zero bits are kept for groups of up to 2^7 elements.
  static constexpr unsigned kLevels = 8;

  /// All sizes are logarithms.
  struct Axis {
    uint8_t span = 0; ///< Groups of this size count up by one; pointers, by one element.
    uint8_t same = 0; ///< Groups of this size are constant.
    /// `zeros[k]` low bits are zero at the start of each group of size k; for pointers, in bytes.
    std::array<uint8_t, kLevels> zeros{};
    /// Whether an `arange` is a summand, so that the values may count up in ways not proved.
    bool ramps = false;

    uint8_t zerosAt(unsigned level) const { return zeros[std::min(level, kLevels - 1)]; }
    /// The largest groups that count up from a multiple of their size. `unit` is the logarithm of
    /// the step, which for pointers is the element's size.
    uint8_t alignedSpan(unsigned unit = 0) const;
    bool operator==(const Axis &) const = default;
  };

  llvm::SmallVector<Axis, 3> axes;
  /// The low bits that are zero in every element. It is all that is known of a scalar.
  uint8_t zeros = 0;

  bool operator==(const Regularity &) const = default;
};

/// Analyzes a whole kernel when constructed.
class RegularityAnalysis {
public:
  explicit RegularityAnalysis(mlir::func::FuncOp kernel);

  /// Nothing is known of a value that was made after the analysis.
  Regularity of(mlir::Value value) const;
  /// The low bits of a polynomial's value that are zero.
  unsigned zerosIn(const Polynomial &polynomial) const;

private:
  void visit(mlir::Block &block);
  void visitLoop(mlir::Operation *loop);
  bool join(mlir::ValueRange into, mlir::ValueRange from);
  void record(mlir::Value value, Regularity facts);
  Regularity derive(mlir::Operation *op);
  Regularity deriveElementwise(mlir::Operation *op);

  Ranges ranges;
  llvm::DenseMap<mlir::Value, Regularity> known;
};

} // namespace despina
