// Every access of a kernel to memory goes through here, to be checked for bounds, alignment and
// races, and to be counted.

#pragma once

#include "runtime/sim/Counters.h"
#include "runtime/sim/Grid.h"

namespace despina::sim {

/// Where an address leads.
struct Place {
  uint8_t *data = nullptr; ///< Null after a fault.
  Space space = Space::Global;
  uint64_t address = 0;           ///< In that space; for shared memory, in `block`.
  Block *block = nullptr;         ///< For shared memory.
  const Region *region = nullptr; ///< For global memory.

  explicit operator bool() const { return data != nullptr; }
};

/// The accesses of one kind that one instruction of one warp makes. Whatever returns false or no
/// place has ended the launch with a fault.
class MemoryRequest {
public:
  /// Each access is by the `role` of the lane that makes it.
  MemoryRequest(Warp &warp, Space space, AccessKind kind, Role role = Role::Thread);
  MemoryRequest(const MemoryRequest &) = delete;
  MemoryRequest &operator=(const MemoryRequest &) = delete;
  ~MemoryRequest();

  /// The accesses are made by the copy engine or the tensor cores.
  void useAsyncProxy() { accessor.asyncProxy = true; }
  void useReadOnlyCache() { accessor.readOnly = true; }
  /// They belong to an actor that is not a lane's own.
  void actAs(unsigned other);
  /// They are made for several lanes at once, which all know `clock`.
  void useClock(const Clock &clock) { sharedClock = &clock; }
  /// Global accesses must stay in the array that `address` is in.
  void stayNear(uint64_t address) { anchor = address; }
  void limitScopeToBlock() { accessor.access.blockScoped = true; }
  void leaveUncounted() { counters = nullptr; }

  Place locate(unsigned lane, uint64_t address, uint64_t bytes, unsigned alignment);
  /// Checks for a race, and counts. A write passes the bytes that it is about to store.
  bool touch(unsigned lane, const Place &place, uint64_t bytes, const void *value = nullptr);
  bool touchAs(AccessKind kind, unsigned lane, const Place &place, uint64_t bytes);

  /// All of the above, and the copy.
  bool read(unsigned lane, uint64_t address, uint64_t bytes, unsigned alignment, void *value);
  bool write(unsigned lane, uint64_t address, uint64_t bytes, unsigned alignment,
             const void *value);
  /// Only the copy.
  void store(unsigned lane, const Place &place, uint64_t bytes, const void *value);

private:
  Place locateGlobal(unsigned lane, uint64_t address, uint64_t bytes);
  Place locateShared(unsigned lane, uint64_t address, uint64_t bytes);
  Place locateIn(llvm::MutableArrayRef<uint8_t> memory, Space where, unsigned lane,
                 uint64_t address, uint64_t bytes);
  bool mayTouch(const Region &region) const;
  const Region *regionMeant(uint64_t address) const;
  bool checkGaps(unsigned lane, const Place &place, uint64_t bytes);
  bool checkRace(unsigned lane, const Place &place, uint64_t bytes, const void *value);

  Warp &warp;
  Grid &grid;
  Space space;
  Accessor accessor;
  std::optional<unsigned> actor;
  const Clock *sharedClock = nullptr;
  std::optional<uint64_t> anchor;
  const Region *lastRegion = nullptr;
  LineCounters *counters;
  llvm::SmallVector<LaneAccess, 0> globalAccesses, sharedAccesses;
};

} // namespace despina::sim
