#include "passes/Passes.h"

#include "passes/Pipeline.h"

namespace despina {

// On tiles without layouts.
#define GEN_PASS_DEF_SIMPLIFY
#define GEN_PASS_DEF_ADVANCEPOINTERS
#define GEN_PASS_DEF_CONTRACT
#define GEN_PASS_DEF_RELAXATOMICS
#define GEN_PASS_DEF_PREDICATELOADS
#define GEN_PASS_DEF_HOIST
#define GEN_PASS_DEF_SCALEMAXIMA
#define GEN_PASS_DEF_ANALYZEACCESSES
#define GEN_PASS_DEF_WIDENOFFSETS
#define GEN_PASS_DEF_FLATTENGRID
#define GEN_PASS_DEF_STAGEROWS
#define GEN_PASS_DEF_UNROLL
#define GEN_PASS_DEF_BOUNDDIVISIONS
#define GEN_PASS_DEF_DIVIDEBYINVARIANTS
#define GEN_PASS_DEF_TILELARGE
#define GEN_PASS_DEF_ADDWARPS
#define GEN_PASS_DEF_SHRINKLOADS
#define GEN_PASS_DEF_STREAMLASTREADS

// Dots, pipelines and layouts.
#define GEN_PASS_DEF_SPLITDOTS
#define GEN_PASS_DEF_CHOOSELAYOUTS
#define GEN_PASS_DEF_COPYENGINE
#define GEN_PASS_DEF_PERSIST
#define GEN_PASS_DEF_SPECIALIZEWARPS
#define GEN_PASS_DEF_OVERLAPDOTS
#define GEN_PASS_DEF_TAKETURNS
#define GEN_PASS_DEF_DEADCODE

// On tiles with layouts.
#define GEN_PASS_DEF_PACKPROGRAMS
#define GEN_PASS_DEF_MERGEREDUCTIONS
#define GEN_PASS_DEF_PREFETCH
#define GEN_PASS_DEF_FUSE
#define GEN_PASS_DEF_SHARERECIPROCALS
#define GEN_PASS_DEF_SHAREREGISTERS
#define GEN_PASS_DEF_REPORT
#define GEN_PASS_DEF_FIT
#define GEN_PASS_DEF_SKIPMASKS
#define GEN_PASS_DEF_AWAITFIRST
#define GEN_PASS_DEF_FUSEEXPONENTS

// Shared memory.
#define GEN_PASS_DEF_PIPELINELOADS
#define GEN_PASS_DEF_OVERLAPFETCHES
#define GEN_PASS_DEF_ALLOCATESHARED
#define GEN_PASS_DEF_PLACEBARRIERS
#define GEN_PASS_DEF_PLACEFENCES

#include "passes/Passes.h.inc"

/// Makes the pass that Passes.td calls NAME run the function runNAME.
#define DESPINA_PASS(NAME)                                                                         \
  mlir::LogicalResult run##NAME(mlir::ModuleOp module);                                            \
  namespace {                                                                                      \
  struct NAME : impl::NAME##Base<NAME> {                                                           \
    void runOnOperation() override {                                                               \
      if (mlir::failed(run##NAME(getOperation())))                                                 \
        signalPassFailure();                                                                       \
    }                                                                                              \
  };                                                                                               \
  }

namespace {
struct Fit : impl::FitBase<Fit> {
  void runOnOperation() override {
    auto run = [&](mlir::OpPassManager &passes) { return runPipeline(passes, getOperation()); };
    if (mlir::failed(runFit(getOperation(), run)))
      signalPassFailure();
  }
};
} // namespace

// On tiles without layouts.
DESPINA_PASS(Simplify)
DESPINA_PASS(AdvancePointers)
DESPINA_PASS(Contract)
DESPINA_PASS(RelaxAtomics)
DESPINA_PASS(PredicateLoads)
DESPINA_PASS(Hoist)
DESPINA_PASS(ScaleMaxima)
DESPINA_PASS(AnalyzeAccesses)
DESPINA_PASS(WidenOffsets)
DESPINA_PASS(FlattenGrid)
DESPINA_PASS(StageRows)
DESPINA_PASS(Unroll)
DESPINA_PASS(BoundDivisions)
DESPINA_PASS(DivideByInvariants)
DESPINA_PASS(TileLarge)
DESPINA_PASS(AddWarps)
DESPINA_PASS(ShrinkLoads)
DESPINA_PASS(StreamLastReads)

// Dots, pipelines and layouts.
DESPINA_PASS(SplitDots)
DESPINA_PASS(ChooseLayouts)
DESPINA_PASS(CopyEngine)
DESPINA_PASS(Persist)
DESPINA_PASS(SpecializeWarps)
DESPINA_PASS(OverlapDots)
DESPINA_PASS(TakeTurns)
DESPINA_PASS(DeadCode)

// On tiles with layouts.
DESPINA_PASS(PackPrograms)
DESPINA_PASS(MergeReductions)
DESPINA_PASS(Prefetch)
DESPINA_PASS(Fuse)
DESPINA_PASS(ShareReciprocals)
DESPINA_PASS(ShareRegisters)
DESPINA_PASS(Report)
DESPINA_PASS(SkipMasks)
DESPINA_PASS(AwaitFirst)
DESPINA_PASS(FuseExponents)

// Shared memory.
DESPINA_PASS(PipelineLoads)
DESPINA_PASS(OverlapFetches)
DESPINA_PASS(AllocateShared)
DESPINA_PASS(PlaceBarriers)
DESPINA_PASS(PlaceFences)

} // namespace despina
