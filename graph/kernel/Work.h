// What the cost model needs to know of a program's steps, whatever the sizes of their tiles.

#pragma once

#include "graph/kernel/Program.h"

namespace despina::graph {

/// Some axes, as a product of whole ones and a bit for each that a tiling sizes.
struct Span {
  double fixed = 1, padded = 1;
  unsigned wholes = 0, raggedWholes = 0;
  uint32_t sized = 0;
};

/// One axis of an access, as it lies in memory.
struct Stride {
  int64_t elements, whole;
  int sized; ///< Its place in a tiling, or -1.
};

struct Item {
  const Node *node;
  const Step *step;
  Span tile, terms;                 ///< Its result's axes, and with those that it reduces.
  Span batch, rows, columns, depth; ///< Of a sum of products.
  Span widest;                      ///< The largest tile to which it is broadcast.
  uint32_t trips = 0;               ///< The axes of the loops around it.
  unsigned born = 0, dies = 0;      ///< The steps between which it holds registers.
  double bytes = 4;                 ///< Of an element.
  bool feedsOnlyProducts = true;
  bool mayBeDot = false;
  llvm::SmallVector<Span, 1> turned; ///< Operands whose innermost axis is not its own.

  // Of a load or a store.
  llvm::SmallVector<Stride> strides; ///< From the smallest.
  bool mayReorder = false;           ///< Whether its tensor's order is yet to be chosen.
  bool isCached = false;             ///< Whether a load of nearly the same bytes came just before.
  int64_t alignment = 16;            ///< In elements, of its runs and of their conditions.
  unsigned divisions = 0;
  double newBytes = 0; ///< Those that the launch touches here first.
};

struct Work {
  Work(const Graph &graph, const Program &program);

  const Program &program;
  Axes axes; ///< Those that a tiling sizes: the grid's, and then the loops'.
  llvm::SmallVector<int64_t, 8> extents;
  uint32_t grid = 0;
  std::vector<Item> items; ///< One for each step.
  double footprint = 0;    ///< The bytes of the tensors that it touches.
  double loadChain = 1;    ///< How many loads wait for each other.
  bool hasProducts = false, prefersDots;

private:
  Span spanOf(llvm::ArrayRef<Axis> some) const;
  void describeProduct(Item &item) const;
  void describeAccess(Item &item, const Tensor &tensor, double &touched);
};

/// Of a temporary with no order, those that could be its innermost.
llvm::SmallVector<Stride> stridesOf(const Tensor &tensor, const Node &access,
                                    llvm::ArrayRef<Axis> sized);
/// The elements that lie together in a tile.
int64_t runOf(llvm::ArrayRef<Stride> strides, llvm::ArrayRef<int64_t> blocks, bool mayReorder);
/// Threads hold an odd extent as if it were somewhat longer.
double padded(int64_t extent);

} // namespace despina::graph
