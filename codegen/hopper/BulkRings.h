// Rings that the copy engine fills.
//
// Each slot has two mbarriers. `full` completes when its producers have announced their bytes
// and all have landed. `empty` completes when every consuming warp of the cluster has arrived,
// since one block's multicast writes into the other's slot too.

#pragma once

#include "codegen/Emitter.h"

namespace despina {

/// Emits such a ring, or its `acquire`, `commit`, `await` or `release`.
void emitBulkRingStep(Emitter &emitter, mlir::Operation *op);

/// The barrier that copies into the acquired slot report to.
llvm::Value *fullBarrierToFill(Emitter &emitter, mlir::Value ring);

/// Makes the producer wait until no consumer will touch this block's barriers again.
void drainRing(Emitter &emitter, mlir::Value ring);

/// True in one lane of the warp. Under it, ptxas keeps values in the uniform registers that the
/// instructions on barriers and tensor maps need; under any other test it loops over the lanes.
llvm::Value *electOne(Emitter &emitter);

/// The producer that an op is in.
mlir::Region &producerOf(mlir::Operation *op);

/// For a part of a producer's work that a single thread does.
void asOneThread(Emitter &e, mlir::Region &producer, llvm::function_ref<void()> emit);

} // namespace despina
