// The figures of a GPU that the graph compiler's choices rest on.

#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace despina::graph {

struct Machine {
  int64_t multiprocessors = 132;
  double clocksPerMicrosecond = 1755;
  /// From one kernel's end to the first instruction of the next.
  double launchMicroseconds = 1.3;

  // Of the whole device.
  double memoryBytesPerClock = 1650;
  double cacheBytesPerClock = 3000;
  double cacheBytes = 32 << 20; ///< What stays in the L2 cache between kernels.

  // Of one multiprocessor.
  double loadBytesPerClock = 48;
  double sharedBytesPerClock = 128;
  double instructionsPerClock = 3.2; ///< Of warps.
  double specialPerClock = 16;
  double multiplyAddsPerClock = 2048; ///< Of 16-bit floats, on the tensor cores.
  double registers = 65536;
  double sharedBytes = 227 << 10;
  bool hasWarpgroups = true;
  bool hasDependentLaunch = true;

  double loadLatency = 450; ///< In clocks, from the L2 cache.

  /// An H100, with what the module's `graph.capability` and `graph.multiprocessors` change.
  static Machine of(mlir::ModuleOp module);
};

} // namespace despina::graph
