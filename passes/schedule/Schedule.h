// The order in which a block's ops run, as data.
//
// Dependences says what must follow what, `schedule` picks an order by the model's times, `expand`
// puts the ops in that order, and `placeWaits` derives where the asynchronous ones are waited for.

#pragma once

#include "analysis/Costs.h"
#include "analysis/Resources.h"

#include "llvm/ADT/SetVector.h"

namespace despina {

/// The ops of a loop that run one trip after the others.
using LateOps = llvm::DenseSet<mlir::Operation *>;

/// Of a block that has no waits for products.
class Dependences {
public:
  /// A value that takes registers, and whether it is the one from the trip before.
  using Holding = std::pair<mlir::Value, unsigned>;
  struct Node {
    mlir::Operation *op;
    Cost cost;
    /// The nodes that must have started, and those that must have finished.
    llvm::SmallSetVector<unsigned, 4> follows, awaits;
    llvm::SmallSetVector<Holding, 4> reads;
  };

  Dependences(mlir::Block &block, const Pressure &pressure, LateOps late = {});

  /// Whether an op takes neither time nor registers, and so is placed where it is first needed.
  bool isLight(mlir::Operation *op) const;
  bool isLate(mlir::Operation *op) const { return late.contains(op); }
  /// Whether nothing passes an op, and every product has ended before it.
  static bool isFence(mlir::Operation *op);
  /// All that must run late if what updates these carried values does. None if some of it cannot.
  std::optional<LateOps> delaying(llvm::ArrayRef<unsigned> positions) const;

  mlir::Block &block;
  const Pressure &pressure;
  LateOps late;
  /// What the late ops need from the early ones of their own trip.
  llvm::SetVector<mlir::Value> crossing;
  /// The ops that are not light: the late ones, and then the others, each in the source's order.
  std::vector<Node> nodes;
  /// What outlasts the block.
  llvm::SmallSetVector<Holding, 4> kept;

private:
  void gather(mlir::ValueRange values, bool isLate, Node &node) const;

  llvm::DenseMap<mlir::Operation *, unsigned> numbers;
};

/// A tally is a carried value that only gathers a reduction of each trip, such as the total of a
/// softmax. Splits each such reduction into what a thread does alone and what lanes do together, so
/// that the second part can be late. Gives the tallies' positions.
llvm::SmallVector<unsigned> splitTallies(mlir::scf::ForOp loop);

struct Schedule {
  /// Of the nodes.
  llvm::SmallVector<mlir::Operation *> order;
  /// For one warpgroup, by itself.
  double clocks = 0;
  /// The most that a thread holds.
  double registers = 0;
};

/// Starts each product as early as `registers` allow, and fills its time with other work.
Schedule schedule(const Dependences &graph, double registers);

/// Puts a block in order. A loop with late ops gets a prologue and an epilogue, and is replaced.
/// Returns the blocks that now hold the ops.
llvm::SmallVector<mlir::Block *, 2> expand(const Dependences &graph, const Schedule &schedule);

/// Waits for each product where something first needs it to be over, and releases its slots there.
/// With `mayCarry`, a loop's last products may run on into its next trip.
void placeWaits(mlir::Block &block, bool mayCarry);

/// An op's operands, and what the ops inside it use from outside.
llvm::SmallVector<mlir::Value> inputsOf(mlir::Operation *op);

} // namespace despina
