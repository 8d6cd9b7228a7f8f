// Two warpgroups that take turns at the tensor cores, so that one's products run while the other
// does its elementwise work. Each waits at a named barrier of its own, at which the other arrives.

#pragma once

#include "analysis/shared/SharedUses.h"
#include "codegen/Emitter.h"

namespace despina {

/// Barrier 0 is the block's and barrier 1 the consumers'.
inline llvm::Value *turnBarrier(Emitter &e, bool ofOtherGroup) {
  llvm::Value *group = e.CreateLShr(e.uniformWarpId(), 2);
  return e.CreateXor(group, 2 + ofOtherGroup);
}

inline void awaitTurn(Emitter &e) { e.ptxIf(nullptr, "bar.sync $0, 256;", turnBarrier(e, false)); }

inline void passTurn(Emitter &e) { e.ptxIf(nullptr, "bar.arrive $0, 256;", turnBarrier(e, true)); }

inline void grantFirstTurn(Emitter &e) {
  e.emitIf(e.CreateICmpUGE(e.uniformWarpId(), e.getInt32(4)), [&] { passTurn(e); });
}

} // namespace despina
