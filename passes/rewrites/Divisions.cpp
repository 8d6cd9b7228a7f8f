// The two passes on integer division: bound-divisions and divide-by-invariants.

#include "analysis/HostExprs.h"
#include "analysis/LaunchBounds.h"
#include "ir/Dialect.h"
#include "ir/Options.h"
#include "ir/Remarks.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina::tile;

namespace despina {

/// Whether neither operand is negative, in every launch or in those that the kernel will accept.
static bool hasNoSigns(Operation *op, Ranges &ranges, LaunchBounds &launch) {
  Value dividend = op->getOperand(0), divisor = op->getOperand(1);
  llvm::SmallSetVector<Value, 8> conditions;
  for (Value operand : {dividend, divisor}) {
    if (ranges.isNonNegative(operand))
      continue;
    // A scalar's sign costs a few instructions, which is not worth a check at every launch.
    std::optional<LaunchBounds::Bounds> bounds =
        isTile(operand) ? launch.of(operand) : std::nullopt;
    if (!bounds)
      return false;
    conditions.insert_range(bounds->conditions);
  }
  return launch.require(conditions.getArrayRef());
}

LogicalResult runBoundDivisions(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  SmallVector<Operation *> divisions;
  kernel.walk([&](Operation *op) {
    if (isa<arith::DivSIOp, arith::RemSIOp>(op))
      divisions.push_back(op);
  });
  Ranges ranges;
  LaunchBounds launch(kernel);
  IRRewriter rewriter(module.getContext());
  for (Operation *op : llvm::filter_to_vector(
           divisions, [&](Operation *op) { return hasNoSigns(op, ranges, launch); })) {
    rewriter.setInsertionPoint(op);
    Value lhs = op->getOperand(0), rhs = op->getOperand(1);
    Operation *replacement =
        isa<arith::DivSIOp>(op)
            ? rewriter.replaceOpWithNewOp<arith::DivUIOp>(op, lhs, rhs).getOperation()
            : rewriter.replaceOpWithNewOp<arith::RemUIOp>(op, lhs, rhs);
    attr::kNonNegative.set(replacement);
  }
  return success();
}

LogicalResult runDivideByInvariants(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](Operation *op) {
    bool isNonNegative = attr::kNonNegative.isOn(op);
    if (!isNonNegative && !isa<arith::DivSIOp, arith::RemSIOp>(op))
      return;
    Value dividend = op->getOperand(0), divisor = op->getOperand(1);
    if (auto splat = divisor.getDefiningOp<SplatOp>())
      divisor = splat.getSource();
    // LLVM has its own sequences for constants.
    if (!divisor.getType().isInteger(32) || matchPattern(divisor, m_Constant()) ||
        !isLaunchInvariant(divisor))
      return;
    // What the host computes stays in a form that it can follow cheaply.
    if (isLaunchInvariant(op->getResult(0)))
      return;
    rewriter.setInsertionPoint(op);
    Location loc = op->getLoc();
    Value result = InvariantDivOp::create(rewriter, loc, dividend, divisor, isNonNegative);
    if (isa<arith::RemSIOp, arith::RemUIOp>(op))
      result = arith::SubIOp::create(
          rewriter, loc, dividend, arith::MulIOp::create(rewriter, loc, result, op->getOperand(1)));
    remark(op) << "divides by a reciprocal from the host";
    rewriter.replaceOp(op, result);
  });
  return success();
}

} // namespace despina
