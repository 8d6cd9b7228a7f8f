// The GPU that a graph is compiled for: its row of the table of targets, and its size.

#pragma once

#include "target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace despina::graph {

struct Machine {
  Target target;
  int64_t multiprocessors = target->limits.multiprocessors;

  double microseconds(double clocks) const { return clocks / (1e3 * target->rates.gigahertz); }
  /// From one kernel's end to the first instruction of the next.
  double launchMicroseconds() const { return microseconds(target->latencies.launch); }

  /// From the module's `graph.capability` and `graph.multiprocessors`. Without them, an H100.
  static Machine of(mlir::ModuleOp module);
};

} // namespace despina::graph
