#include "codegen/Rules.h"

using namespace despina;

const Rules::Entry *Rules::find(mlir::Operation *op) {
  static const Rules table = [] {
    Rules rules;
    addArithmeticRules(rules);
    addAssemblyRules(rules);
    addAtomicRules(rules);
    addBufferRules(rules);
    addCastRules(rules);
    addCheckRules(rules);
    addControlFlowRules(rules);
    addCopyRingRules(rules);
    addDotRules(rules);
    addGlobalMemoryRules(rules);
    addMathRules(rules);
    addMoveRules(rules);
    addProgramRules(rules);
    addReductionRules(rules);
    addScanRules(rules);
    addSpecializeRules(rules);
    addTileRules(rules);
    addViewRules(rules);
    addWarpgroupDotRules(rules);
    return rules;
  }();
  auto found = table.entries.find(op->getName().getTypeID());
  return found == table.entries.end() ? nullptr : &found->second;
}
