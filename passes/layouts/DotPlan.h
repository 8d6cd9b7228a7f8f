// Which unit computes a dot, how its operands get there, and the layouts that it could have.

#pragma once

#include "analysis/Products.h"
#include "ir/DotLayouts.h"
#include "ir/Options.h"
#include "ir/SharedLayout.h"

namespace despina {

class DotPlan {
public:
  enum class Route : uint8_t {
    /// In registers, in the dot's layout from as far back as that pays.
    Direct,
    /// Loaded in its own layout and converted, which pipelining turns into a copy ahead of time.
    Streamed,
    /// Put in shared memory where it is made, and read from there by each product.
    Shared,
  };
  struct Candidate {
    DotLayouts layouts;
    double cost; ///< Of one run, without the operands that come directly.
  };

  DotPlan(tile::DotOp dot, const KernelOptions &options);

  /// Operand 0 is the lhs, and 1 the rhs.
  Route route(unsigned operand) const { return routes[operand]; }
  std::vector<Candidate> candidates() const;

  /// Once every tile has its layout: stages the shared operands, and makes a warpgroup product of
  /// a dot that is to be one.
  void realize(const DotLayouts &layouts);
  /// For a computed operand that `wgmma` can only read along K: the tile, and where it must go.
  std::optional<std::pair<mlir::Value, SharedLayout>> forcedPanels(unsigned operand) const;

private:
  Route chooseRoute(unsigned operand) const;
  llvm::SmallVector<WarpSplit> warpSplits() const;
  llvm::SmallVector<unsigned> kLanes() const;
  mlir::Value stageForWarpgroups(unsigned operand, const DotLayouts &layouts) const;

  mutable tile::DotOp dot;
  KernelOptions options;
  DotShape shape;
  unsigned bytes;
  bool warpgroups;
  std::array<Route, 2> routes;
};

} // namespace despina
