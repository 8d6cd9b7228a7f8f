// How long a kernel takes, once it has been through all the passes.
//
// One block's warps are followed through the kernel as though they were alone, which gives the time
// that they spend working and waiting. Other blocks and warpgroups fill those waits, until the
// busiest unit is full.

#pragma once

#include "analysis/Costs.h"
#include "analysis/Resources.h"

namespace despina {

/// What the IR does not say about a launch.
struct LaunchFacts {
  std::array<int64_t, 3> grid;
  /// The value of each integer among the kernel's arguments.
  llvm::DenseMap<unsigned, int64_t> integers;
  /// The size of all its arrays, of which no byte has to come from memory twice.
  double arrayBytes;
  unsigned multiprocessors;
};

/// The clocks that a multiprocessor gives to something that one block does.
struct Pace {
  llvm::StringRef cause() const { return bound ? kUnitNames[size_t(*bound)] : "latency"; }

  double clocks;
  /// None if the warps mostly wait for their own results.
  std::optional<Unit> bound;
};

class Forecast {
public:
  /// Without a launch, the GPU is taken to be full and loops of unknown length to be fairly long.
  explicit Forecast(mlir::ModuleOp module, const LaunchFacts *launch = nullptr);

  Resources resources;
  /// For one program.
  Pace program;
  /// For one trip of each loop that holds tiles.
  llvm::MapVector<mlir::Operation *, Pace> trips;
  /// For the whole launch, if one was given.
  double microseconds = 0;
};

} // namespace despina
