#include "analysis/Junction.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace despina;

std::optional<Junction> Junction::of(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  unsigned index = argument ? argument.getArgNumber() : cast<OpResult>(value).getResultNumber();
  auto yielded = [&](Block *block) { return &block->getTerminator()->getOpOperand(index); };

  if (auto loop = dyn_cast<scf::ForOp>(op); loop && value != loop.getInductionVar()) {
    index -= argument ? 1 : 0;
    return Junction{{loop.getRegionIterArg(index), loop.getResult(index)},
                    {&loop.getInitArgsMutable()[index], yielded(loop.getBody())}};
  }
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    if (argument && argument.getOwner() == loop.getBeforeBody())
      return Junction{{value}, {&loop->getOpOperand(index), yielded(loop.getAfterBody())}};
    return Junction{{loop.getAfterArguments()[index], loop.getResult(index)},
                    {&loop.getConditionOp().getArgsMutable()[index]}};
  }
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return Junction{{value}, {yielded(branch.thenBlock()), yielded(branch.elseBlock())}};
  return std::nullopt;
}
