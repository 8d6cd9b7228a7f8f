// Cache operators, eviction priorities and policies. The simulator has no caches, so they are
// accepted and change nothing.

#pragma once

#include "runtime/sim/ptx/Decoder.h"

namespace despina::sim {

/// Call it after the other operands: a policy is the last.
inline void takeCacheHints(Decoder &d) {
  if (d.take("L2::cache_hint") && d.peek())
    d.source(Type::ofBits(64));
  while (d.takeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1::no_allocate", "L2::64B",
                      "L2::128B", "L2::256B"}) ||
         d.takePrefixed("L1::evict_") || d.takePrefixed("L2::evict_")) {
  }
}

} // namespace despina::sim
