// An atomic that releases must first wait for the program's writes to reach L2, which stalls its
// warp for a microsecond or more. If nothing needs its result, a spare warp can do the waiting.

#pragma once

#include "analysis/Aliasing.h"

namespace despina {

struct PostedAtomic {
  /// All of a kernel's atomics, which keep their order by going through one warp, or none.
  static std::vector<PostedAtomic> allOf(mlir::func::FuncOp kernel, Aliasing &aliasing);

  tile::BufferType buffer() const;
  /// Sends its value through a ring of such buffers, and lays it out for one warp.
  void apply(mlir::Value mailbox);

  tile::AtomicOp atomic;
  unsigned ring = 0; ///< Its number among the kernel's.
};

} // namespace despina
