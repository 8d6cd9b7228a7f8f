// What a block takes of a multiprocessor, and what it may take: registers and shared memory.

#pragma once

#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Options.h"

namespace despina {

constexpr unsigned kGroupWarps = 4;

/// What a block has, when so many are to share a multiprocessor.
struct Budget {
  explicit Budget(const KernelOptions &options, unsigned blocks = 1, unsigned producerNeeds = 0);
  /// Of the kernel around an op, as far as the passes have taken it.
  static Budget of(mlir::Operation *op);

  unsigned sharedBytes;
  /// For each thread that holds tiles.
  unsigned registers;
  /// With a producer, all threads start with `launchRegisters`, and its warps keep only these.
  unsigned launchRegisters, producerRegisters = 0;
};

/// Whether a kernel may count on the threads or registers that its author gave it.
bool mustKeepItsWarps(mlir::ModuleOp module);

/// How many blocks share a multiprocessor. With no `registers` at launch, they set no limit.
unsigned residentBlocks(Target target, unsigned warps, unsigned sharedBytes,
                        unsigned registers = 0);

/// Addresses, counters and the temporaries of elementwise work, beside a loop's tiles.
constexpr unsigned kOtherRegisters = 32;

/// The registers in which a thread holds a laid-out tile, or a scalar.
unsigned registersOf(mlir::Value value);

/// The registers that a thread needs at each op of a laid-out kernel, were none spilled.
class Pressure {
public:
  /// Tiles are made whole and in order, unless `asAssembled`.
  explicit Pressure(mlir::func::FuncOp kernel, bool asAssembled = false);

  /// The most anywhere in an op.
  unsigned during(mlir::Operation *op) const;
  /// On entering an op's regions.
  double atStartOf(mlir::Operation *op) const;

  /// Whether an op's results are its operands' registers under other names, or are made from them
  /// only where they are used.
  bool isTransparent(mlir::Operation *op) const { return transparent.contains(op); }
  /// Whether a tile comes from ranges and scalars alone.
  bool isIndex(mlir::Value tile) const { return indices.contains(tile); }
  /// The registers that are left of a value once the back end has been at it.
  double keptOf(mlir::Value value) const;

private:
  llvm::DenseSet<mlir::Value> indices;
  llvm::DenseSet<mlir::Operation *> transparent;
  llvm::DenseMap<mlir::Operation *, std::pair<unsigned, unsigned>> spans;
  std::vector<double> live; ///< After each position.
};

/// What a kernel takes, once it has been through all the passes.
struct Resources {
  explicit Resources(mlir::ModuleOp module);

  unsigned warps, sharedBytes;
  /// For each thread: as the driver counts them, and how many more it would need not to spill.
  unsigned registers, spilled;
  unsigned blocks; ///< On each multiprocessor.
};

} // namespace despina
