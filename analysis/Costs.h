// What each op asks of each unit of a multiprocessor, as a time.

#pragma once

#include "ir/Dialect.h"
#include "ir/Options.h"

namespace despina {

enum class Unit : uint8_t {
  Arithmetic, ///< The schedulers, which issue every instruction.
  Special,
  Tensor,
  Shared, ///< Shared memory, L1 and shuffles.
  Cache,  ///< The way to L2 and beyond.
};
constexpr llvm::StringLiteral kUnitNames[] = {"arithmetic", "special functions", "the tensor cores",
                                              "shared memory", "L2"};

/// For how many clocks one block keeps each unit busy.
struct Work {
  double &operator[](Unit unit) { return clocks[size_t(unit)]; }
  double operator[](Unit unit) const { return clocks[size_t(unit)]; }
  void add(const Work &other, double times = 1);
  Unit busiest() const { return Unit(llvm::max_element(clocks) - clocks.begin()); }

  std::array<double, std::size(kUnitNames)> clocks = {};
};

struct Cost {
  /// Of a laid-out op, without the loops or branches that it may be.
  static Cost of(mlir::Operation *op, const KernelOptions &options);

  /// How long the op holds up warps that have `share` of its work, and the units to themselves.
  double duration(double share = 1) const;

  Work work;
  double instructions = 0; ///< Of one warp.
  /// Clocks that no amount of the op's own work hides, such as a reduction's chain of shuffles.
  double latency = 0;
  double globalBytes = 0;
};

} // namespace despina
