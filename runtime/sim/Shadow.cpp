#include "runtime/sim/Shadow.h"

#include <cstring>

namespace despina::sim {

using Accesses = llvm::SmallVectorImpl<Access>;

/// How many accesses of other clusters a cell remembers, of each kind. Forgetting the rest can
/// hide a race only from a writer that is ordered after all of these and not after the rest.
static constexpr unsigned rememberedStrangers = 3;

/// The lanes of `earlier` that the accessor knows to be over.
static LaneMask lanesOver(const Access &earlier, const Accessor &now) {
  if (earlier.cluster != now.access.cluster)
    return (*now.others)[earlier.cluster] >= earlier.time ? earlier.lanes : 0;
  LaneMask own = earlier.row == now.access.warp ? earlier.lanes & now.self : 0;
  return own | now.clock->known(earlier.row, earlier.lanes & ~own, earlier.time);
}

/// The same, but a thread's access is over for the asynchronous proxy only after a fence, and its
/// write may never reach the read-only cache.
static LaneMask lanesVisible(const Access &earlier, const Accessor &now) {
  if (now.readOnly)
    return 0;
  unsigned fencedRows = now.actors.row(Role::FencedThread, 0);
  if (now.asyncProxy && earlier.row < fencedRows && earlier.cluster == now.access.cluster)
    return now.clock->known(earlier.row + fencedRows, earlier.lanes, earlier.time);
  return lanesOver(earlier, now);
}

static bool mayRace(const Access &a, const Access &b) {
  if (!isWrite(a.kind) && !isWrite(b.kind))
    return false;
  return !isAtomic(a.kind) || !isAtomic(b.kind) ||
         (a.cluster != b.cluster && (a.blockScoped || b.blockScoped));
}

/// Adds the access, and drops what it makes redundant.
static void remember(Accesses &cell, const Accessor &now) {
  const Access &access = now.access;
  unsigned strangers = 0;
  bool merged = false;
  Access *kept = cell.begin();
  for (Access &earlier : cell) {
    if (earlier.kind == access.kind && earlier.cluster != access.cluster) {
      if (++strangers > rememberedStrangers)
        continue;
    } else if (earlier.kind == access.kind && earlier.row == access.row) {
      if (earlier.time == access.time && earlier.blockScoped == access.blockScoped && !merged) {
        earlier.lanes |= access.lanes;
        merged = true;
      } else if (!(earlier.lanes &= ~(access.lanes | lanesOver(earlier, now)))) {
        continue;
      }
    }
    *kept++ = earlier;
  }
  cell.truncate(kept - cell.begin());
  if (!merged)
    cell.push_back(access);
}

/// Several plain writes in one cell are twins: they wrote the same value, in no order.
static std::optional<Conflict> recordInCell(Accesses &cell, const Accessor &now, bool sameValue) {
  const Access &access = now.access;
  const Access *racingWrite = nullptr, *racingOther = nullptr;
  bool seesWrite = false;
  for (const Access &earlier : cell) {
    if (!mayRace(earlier, access))
      continue;
    LaneMask visible = lanesVisible(earlier, now);
    bool plainWrite = earlier.kind == AccessKind::Write;
    seesWrite |= plainWrite && visible != 0;
    if (visible != earlier.lanes)
      (plainWrite ? racingWrite : racingOther) = &earlier;
  }

  bool isTwin = access.kind == AccessKind::Write && racingWrite && sameValue;
  if (isTwin && racingOther && !isWrite(racingOther->kind))
    racingOther = nullptr;
  // Whichever twin a read sees, it gets the same value.
  if (isTwin || (seesWrite && !isWrite(access.kind)))
    racingWrite = nullptr;
  if (const Access *racing = racingWrite ? racingWrite : racingOther) {
    Conflict conflict{*racing};
    conflict.earlier.lanes &= ~lanesVisible(*racing, now);
    conflict.isOver = lanesOver(conflict.earlier, now) == conflict.earlier.lanes;
    return conflict;
  }

  if (access.kind == AccessKind::Write && !isTwin)
    cell.assign(1, access);
  else
    remember(cell, now);
  return std::nullopt;
}

Shadow::Page &Shadow::pageAt(uint64_t address, unsigned cellShift) {
  if (!lastPage || lastNumber != address >> pageShift) {
    lastNumber = address >> pageShift;
    lastPage = &pages[lastNumber];
  }
  Page &page = *lastPage;
  if (page.cells.empty() || page.cellShift > cellShift) {
    std::vector<Cell> cells(size_t(1) << (pageShift - cellShift));
    if (!page.cells.empty())
      for (auto [i, cell] : llvm::enumerate(cells))
        cell = page.cells[i >> (page.cellShift - cellShift)];
    page = {cellShift, std::move(cells)};
  }
  return page;
}

std::optional<Conflict> Shadow::record(uint64_t address, uint64_t bytes, const Accessor &accessor,
                                       const uint8_t *before, const uint8_t *after) {
  unsigned cellShift = std::countr_zero(address | bytes | (1U << largestCellShift));
  for (uint64_t done = 0; done < bytes;) {
    Page &page = pageAt(address + done, cellShift);
    uint64_t cellBytes = uint64_t(1) << page.cellShift;
    Cell &cell = page.cells[((address + done) % (1U << pageShift)) >> page.cellShift];
    if (isShared && !cell.empty() && cell[0].cluster != accessor.access.cluster)
      cell.clear();
    if (cell.empty()) {
      cell.push_back(accessor.access);
    } else {
      bool sameValue = after && std::memcmp(before + done, after + done, cellBytes) == 0;
      if (std::optional<Conflict> conflict = recordInCell(cell, accessor, sameValue)) {
        conflict->address = address + done;
        return conflict;
      }
    }
    done += cellBytes;
  }
  return std::nullopt;
}

} // namespace despina::sim
