// Blocks and clusters: what their warps share, and how those take turns. A launch with no
// clusters has clusters of one block.

#pragma once

#include "runtime/sim/Shadow.h"
#include "runtime/sim/Warp.h"

#include "llvm/ADT/DenseSet.h"

#include <deque>

namespace despina::sim {

/// One of a block's sixteen numbered barriers.
struct Barrier {
  struct Sleeper {
    Warp *warp;
    /// For `bar.red`: is given the number of threads that voted true, and of all that voted.
    std::function<void(unsigned, unsigned)> finish;
  };
  unsigned expectedWarps = 0; ///< Zero for all that have not exited.
  unsigned arrivedWarps = 0;
  unsigned ayes = 0, votes = 0;
  std::vector<Sleeper> sleepers;
  Clock clock;
};

/// A barrier in shared memory. Its state is kept here; the memory holds only a mark.
struct Mbarrier {
  unsigned actor = 0;
  int64_t expected = 0;     ///< Arrivals in each phase.
  int64_t pending = 0;      ///< Arrivals still to come in this phase.
  int64_t pendingBytes = 0; ///< Negative if copies finish before they are expected.
  uint64_t phase = 0;
  Clock arrived;   ///< What all arrivals so far knew.
  Clock completed; ///< The same, when the last phase completed.
};

class Block {
public:
  Block(Grid &grid, Cluster &cluster, unsigned rank);
  void start(std::array<unsigned, 3> blockId);

  /// Wakes the barrier's warps if all have arrived.
  void completeBarrier(Barrier &barrier);
  void noteExit(Warp &warp);
  uint64_t hash() const;

  Grid &grid;
  const unsigned rank;
  std::array<unsigned, 3> id = {};
  std::deque<Warp> warps;
  unsigned liveWarps = 0;
  std::vector<uint8_t> shared;
  std::array<Barrier, 16> barriers;
  std::map<uint32_t, Mbarrier> mbarriers;      ///< By address.
  std::array<unsigned, 8> warpsAtProduct = {}; ///< Of each warpgroup.
  unsigned freeRegisters = 0;                  ///< Given up by `setmaxnreg`, summed over warps.

  Clock exited;           ///< What its threads knew when they exited.
  Clock visited;          ///< The accesses of other blocks and of bulk loads to its shared memory.
  uint32_t lastVisit = 0; ///< The instruction that made the last of those.

private:
  void checkNothingInFlight(Warp &lastWarp);
};

class Cluster {
public:
  enum class Outcome : uint8_t {
    Finished, ///< Or faulted.
    Paused,
    /// It has come back to a state that it was in, with global memory unchanged since. It will
    /// spin until some other cluster writes.
    Stuck,
  };

  explicit Cluster(Grid &grid);
  void start(uint32_t clusterId);
  Outcome run();

  /// Returns the time of all that has happened so far, and starts a later one. Time stops rather
  /// than wraps, which in a kernel that runs for ever can hide a race but not invent one.
  Time tick() { return now == std::numeric_limits<Time>::max() ? now : now++; }
  /// Completes the cluster barrier if every warp that has not exited has arrived.
  void completeBarrier();
  /// Ends the launch with a fault that says what each warp waits for.
  void reportDeadlock(const llvm::Twine &note);

  Grid &grid;
  uint32_t id = 0;
  std::deque<Block> blocks;

  struct {
    unsigned arrivedWarps = 0;
    uint64_t phase = 0;
    std::vector<Warp *> sleepers;
    Clock arrived, completed;
  } barrier;

  bool polled = false;       ///< In this round of turns.
  bool polledGlobal = false; ///< Since it started.
  bool signalled = false;    ///< An mbarrier changed in this round of turns.

  Time now = 1;
  unsigned mbarrierCount = 0;
  Shadow shadow{/*isShared=*/true};
  ClusterClock others;
  /// A fence makes later relaxed writes release what came before it, and acquires what earlier
  /// relaxed reads saw.
  std::optional<Release> lastFence;
  llvm::DenseMap<uint64_t, std::shared_ptr<const Release>> seenByRelaxedReads;

private:
  Outcome pause();

  uint64_t pausedAtVersion = 0;
  bool isStuck = false, hasSpun = false;
  llvm::DenseSet<uint64_t> pausedStates; ///< Hashes, since global memory last changed.
};

} // namespace despina::sim
