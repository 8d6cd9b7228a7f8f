#include "passes/Pipeline.h"

#include "passes/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace despina;

ArrayRef<StringLiteral> despina::optionalPasses() {
  static constexpr StringLiteral kNames[] = {
      "add-warps",
      "advance-pointers",
      "bound-divisions",
      "bulk-stores",
      "choose-warps",
      "copy-engine",
      "deepen-pipelines",
      "divide-by-invariants",
      "feed-programs",
      "feed-tiles",
      "fuse",
      "fuse-exponents",
      "hoist",
      "keep-rows",
      "merge-reductions",
      "multicast",
      "overlap-dots",
      "overlap-fetches",
      "pack-programs",
      "park-operands",
      "persist",
      "pipeline-loads",
      "post-atomics",
      "predicate-loads",
      "prefetch",
      "relax-atomics",
      "rotate-dots",
      "scale-maxima",
      "share-multiprocessors",
      "shift-views",
      "shrink-loads",
      "skip-masks",
      "stage-rows",
      "stream-last-reads",
      "take-turns",
      "tile-large",
      "unroll",
      "warpgroups",
  };
  return kNames;
}

namespace {

struct Stage {
  void always(std::unique_ptr<Pass> pass) const { passes.addPass(std::move(pass)); }
  void optional(std::unique_ptr<Pass> pass) const {
    if (options.isEnabled(pass->getArgument()))
      always(std::move(pass));
  }
  void addMeaning() const;
  void addPlan() const;

  OpPassManager &passes;
  const KernelOptions &options;
};

} // namespace

void despina::buildPipeline(OpPassManager &passes, const KernelOptions &options) {
  Stage{passes, options}.addMeaning();
  passes.addPass(createFit());
}

void despina::buildPlan(OpPassManager &passes, const KernelOptions &options) {
  Stage{passes, options}.addPlan();
}

void Stage::addMeaning() const {
  always(createAwaitFirst());
  if (options.wideOffsets) {
    always(createCSEPass());
    always(createWidenOffsets());
  }
  always(createSimplify());
  optional(createAdvancePointers());
  optional(createPredicateLoads());
  optional(createStageRows());
  optional(createUnroll());
  optional(createBoundDivisions());
  if (options.flatGrid)
    always(createFlattenGrid());
  always(createSimplify());
  always(createContract());
  optional(createRelaxAtomics());
}

void Stage::addPlan() const {
  // In which pieces it is computed.
  optional(createAddWarps());
  optional(createTileLarge());
  optional(createShrinkLoads());
  always(createSimplify());
  optional(createScaleMaxima());
  always(createSplitDots());
  optional(createHoist());
  always(createCSEPass());
  always(createAnalyzeAccesses());
  optional(createStreamLastReads());

  // Which units compute it, and where its tiles live.
  always(createChooseLayouts());
  always(createDeadCode());
  always(createCSEPass());
  always(createShareReciprocals());
  optional(createFuseExponents());
  optional(createSkipMasks());
  optional(createCopyEngine());
  optional(createPersist());
  optional(createPackPrograms());
  optional(createDivideByInvariants());
  always(createSpecializeWarps());
  always(createDeadCode());
  always(createCSEPass());

  // When each piece is computed.
  optional(createMergeReductions());
  optional(createPipelineLoads());
  always(createCSEPass());
  optional(createOverlapFetches());
  optional(createOverlapDots());
  optional(createPrefetch());
  optional(createFuse());

  // Shared memory.
  always(createAllocateShared());
  always(createPlaceBarriers());
  optional(createTakeTurns());
  always(createPlaceFences());
  always(createShareRegisters());
}
