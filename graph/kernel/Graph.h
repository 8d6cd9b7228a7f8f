// A module's ops as an array, with what is decided about each: whether it goes through memory,
// which kernel stores it, and in what order its elements lie.

#pragma once

#include "graph/ir/Form.h"
#include "graph/kernel/Machine.h"

namespace despina::graph {

/// An op's position in its module.
using TensorId = unsigned;

struct Tensor : Form {
  mlir::Operation *op = nullptr;
  llvm::SmallVector<TensorId, 2> operands; ///< One for each read.
  llvm::SmallVector<TensorId, 2> users;

  /// Whether a kernel of its own, or the host, puts it in memory.
  bool isStored = false;
  /// Whether it depends on a loop's state, so that only the kernel with that loop can have it.
  bool isInside = false;
  /// The host's name for its memory. A temporary has none.
  llvm::StringRef buffer;
  /// For an output whose operand is stored straight into its buffer: that operand.
  std::optional<TensorId> claimed;

  bool isTemporary() const { return isStored && buffer.empty() && kind < Kind::Output; }
  /// A temporary has no strides until its order is chosen.
  bool hasStrides() const { return strides.size() == sizes.size(); }
  void setOrder(llvm::ArrayRef<int64_t> order);
  Index address(llvm::ArrayRef<Index> at) const;
};

class Graph {
public:
  /// Takes in the decisions that the module's attributes hold.
  explicit Graph(mlir::ModuleOp module);

  Tensor &operator[](TensorId id) { return tensors[id]; }
  const Tensor &operator[](TensorId id) const { return tensors[id]; }
  auto ids() const { return llvm::seq<TensorId>(tensors.size()); }

  /// The stored tensor or the call that must be done before `id` can be read from memory.
  std::optional<TensorId> producerOf(TensorId id) const;
  /// The inputs and stored tensors from which a kernel computes these roots, sorted.
  llvm::SmallVector<TensorId> sourcesOf(llvm::ArrayRef<TensorId> roots) const;
  /// The roots of each kernel that `graph-partition` made.
  std::vector<llvm::SmallVector<TensorId>> kernels() const;
  /// The name that the module's author would know it by.
  llvm::StringRef nameOf(TensorId id) const;

  const Machine machine;
  /// From `graph.readable`: the kernels are for people, who expect each matrix product as a `dot`.
  const bool prefersDots;

private:
  void claim(Tensor &output);

  std::vector<Tensor> tensors;
};

} // namespace despina::graph
