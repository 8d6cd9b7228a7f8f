#include "passes/Invariance.h"

#include "ir/Dialect.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina::tile;

bool despina::canRunAnywhere(Operation *op) {
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op)) {
    APInt divisor;
    return matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) && divisor.isStrictlyPositive();
  }
  if (isa<ReduceOp, ScanOp>(op)) {
    Block &combiner = op->getRegion(0).front();
    auto isAtHand = [&](Value value) {
      return value.getParentBlock() == &combiner ||
             (matchPattern(value, m_Constant()) &&
              isa<func::FuncOp>(value.getDefiningOp()->getParentOp()));
    };
    return llvm::all_of(combiner, [&](Operation &inner) {
      return (isa<YieldOp>(inner) || canRunAnywhere(&inner)) &&
             llvm::all_of(inner.getOperands(), isAtHand);
    });
  }
  return !isa<GatherOp>(op) && !op->getNumRegions() && !op->hasTrait<OpTrait::IsTerminator>() &&
         isPure(op);
}

static bool moveOut(LoopLikeOpInterface loop, Value value, unsigned depth) {
  if (loop.isDefinedOutsideOfLoop(value))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0 || !despina::canRunAnywhere(op) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value operand) { return moveOut(loop, operand, depth - 1); }))
    return false;
  loop.moveOutOfLoop(op);
  return true;
}

bool despina::moveOutOf(LoopLikeOpInterface loop, Value value) { return moveOut(loop, value, 64); }
