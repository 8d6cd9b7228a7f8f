// The table that says how each op becomes LLVM IR. To add an op, write its rule in the file for
// its topic and register it in that file's `add...Rules`:
//
//     rules.addPerElement<tile::SplatOp>([](Emitter &e, tile::SplatOp op, unsigned) {
//       return e.scalar(op.getSource());
//     });

#pragma once

#include "mlir/IR/Operation.h"
#include "llvm/IR/Value.h"

#include <functional>

namespace despina {

class Emitter;

class Rules {
public:
  /// An op that has both kinds of rule takes `perElement` only when it is marked `tile.fused`.
  struct Entry {
    std::function<void(Emitter &, mlir::Operation *)> whole;
    std::function<llvm::Value *(Emitter &, mlir::Operation *, unsigned)> perElement;
  };

  /// `rule(emitter, op)` emits the op where it stands, and defines its results.
  template <typename Op, typename Rule>
  void add(Rule rule) {
    entries[mlir::TypeID::get<Op>()].whole = [rule](Emitter &e, mlir::Operation *op) {
      rule(e, mlir::cast<Op>(op));
    };
  }

  /// `rule(emitter, op, reg)` returns one register of the op's first result; a scalar is register
  /// 0. It may define other registers and results on the way, and is then not asked for them.
  template <typename Op, typename Rule>
  void addPerElement(Rule rule) {
    entries[mlir::TypeID::get<Op>()].perElement = [rule](Emitter &e, mlir::Operation *op,
                                                         unsigned reg) -> llvm::Value * {
      return rule(e, mlir::cast<Op>(op), reg);
    };
  }

  /// Null if the op has no rule.
  static const Entry *find(mlir::Operation *op);

private:
  llvm::DenseMap<mlir::TypeID, Entry> entries;
};

// One for each file of rules. codegen/Rules.cpp calls them all.
void addArithmeticRules(Rules &rules);
void addAssemblyRules(Rules &rules);
void addAtomicRules(Rules &rules);
void addBufferRules(Rules &rules);
void addCastRules(Rules &rules);
void addCheckRules(Rules &rules);
void addControlFlowRules(Rules &rules);
void addDotRules(Rules &rules);
void addCopyRingRules(Rules &rules);
void addGlobalMemoryRules(Rules &rules);
void addMathRules(Rules &rules);
void addMoveRules(Rules &rules);
void addProgramRules(Rules &rules);
void addReductionRules(Rules &rules);
void addScanRules(Rules &rules);
void addSpecializeRules(Rules &rules);
void addTileRules(Rules &rules);
void addViewRules(Rules &rules);
void addWarpgroupDotRules(Rules &rules);

} // namespace despina
