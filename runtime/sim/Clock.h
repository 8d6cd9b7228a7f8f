// What is known to have happened before what.
//
// Each cluster has one logical time, which steps whenever a thread lets others know how far it has
// come. Every access is stamped with that time and with its actor: a thread, or one of the queues
// through which a thread works asynchronously. A `Clock` holds, for each actor, the time up to
// which its accesses are known to be over. Barriers pass clocks between threads, and a wait
// advances the entry of a queue.
//
// Other clusters are known only as wholes, by one time each. That is the grain of the language, in
// which a whole program takes a lock.

#pragma once

#include "runtime/sim/Program.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <memory>

namespace despina::sim {

using Time = uint32_t;

/// The actors that each thread has.
enum class Role : uint8_t {
  Thread,
  Copy,         ///< Its `cp.async` copies.
  FencedThread, ///< The two above, as far as `fence.proxy.async` has shown them to the copy
  FencedCopy,   ///< engine and the tensor cores.
  BulkRead,     ///< Its bulk stores, reading shared memory...
  BulkWrite,    ///< ...and writing global memory.
  Count,
};

/// Numbers the actors of a cluster: a row of 32 for each role and warp, then one actor for each
/// warpgroup's products, then one for the bulk copies that signal each mbarrier.
struct Actors {
  unsigned warps = 0; ///< In the cluster.

  unsigned row(Role role, unsigned warp) const { return (unsigned(role) * warps) + warp; }
  unsigned products(unsigned firstWarp) const {
    return (row(Role::Count, 0) * warpSize) + firstWarp;
  }
  unsigned mbarrier(unsigned index) const { return products(warps) + index; }
};

class Clock {
public:
  Time operator[](unsigned actor) const { return actor < times.size() ? times[actor] : 0; }
  void advance(unsigned actor, Time time);
  void advanceRow(unsigned row, LaneMask lanes, Time time);
  /// The lanes of `row`, among `lanes`, that are known up to `time`.
  LaneMask known(unsigned row, LaneMask lanes, Time time) const {
    LaneMask result = 0;
    for (unsigned lane : Lanes(lanes))
      result |= LaneMask((*this)[(row * warpSize) + lane] >= time) << lane;
    return result;
  }

  /// Learns all that `other` knows.
  void join(const Clock &other);
  /// Keeps only what `other` knows too.
  void meet(const Clock &other);
  bool covers(const Clock &other) const;
  /// What `fence.proxy.async` does with the accesses of other threads.
  void fence(Actors actors);
  void clear() { times.clear(); }

private:
  void cover(size_t actors) {
    if (times.size() < actors)
      times.resize(actors);
  }

  std::vector<Time> times;
};

/// The clocks of a warp's lanes. Lanes that know the same share one, so there are seldom over two.
class LaneClocks {
public:
  void reset();
  const Clock &of(unsigned lane) const {
    const Group *group = groups.begin();
    while (!(group->lanes & laneBit(lane)))
      ++group;
    return group->clock;
  }
  /// Applies `change` to the clocks of `lanes`, and of no other lane.
  void update(LaneMask lanes, llvm::function_ref<void(Clock &)> change);
  /// Gives `lanes` one clock, with all that any of them knows.
  Clock &unite(LaneMask lanes);
  void joinInto(LaneMask lanes, Clock &clock) const;
  /// What all of `lanes` know.
  Clock common(LaneMask lanes) const;

private:
  struct Group {
    LaneMask lanes = allLanes;
    Clock clock;
  };
  llvm::SmallVector<Group, 2> groups = {Group()};
};

/// The commit groups of one thread or warpgroup: the time of each that has not been waited for.
class CommitQueue {
public:
  void commit(Time time) { groups.push_back(time); }
  /// The time up to which all is done once at most `pending` groups are not.
  Time wait(uint64_t pending) {
    if (groups.size() > pending) {
      done = groups[groups.size() - pending - 1];
      groups.erase(groups.begin(), groups.end() - ptrdiff_t(pending));
    }
    return done;
  }
  Time done = 0;

private:
  llvm::SmallVector<Time, 4> groups;
};

/// How far other clusters are known to have come. It is a tree over the digits of their numbers,
/// whose nodes never change and are shared, so that a long chain of programs that each learn all
/// that the last one knew takes time in proportion to its length.
class ClusterClock {
public:
  Time operator[](uint32_t cluster) const;
  void join(const ClusterClock &other) { root = joined(root, other.root); }
  void advance(uint32_t cluster, Time time);

private:
  static constexpr unsigned digitBits = 4, fanOut = 1 << digitBits, topShift = 32 - digitBits;
  struct Node;
  using Tree = std::shared_ptr<const Node>;
  struct Node {
    std::array<Tree, fanOut> children;
    std::array<Time, fanOut> times = {}; ///< In a leaf.
    bool operator==(const Node &) const = default;
  };

  static Tree joined(const Tree &a, const Tree &b);
  static Tree with(const Tree &tree, unsigned shift, uint32_t cluster, Time time);

  Tree root;
};

/// What a releasing write leaves at its address for whoever acquires from it.
struct Release {
  uint32_t cluster = 0;
  Time time = 0;       ///< Zero if its scope does not reach other clusters.
  Clock threads;       ///< For the threads of `cluster`.
  ClusterClock others; ///< For everyone.
  /// Whether `others` holds more than `cluster` knew, because it continues an earlier release.
  bool continues = false;
};

} // namespace despina::sim
