#include "graph/passes/Passes.h"

#include "graph/Compile.h"
#include "graph/ir/Form.h"

namespace despina::graph {

#define GEN_PASS_DECL
#include "graph/Passes.h.inc"

#define GEN_PASS_DEF_GRAPHSIMPLIFY
#define GEN_PASS_DEF_GRAPHONLINE
#define GEN_PASS_DEF_GRAPHSPLITREDUCTIONS
#define GEN_PASS_DEF_GRAPHREFINE
#define GEN_PASS_DEF_GRAPHOFFERCOPIES
#define GEN_PASS_DEF_GRAPHPARTITION
#define GEN_PASS_DEF_GRAPHCHOOSEORDERS
#include "graph/Passes.h.inc"

/// Makes the pass that Passes.td calls NAME run FUNCTION.
#define DESPINA_PASS(NAME, FUNCTION)                                                               \
  namespace {                                                                                      \
  struct NAME : impl::NAME##Base<NAME> {                                                           \
    void runOnOperation() override {                                                               \
      IndexPool pool(symbolsOf(getOperation()));                                                   \
      FUNCTION(getOperation());                                                                    \
    }                                                                                              \
  };                                                                                               \
  }

DESPINA_PASS(GraphSimplify, simplify)
DESPINA_PASS(GraphOnline, makeOnline)
DESPINA_PASS(GraphSplitReductions, splitReductions)
DESPINA_PASS(GraphRefine, refine)
DESPINA_PASS(GraphOfferCopies, offerCopies)
DESPINA_PASS(GraphPartition, [&](mlir::ModuleOp module) {
  if (failed(partition(module)))
    signalPassFailure();
})
DESPINA_PASS(GraphChooseOrders, chooseOrders)

#define GEN_PASS_REGISTRATION
#include "graph/Passes.h.inc"

void registerPasses() { registerGraphPasses(); }

void buildPipeline(mlir::PassManager &passes) {
  passes.addPass(createGraphSimplify());
  passes.addPass(createGraphOnline());
  passes.addPass(createGraphSplitReductions());
  passes.addPass(createGraphSimplify());
  passes.addPass(createGraphRefine());
  passes.addPass(createGraphSimplify());
  passes.addPass(createGraphOfferCopies());
  passes.addPass(createGraphPartition());
  passes.addPass(createGraphChooseOrders());
}

} // namespace despina::graph
