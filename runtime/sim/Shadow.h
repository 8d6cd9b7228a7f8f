// Finds races. For each piece of memory it keeps the last write and the accesses since, and tests
// each new access against them: two accesses race if one writes, they are not both atomic, and
// neither is known to be over when the other starts (see Clock.h). The verdict does not depend on
// the order in which the simulator happened to run the threads.

#pragma once

#include "runtime/sim/Clock.h"

#include "llvm/ADT/DenseMap.h"

namespace despina::sim {

enum class AccessKind : uint8_t { Read, Write, AtomicRead, AtomicWrite };

constexpr bool isWrite(AccessKind kind) {
  return kind == AccessKind::Write || kind == AccessKind::AtomicWrite;
}
constexpr bool isAtomic(AccessKind kind) { return kind >= AccessKind::AtomicRead; }

/// Accesses of one kind at one time, by some of the actors of one row.
struct Access {
  uint32_t cluster = 0;
  Time time = 0;
  LaneMask lanes = 0;
  uint32_t instruction : 28 = 0;
  AccessKind kind : 2 = AccessKind::Read;
  bool blockScoped : 1 = false; ///< Atomic only for the threads of its own block.
  uint16_t row = 0;
  uint16_t warp = 0; ///< The one in the cluster that executed the instruction.
};

/// A new access, and what its maker knows.
struct Accessor {
  Access access;
  Actors actors;
  const Clock *clock = nullptr;
  const ClusterClock *others = nullptr;
  LaneMask self = 0;       ///< The lane that executes it, whose own past is always over.
  bool asyncProxy = false; ///< Made by the copy engine or the tensor cores.
  bool readOnly = false;   ///< Made through a cache that no write of this launch need reach.
};

struct Conflict {
  Access earlier;
  uint64_t address = 0;
  /// It is known to be over, and yet may not be seen: it lacks a proxy fence, or is behind a cache.
  bool isOver = false;
};

class Shadow {
public:
  /// Shared memory starts afresh with each cluster, so what others left in its shadow is stale.
  explicit Shadow(bool isShared) : isShared(isShared) {}

  /// Records an access, unless it races. A write passes the bytes that it replaces and its own,
  /// because two writes of the same value do not race.
  std::optional<Conflict> record(uint64_t address, uint64_t bytes, const Accessor &accessor,
                                 const uint8_t *before = nullptr, const uint8_t *after = nullptr);

private:
  using Cell = llvm::SmallVector<Access, 1>;
  /// A page's cells are as large as its accesses have allowed so far.
  struct Page {
    unsigned cellShift = 0;
    std::vector<Cell> cells;
  };
  static constexpr unsigned pageShift = 9;
  static constexpr unsigned largestCellShift = 4;

  Page &pageAt(uint64_t address, unsigned cellShift);

  bool isShared;
  llvm::DenseMap<uint64_t, Page> pages;
  uint64_t lastNumber = 0;
  Page *lastPage = nullptr;
};

} // namespace despina::sim
