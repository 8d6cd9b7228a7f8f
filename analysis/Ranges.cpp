#include "analysis/Ranges.h"

#include "analysis/Loops.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using llvm::ConstantRange;

constexpr unsigned kMaxDepth = 96;

static ConstantRange between(int64_t lowest, int64_t highest, unsigned width = 32) {
  return ConstantRange::getNonEmpty(APInt(width, lowest, true), APInt(width, highest, true) + 1);
}

static llvm::CmpInst::Predicate predicateOf(arith::CmpIOp op) {
  using P = llvm::CmpInst::Predicate;
  constexpr P kInOrder[] = {P::ICMP_EQ,  P::ICMP_NE,  P::ICMP_SLT, P::ICMP_SLE, P::ICMP_SGT,
                            P::ICMP_SGE, P::ICMP_ULT, P::ICMP_ULE, P::ICMP_UGT, P::ICMP_UGE};
  return kInOrder[static_cast<size_t>(op.getPredicate())];
}

SmallVector<Operation *> despina::assumedUsers(Value value) {
  // A promise in an inner region may rest on that region's condition.
  auto isPromise = [&](Operation *op) {
    return isa<AssumeOp>(op) && op->getBlock() == value.getParentBlock();
  };
  return llvm::filter_to_vector(value.getUsers(), [&](Operation *user) {
    return isa<arith::CmpIOp>(user) && llvm::any_of(user->getUsers(), isPromise);
  });
}

/// LLVM's ranges leave out a divisor of zero, and the lowest integer over -1.
static ConstantRange divide(Operation *op, const ConstantRange &a, const ConstantRange &b) {
  APInt zero = APInt::getZero(a.getBitWidth()), lowest = APInt::getSignedMinValue(a.getBitWidth());
  bool isRemainder = isa<arith::RemSIOp, arith::RemUIOp>(op);
  ConstantRange range = isa<arith::DivSIOp>(op)   ? a.sdiv(b)
                        : isa<arith::DivUIOp>(op) ? a.udiv(b)
                        : isa<arith::RemSIOp>(op) ? a.srem(b)
                                                  : a.urem(b);
  if (b.contains(zero))
    range = range.unionWith(isRemainder ? a : zero, ConstantRange::Signed);
  if (isa<arith::DivSIOp>(op) && a.contains(lowest) && b.contains(~zero))
    range = range.unionWith(lowest);
  return range;
}

ConstantRange Ranges::derive(Value value, unsigned width) {
  ConstantRange full = ConstantRange::getFull(width);
  if (scf::ForOp loop = loopCountedBy(value); loop && !loop.getUnsignedCmp())
    return ConstantRange::makeAllowedICmpRegion(llvm::CmpInst::ICMP_SGE, of(loop.getLowerBound()))
        .intersectWith(
            ConstantRange::makeAllowedICmpRegion(llvm::CmpInst::ICMP_SLT, of(loop.getUpperBound())),
            ConstantRange::Signed);
  APInt constant;
  if (matchPattern(value, m_ConstantInt(&constant)))
    return constant;
  Operation *op = value.getDefiningOp();
  if (!op)
    return full;

  auto operand = [&](unsigned index) {
    ConstantRange range = of(op->getOperand(index));
    return attr::kNonNegative.isOn(op) ? range.smax(APInt::getZero(width)) : range;
  };
  auto largestGrid = [&](unsigned axis) {
    return axis == 0 || KernelOptions::of(op).flatGrid ? INT32_MAX : UINT16_MAX;
  };
  return TypeSwitch<Operation *, ConstantRange>(op)
      .Case([&](RangeOp range) {
        return between(0, shapeOf(value)[0] - 1).add(APInt(32, range.getStart(), true));
      })
      .Case([&](ProgramIdOp id) { return between(0, largestGrid(id.getAxis()) - 1); })
      .Case([&](NumProgramsOp count) { return between(1, largestGrid(count.getAxis())); })
      .Case([&](BlockIdOp) { return between(0, INT32_MAX - 1); })
      .Case([&](NumBlocksOp) { return between(1, INT32_MAX); })
      .Case<SplatOp, BroadcastOp, ReshapeOp, PermuteOp, SliceOp, ExtractOp, GatherOp, ConvertOp,
            HintOp>([&](auto) { return operand(0); })
      .Case([&](arith::AddIOp) { return operand(0).add(operand(1)); })
      .Case([&](arith::SubIOp) { return operand(0).sub(operand(1)); })
      .Case([&](arith::MulIOp) { return operand(0).multiply(operand(1)); })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
          [&](auto) { return divide(op, operand(0), operand(1)); })
      .Case([&](InvariantDivOp div) { return div.getNonNegative() ? between(0, INT32_MAX) : full; })
      .Case([&](arith::MinSIOp) { return operand(0).smin(operand(1)); })
      .Case([&](arith::MaxSIOp) { return operand(0).smax(operand(1)); })
      .Case([&](arith::AndIOp) { return operand(0).binaryAnd(operand(1)); })
      .Case([&](arith::OrIOp) { return operand(0).binaryOr(operand(1)); })
      .Case([&](arith::XOrIOp) { return operand(0).binaryXor(operand(1)); })
      .Case<arith::ShLIOp, arith::ShRUIOp, arith::ShRSIOp>([&](auto) {
        if (operand(1).getUnsignedMax().uge(width))
          return full;
        if (isa<arith::ShLIOp>(op))
          return operand(0).shl(operand(1));
        return isa<arith::ShRUIOp>(op) ? operand(0).lshr(operand(1)) : operand(0).ashr(operand(1));
      })
      .Case([&](arith::ExtSIOp) { return operand(0).signExtend(width); })
      .Case([&](arith::ExtUIOp) { return operand(0).zeroExtend(width); })
      .Case([&](arith::TruncIOp) { return operand(0).truncate(width); })
      .Case(
          [&](arith::SelectOp) { return operand(1).unionWith(operand(2), ConstantRange::Signed); })
      .Case([&](arith::CmpIOp compare) -> ConstantRange {
        if (operand(0).icmp(predicateOf(compare), operand(1)))
          return APInt(1, 1);
        if (operand(0).icmp(llvm::CmpInst::getInversePredicate(predicateOf(compare)), operand(1)))
          return APInt(1, 0);
        return full;
      })
      .Default(full);
}

ConstantRange Ranges::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  unsigned width = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  llvm::SaveAndRestore deeper(depth, depth + 1);
  ConstantRange range = depth > kMaxDepth ? ConstantRange::getFull(width) : derive(value, width);
  if (!value.getDefiningOp<arith::ConstantOp>()) {
    for (Operation *user : assumedUsers(value)) {
      auto compare = cast<arith::CmpIOp>(user);
      APInt limit;
      if (matchPattern(compare.getRhs(), m_ConstantInt(&limit)))
        range = range.intersectWith(ConstantRange::makeExactICmpRegion(predicateOf(compare), limit),
                                    ConstantRange::Signed);
    }
  }
  // An empty range would prove anything. It comes of dead code.
  if (range.isEmptySet())
    range = ConstantRange::getFull(width);
  return known.insert_or_assign(value, range).first->second;
}
