// Rings that the copy engine fills.
//
// Each slot has two mbarriers. `full` completes when the producer has announced the slot's bytes
// and they have all landed. `empty` completes when every consuming warp of the cluster has arrived,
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

/// For a part of one of the producer's ops that a single thread does.
void asOneProducer(Emitter &e, mlir::Operation *op, llvm::function_ref<void()> emit);

} // namespace despina
