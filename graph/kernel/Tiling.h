// A program with sizes for its tiles, what that is predicted to cost, and the search for the best.

#pragma once

#include "graph/kernel/Work.h"

namespace despina::graph {

/// The axes of a sum of two factors, less those whose blocks are 1.
struct DotAxes {
  Axes batch, rows, columns, depth;
};

struct Tiling {
  Axes axes; ///< Those of the grid and of loops.
  llvm::SmallVector<int64_t, 8> blocks;
  unsigned warps = 4;

  int64_t blockOf(Axis axis) const;
  /// How many blocks cover the axis.
  Index countOf(Axis axis) const { return (axis.extent() + (blockOf(axis) - 1)) / blockOf(axis); }
  /// Whether its last block may reach past its end.
  bool overhangs(Axis axis) const { return !axis.extent().dividedExactly(blockOf(axis)); }
  /// Those that are dimensions of a tile, and not scalars.
  Axes dimensions(llvm::ArrayRef<Axis> all) const;
  /// None if the tensor cores would be mostly idle, or the node is no such sum.
  std::optional<DotAxes> asDot(const Node &node) const;
};

/// Whether a product of tiles of these sizes goes to the tensor cores.
inline bool isDot(int64_t rows, int64_t columns, int64_t depth) {
  return std::min(rows, columns) >= 2 && std::max(rows, columns) >= 8 && depth >= 8;
}

/// How many times more an access costs than its bytes, if they lie in runs of this length.
double wasteOf(double runBytes);

/// The time of a program's launch under any tiling.
class CostModel {
public:
  CostModel(const Graph &graph, const Program &program)
      : machine(graph.machine), work(graph, program) {}

  /// The axes that a tiling must size, in its order.
  llvm::ArrayRef<Axis> axes() const { return work.axes; }
  double microseconds(llvm::ArrayRef<int64_t> blocks, unsigned warps) const;

  const Machine &machine;
  const Work work;
};

struct Kernel {
  std::shared_ptr<const Program> program;
  Tiling tiling;
  double microseconds = INFINITY; ///< With its launch.

  /// The fastest way found to store these roots. It has no program if there is none.
  static Kernel design(const Graph &graph, llvm::ArrayRef<TensorId> roots,
                       std::vector<Kernel> *tried = nullptr);
  /// Up to `count` other ways, which are worth timing against that one.
  static std::vector<Kernel> rivals(const Graph &graph, llvm::ArrayRef<TensorId> roots,
                                    size_t count);
  /// The size of its grid.
  Index programs() const;
};

} // namespace despina::graph
