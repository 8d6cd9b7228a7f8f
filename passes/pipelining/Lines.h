// A load as lines of the cache, which is how a prefetch asks for it.

#pragma once

#include "analysis/Recompute.h"

namespace despina {

constexpr unsigned kLineBytes = 128;

/// The elements of a load that one request brings.
inline unsigned lineOf(tile::LoadOp load) {
  return std::min(load.getSpan(), kLineBytes / tile::elementBytes(load.getType()));
}

/// Whether a load takes long runs of memory, at addresses that any thread can work out.
inline bool streams(tile::LoadOp load) {
  return tile::isTile(load) && !load.getIsVolatile() &&
         load.getSpan() * tile::elementBytes(load.getType()) >= kLineBytes / 2 &&
         isRecomputable(load.getPtr()) && isRecomputable(load.getMask());
}

} // namespace despina
