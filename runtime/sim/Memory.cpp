#include "runtime/sim/Memory.h"

#include "runtime/sim/Messages.h"
#include "runtime/sim/NonFinite.h"
#include "runtime/sim/Unwritten.h"

#include "llvm/Support/FormatVariadic.h"

#include <cstring>

namespace despina::sim {

using llvm::formatv;

static std::string describePlace(const Place &place, uint64_t address) {
  switch (place.space) {
  case Space::Global:
    return describeElement(*place.region, address);
  case Space::Shared:
    return formatv("byte {0} of shared memory", int64_t(address - sharedBase));
  case Space::Local:
    return formatv("byte {0} of local memory", int64_t(address));
  case Space::Param:
    return formatv("byte {0} of the parameters", int64_t(address));
  default:
    return formatv("byte {0} of the module's variables", int64_t(address));
  }
}

MemoryRequest::MemoryRequest(Warp &warp, Space space, AccessKind kind, Role role)
    : warp(warp), grid(warp.grid), space(space),
      counters(grid.counts.empty() ? nullptr : &grid.counts[warp.current]) {
  accessor.actors = grid.actors;
  accessor.others = &warp.cluster.others;
  Access &access = accessor.access;
  access.cluster = warp.cluster.id;
  access.time = warp.cluster.now;
  access.instruction = warp.current;
  access.kind = kind;
  access.row = grid.actors.row(role, warp.clusterIndex);
  access.warp = warp.clusterIndex;
}

MemoryRequest::~MemoryRequest() {
  if (!globalAccesses.empty())
    countGlobalRequest(globalAccesses, *counters);
  if (!sharedAccesses.empty())
    countSharedRequest(sharedAccesses, *counters);
}

void MemoryRequest::actAs(unsigned other) {
  actor = other;
  accessor.access.row = other / warpSize;
}

//===-- Bounds and alignment ------------------------------------------------------------------===//

bool MemoryRequest::mayTouch(const Region &region) const {
  if (anchor)
    return region.holds(*anchor, 1);
  const Origins &origins = warp.info().origins;
  return !origins.isKnown() || (unsigned(region.argument) < Origins::maxArguments &&
                                (origins.arguments >> region.argument & 1));
}

/// The nearest of the arrays that the access may touch. Where it may touch any, only an address
/// that just misses one says which was meant.
const Region *MemoryRequest::regionMeant(uint64_t address) const {
  constexpr uint64_t justMisses = 4096;
  const Region *nearest = nullptr;
  uint64_t least = anchor || warp.info().origins.isKnown() ? ~uint64_t(0) : justMisses;
  for (const Region &region : grid.regions) {
    uint64_t distance =
        address < region.begin ? region.begin - address : address - std::min(address, region.end);
    if (mayTouch(region) && distance < least) {
      nearest = &region;
      least = distance;
    }
  }
  return nearest;
}

Place MemoryRequest::locateGlobal(unsigned lane, uint64_t address, uint64_t bytes) {
  if (!lastRegion || !lastRegion->holds(address, bytes)) {
    auto found = llvm::find_if(grid.regions, [&](const Region &region) {
      return region.holds(address, bytes) && mayTouch(region);
    });
    if (found == grid.regions.end()) {
      reportOutOfBounds(warp, lane, accessor.access.kind, address, bytes, regionMeant(address));
      return {};
    }
    lastRegion = &*found;
  }

  return {reinterpret_cast<uint8_t *>(address), Space::Global, address, nullptr, lastRegion};
}

Place MemoryRequest::locateIn(llvm::MutableArrayRef<uint8_t> memory, Space where, unsigned lane,
                              uint64_t address, uint64_t bytes) {
  uint64_t begin = where == Space::Shared ? sharedBase : 0;
  Place place{nullptr, where, address};
  if (address >= begin && address < memory.size() && bytes <= memory.size() - address)
    place.data = &memory[address];
  else
    warp.fault(KernelFault::Kind::OutOfBounds, lane,
               formatv("out-of-bounds {0} of {1} bytes at {2}, which has {3}",
                       isWrite(accessor.access.kind) ? "write" : "read", bytes,
                       describePlace(place, address), memory.size() - begin));
  return place;
}

Place MemoryRequest::locateShared(unsigned lane, uint64_t address, uint64_t bytes) {
  Block *block = &warp.block;
  address = uint32_t(address);
  if (uint64_t rank = (address >> sharedRankShift) - 1; rank < warp.cluster.blocks.size()) {
    block = &warp.cluster.blocks[rank];
    address %= 1U << sharedRankShift;
    if (block->liveWarps == 0) {
      warp.fault(KernelFault::Kind::Race, lane,
                 formatv("race: this uses the shared memory of block {0} of the cluster, which has "
                         "exited",
                         rank));
      return {};
    }
  }
  Place place = locateIn(block->shared, Space::Shared, lane, address, bytes);
  place.block = block;
  return place;
}

Place MemoryRequest::locate(unsigned lane, uint64_t address, uint64_t bytes, unsigned alignment) {
  Space where = space;
  if (space == Space::Generic || (space == Space::Global && spaceOf(address) == Space::Module)) {
    where = spaceOf(address);
    address -= windowOf(where);
  }
  Place place;
  if (where == Space::Global)
    place = locateGlobal(lane, address, bytes);
  else if (where == Space::Shared)
    place = locateShared(lane, address, bytes);
  else if (where == Space::Local)
    place =
        locateIn({warp.localMemory(lane), grid.program.localBytes}, where, lane, address, bytes);
  else
    place = locateIn(where == Space::Param ? grid.parameters : grid.moduleData, where, lane,
                     address, bytes);
  if (place && (address & (alignment - 1))) {
    warp.fault(KernelFault::Kind::Misaligned, lane,
               formatv("misaligned {0} of {1}: its address must be a multiple of {2} bytes, and "
                       "is {3} past one",
                       isWrite(accessor.access.kind) ? "write" : "read",
                       describePlace(place, place.address), alignment, address % alignment));
    return {};
  }
  return place;
}

/// Another array that the pointer may lead to, or one that was registered, may own the gap.
bool MemoryRequest::checkGaps(unsigned lane, const Place &place, uint64_t bytes) {
  auto findGap = [&](const Region &region) -> std::optional<uint64_t> {
    uint64_t offset = place.address - region.begin;
    return region.view ? region.view->findGap(offset, offset + bytes) : std::nullopt;
  };
  std::optional<uint64_t> gap = findGap(*place.region);
  if (!gap || llvm::any_of(grid.regions, [&](const Region &region) {
        return (region.argument < 0 || mayTouch(region)) && region.holds(place.address, bytes) &&
               !findGap(region);
      }))
    return true;
  warp.fault(KernelFault::Kind::OutOfBounds, lane,
             "out-of-bounds write of " +
                 describeElement(*place.region, place.region->begin + *gap) +
                 ", which is in a gap of that strided view",
             "use the view's strides, or make it contiguous; if the gap is meant to be written, "
             "register the whole array with `despina.simulation`");
  return false;
}

//===-- Races and counts ----------------------------------------------------------------------===//

bool MemoryRequest::checkRace(unsigned lane, const Place &place, uint64_t bytes,
                              const void *value) {
  Access &access = accessor.access;
  access.lanes = laneBit(actor ? *actor % warpSize : lane);
  accessor.self = sharedClock ? 0 : laneBit(lane);
  accessor.clock = sharedClock ? sharedClock : &warp.clocks.of(lane);

  bool isShared = place.space == Space::Shared;
  uint64_t blockBase = isShared ? uint64_t(place.block->rank) << sharedRankShift : 0;
  if (isShared && (place.block != &warp.block || (accessor.asyncProxy && value))) {
    place.block->visited.advanceRow(access.row, access.lanes, access.time);
    place.block->lastVisit = warp.current;
  }
  // A buffer that is refilled too early is a fault even if the data happens to be the same.
  if (isShared && accessor.asyncProxy)
    value = nullptr;
  Shadow &shadow = isShared ? warp.cluster.shadow : grid.shadow;
  std::optional<Conflict> conflict = shadow.record(blockBase + place.address, bytes, accessor,
                                                   place.data, static_cast<const uint8_t *>(value));
  if (conflict)
    reportRace(warp, lane, accessor, *conflict,
               describePlace(place, conflict->address - blockBase));
  return !conflict;
}

bool MemoryRequest::touch(unsigned lane, const Place &place, uint64_t bytes, const void *value) {
  bool isGlobal = place.space == Space::Global;
  if (!isGlobal && place.space != Space::Shared)
    return true;
  if (isGlobal && place.region->view && isWrite(accessor.access.kind) &&
      !checkGaps(lane, place, bytes))
    return false;
  if (isGlobal && grid.unwritten && !value)
    grid.unwritten->noteLoad(warp, lane, place, bytes);
  if (isGlobal && grid.tracer && !value)
    grid.tracer->noteLoad(warp, place, bytes);
  if (counters) {
    if (isGlobal) {
      bool stores = isWrite(accessor.access.kind);
      (stores ? counters->globalStoreBytes : counters->globalLoadBytes) += bytes;
      place.region->traffic[stores] += bytes;
    }
    if (!accessor.asyncProxy)
      (isGlobal ? globalAccesses : sharedAccesses)
          .push_back({place.address, unsigned(bytes), lane});
  }
  if (!grid.checksRaces || (isGlobal && !place.region->mayChange && !isWrite(accessor.access.kind)))
    return true;
  return checkRace(lane, place, bytes, value);
}

bool MemoryRequest::touchAs(AccessKind kind, unsigned lane, const Place &place, uint64_t bytes) {
  accessor.access.kind = kind;
  return touch(lane, place, bytes);
}

void MemoryRequest::store(unsigned lane, const Place &place, uint64_t bytes, const void *value) {
  if ((place.space == Space::Global || place.space == Space::Module) &&
      std::memcmp(place.data, value, bytes) != 0)
    ++grid.memoryVersion;
  std::memmove(place.data, value, bytes);
  if (grid.tracer && place.space == Space::Global)
    grid.tracer->checkStore(warp, lane, place, bytes);
}

bool MemoryRequest::read(unsigned lane, uint64_t address, uint64_t bytes, unsigned alignment,
                         void *value) {
  Place place = locate(lane, address, bytes, alignment);
  if (!place || !touch(lane, place, bytes))
    return false;
  std::memcpy(value, place.data, bytes);
  return true;
}

bool MemoryRequest::write(unsigned lane, uint64_t address, uint64_t bytes, unsigned alignment,
                          const void *value) {
  Place place = locate(lane, address, bytes, alignment);
  if (!place || !touch(lane, place, bytes, value))
    return false;
  store(lane, place, bytes, value);
  return true;
}

} // namespace despina::sim
