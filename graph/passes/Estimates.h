// What `graph-partition` knows of each kernel that it considers. Every attempt at a partition
// shares these.

#pragma once

#include "graph/kernel/Graph.h"

namespace despina::graph {

using Roots = llvm::SmallVector<TensorId>;

class Estimates {
public:
  struct Estimate {
    double microseconds;
    bool isSmall; ///< Whether it is quick enough to compile.
    Roots once;   ///< The delicate tensors that it computes, and so no other kernel may.
  };

  explicit Estimates(const Graph &graph);
  const Estimate &of(llvm::ArrayRef<TensorId> roots, llvm::ArrayRef<TensorId> sources);

  /// Whether results depend on a tensor's being the same, bit for bit, wherever it is used.
  std::vector<bool> isDelicate;
  /// Whether it is a product far larger than its factors, or is made from one at that size.
  std::vector<bool> isSwollen;

private:
  const Graph &graph;
  std::vector<bool> isOnlineTerm;
  std::map<std::pair<Roots, Roots>, Estimate> known;
};

} // namespace despina::graph
