// A row that is read several times should stay in the cache until its last pass, and no longer.
// That pass's accesses are evicted first, which makes room for the rows of other programs.

#pragma once

#include "ir/Dialect.h"

namespace despina {

/// For a load or a store. Returns false, and does nothing, if the user has given a hint.
template <typename Op>
bool evictFirst(Op access) {
  if (access.getCache() != tile::Cache::Default || access.getEviction() != tile::Eviction::Normal)
    return false;
  access.setCache(tile::Cache::CS);
  return true;
}

} // namespace despina
