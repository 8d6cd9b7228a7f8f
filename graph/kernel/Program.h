// What one program of a kernel computes, for any tile sizes.
//
// A kernel is given by the tensors that it stores, its roots. Their indices become *axes*, and are
// carried backwards through the ops until they reach tensors in memory. Each tensor that is met, at
// each indices, is a node: a tile with one dimension for each axis that it depends on. For
//
//     y[i, n] = sum_k (x[i, k] - mean[i]) * w[n, k]
//
// `i` and `n` are axes of the grid, and `k` is whole or a loop. `mean` depends on `i` alone, so it
// is computed once for a block of rows, before any loop over `k`.
//
// Whole axes of one extent are interchangeable. The `x[i, c]` that `mean` sums is therefore the
// same node as `x[i, k]`, and a use of a node says what it calls that node's axes.

#pragma once

#include "graph/ir/Functions.h"
#include "graph/kernel/Graph.h"

#include <deque>

namespace despina::graph {

/// A variable of the index algebra, whose number gives its role.
using Axis = Index;
using Axes = llvm::SmallVector<Axis, 4>;

enum class Role : uint8_t {
  Grid,     ///< Each program has one block of it.
  Whole,    ///< Each program has all of it at once.
  Loop,     ///< A loop visits its blocks.
  Trip,     ///< The trips of a loop with state, which each program makes in order.
  Gathered, ///< No axis of a tile: it stands for an index that an operand holds.
};

constexpr unsigned kAxesPerRole = 64;
inline Role roleOf(Axis axis) { return Role(axis.number() / kAxesPerRole); }

struct Node;

struct Use {
  const Node *node = nullptr;
  Axes axes; ///< What the user calls each of the node's axes.
};

struct Node {
  enum Kind : uint8_t {
    Constant,
    Index,
    Test,
    Load,
    Map,
    Reduce,
    Scan,
    State,
    Carry,
    Last,
    Store
  } kind;
  TensorId tensor; ///< What it is computed for; for a load or a store, whose memory it touches.
  mlir::Type type;
  Axes axes;
  /// A state has its first value, a carry has a state and its next value, and `Last` has a state.
  /// A store's value comes first. A load and a store have one for each gathered index.
  llvm::SmallVector<Use, 2> operands;
  const Function *function = nullptr;
  const Combiner *combiner = nullptr; ///< Also of a store that adds.
  Indices at;                         ///< Of a load or a store; an `Index` has one.
  Indices conditions;                 ///< Of a test, a load or a store: none may be negative.
  /// A constant's number, or what a load gives where its conditions fail. A constant with none is
  /// its combiner's identity.
  mlir::Attribute value;
  Axes over;             ///< What it reduces, scans or gathers.
  Use peak;              ///< The maximum in whose loop this sum may run.
  mlir::Type factorType; ///< Of a sum of products, as the tensor cores would take its operands.
  bool tf32 = false;
  bool followsProduct = false; ///< Whether it is a product, or is made from one element by element.

  bool isLooped() const {
    return kind == Reduce &&
           llvm::any_of(over, [](Axis axis) { return roleOf(axis) == Role::Loop; });
  }
};

/// The choices that change a program's nodes. Tile sizes do not.
struct Structure {
  int64_t wholeTerms = 0;  ///< A reduction of up to this many terms needs no loop.
  uint64_t wholeRoots = 0; ///< A bit for each of the roots' axes that is whole.
  int tripRoot = -1;       ///< Which of them counts trips.
};

/// One evaluation of a node. A node that two loops need is two steps.
struct Step {
  const Node *node;
  llvm::SmallVector<unsigned, 2> operands;
  int loop; ///< The innermost around it, or -1. A looped reduction's step is in its own loop.
  std::optional<unsigned> peak; ///< The step of the running maximum that rescales this one.
};

struct Loop {
  Axes axes;
  int parent;
  /// Its steps are these and those between. Its reductions are among them.
  unsigned first = 0, last = 0;
};

struct Program {
  /// Fails if no program can have this structure.
  static std::unique_ptr<Program> expand(const Graph &graph, llvm::ArrayRef<TensorId> roots,
                                         Structure structure);

  Structure structure;
  Axes rootAxes; ///< Those that all the roots share.
  std::deque<Node> nodes;
  std::vector<const Node *> stores, carries;
  std::optional<Axis> trip; ///< Of its one loop with state.
  /// The nodes that are a computed tensor's value, and not only a step toward it.
  llvm::DenseSet<const Node *> results;
  /// The lengths of its reductions, where a different `wholeTerms` would change it.
  llvm::SmallVector<int64_t> lengths;

  std::vector<Step> steps; ///< In order.
  std::vector<Loop> loops;

  /// Fills `steps` and `loops`.
  void sequence();
};

} // namespace despina::graph
