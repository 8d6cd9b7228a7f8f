// One launch on the simulator: its memory, its clusters, and the order in which they run.
//
// Clusters run one after another, each to its end. Only when one keeps polling are others started
// beside it, up to as many as a GPU would hold.

#pragma once

#include "runtime/sim/Cluster.h"

#include <chrono>

namespace despina::sim {

/// The device claims so few that persistent kernels loop even on small problems.
constexpr unsigned simulatedMultiprocessors = 4;

/// Host memory that the kernel may touch.
struct Region : ArrayExtent {
  uint64_t pointer = 0;                         ///< What elements are counted from.
  bool mayChange = false;                       ///< If not, no access to it can race.
  mutable std::array<uint64_t, 2> traffic = {}; ///< Bytes loaded and stored, if they are counted.

  bool holds(uint64_t address, uint64_t bytes) const {
    return address >= begin && address <= end && bytes <= end - address;
  }
};

class NonFiniteTracer;
class UnwrittenMemory;

class Grid {
public:
  /// `residentClusters` is how many may run at once.
  Grid(const Program &program, const KernelInfo &kernel, const Launch &launch,
       llvm::ArrayRef<ArrayExtent> scratch, unsigned residentClusters);

  llvm::Error run();

  std::array<unsigned, 3> blockId(uint32_t cluster, unsigned rank) const;
  /// Asks now and then whether the user wants to stop.
  void checkInterrupt(Warp &warp);

  const Program &program;
  const KernelInfo &kernel;
  const SimulatorOptions &options;
  const std::array<unsigned, 3> blocks;
  const unsigned warpsPerBlock;
  const unsigned registersAtLaunch; ///< Of each thread, at most.
  const bool checksRaces;
  const Actors actors;

  std::vector<Region> regions;
  std::vector<uint8_t> parameters, moduleData;
  uint64_t memoryVersion = 1; ///< Steps when global memory changes.
  uint64_t executed = 0;      ///< Instructions, counted once a warp.

  Shadow shadow{/*isShared=*/false};
  llvm::DenseMap<uint64_t, std::shared_ptr<const Release>> releases; ///< By host address.

  std::vector<LineCounters> counts; ///< For each instruction, if they are wanted.
  std::optional<KernelFault> fault;
  uint64_t mostInstructions = UINT64_MAX; ///< A launch that needs more is interrupted.
  UnwrittenMemory *unwritten = nullptr;
  NonFiniteTracer *tracer = nullptr;

private:
  void addRegion(const ArrayExtent &array);
  uint64_t clusterCount() const;
  void schedule();
  void summarize(Sample &sample) const;

  unsigned residentClusters;
  uint64_t started = 0; ///< Clusters.
  uint64_t nextInterruptCheck = 0;
  std::chrono::steady_clock::time_point lastInterruptCheck = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point lastProgress = lastInterruptCheck;
};

} // namespace despina::sim
