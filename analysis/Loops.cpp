#include "analysis/Loops.h"

#include "analysis/Ranges.h"

#include "ir/Dialect.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina::tile;

scf::ForOp despina::loopCountedBy(Value value) {
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  return loop && loop.getInductionVar() == value ? loop : nullptr;
}

Value despina::tripCountOf(OpBuilder &builder, scf::ForOp loop) {
  Location loc = loop.getLoc();
  Value lower = loop.getLowerBound(), upper = loop.getUpperBound();
  Value zero = arith::ConstantIntOp::create(builder, loc, lower.getType(), 0);
  Value one = arith::ConstantIntOp::create(builder, loc, lower.getType(), 1);
  Value length = builder.createOrFold<arith::SubIOp>(loc, upper, lower);
  Value last = builder.createOrFold<arith::DivUIOp>(
      loc, builder.createOrFold<arith::SubIOp>(loc, length, one), loop.getStep());
  Value runs = builder.createOrFold<arith::CmpIOp>(loc, arith::CmpIPredicate::slt, lower, upper);
  return builder.createOrFold<arith::SelectOp>(
      loc, runs, builder.createOrFold<arith::AddIOp>(loc, last, one), zero);
}

bool despina::canRunAnywhere(Operation *op) {
  // MLIR fears a divisor of zero, which has a meaning here.
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op))
    return true;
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

std::optional<int64_t> despina::mostTripsOf(scf::ForOp loop) {
  Ranges ranges;
  int64_t start = ranges.of(loop.getLowerBound()).getSignedMin().getSExtValue();
  int64_t stop = ranges.of(loop.getUpperBound()).getSignedMax().getSExtValue();
  int64_t step = getConstantIntValue(loop.getStep()).value_or(0), length = 0;
  if (loop.getUnsignedCmp() || step <= 0 || llvm::SubOverflow(stop, start, length) ||
      !llvm::isInt<32>(length))
    return std::nullopt;
  return llvm::divideCeilSigned(std::max<int64_t>(length, 0), step);
}

bool despina::sweepsOwnPart(tile::LoadOp load, scf::ForOp loop) {
  if (!tile::isTile(load) || loop.isDefinedOutsideOfLoop(load.getPtr()))
    return false;
  SetVector<Value> sources;
  sources.insert(load.getPtr());
  for (unsigned next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (isa_and_nonnull<tile::ProgramIdOp, tile::BlockIdOp>(op))
      return true;
    if (op)
      sources.insert_range(op->getOperands());
    else if (sources[next] == loop.getInductionVar())
      sources.insert(loop.getLowerBound());
  }
  return false;
}

void despina::moveUp(Operation *request) {
  DenseSet<Operation *> needed = {request};
  SmallVector<Operation *> moved;
  Operation *top = nullptr;
  for (Operation *op = request; op; op = op->getPrevNode()) {
    if (tile::holds<tile::AssertOp>(op) && !isa<tile::PrefetchOp>(request))
      break;
    if (!needed.contains(op)) {
      top = op;
    } else if (op == request || canRunAnywhere(op)) {
      moved.push_back(op);
      for (Value operand : op->getOperands())
        needed.insert(operand.getDefiningOp());
    } else {
      break;
    }
  }
  for (Operation *op : llvm::reverse(moved))
    if (top && top->isBeforeInBlock(op))
      op->moveBefore(top);
}

bool despina::isInnermost(Operation *loop) {
  auto stop = [](LoopLikeOpInterface) { return WalkResult::interrupt(); };
  return !loop->getRegion(0).walk(stop).wasInterrupted();
}
