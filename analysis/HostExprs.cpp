#include "analysis/HostExprs.h"

#include "analysis/Ranges.h"
#include "ir/Dialect.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace despina;

namespace {

/// Writes the postfix program of a value. Each `write` says whether the host can follow.
class Writer {
public:
  bool write(Value value) {
    Type type = value.getType();
    if (--budget < 0 || type.isInteger(1) || !isa<IntegerType, tile::PointerType>(type))
      return false;
    if (isa<BlockArgument>(value))
      return writeArgument(value);
    APInt constant;
    if (matchPattern(value, m_ConstantInt(&constant)))
      return push(Op::Constant, constant.getSExtValue());

    return TypeSwitch<Operation *, bool>(value.getDefiningOp())
        .Case([&](tile::NumProgramsOp op) { return push(Op::GridSize, op.getAxis()); })
        .Case([&](arith::AddIOp op) { return binary(op, Op::Add) && wrap(type); })
        .Case([&](arith::SubIOp op) { return binary(op, Op::Sub) && wrap(type); })
        .Case([&](arith::MulIOp op) { return binary(op, Op::Mul) && wrap(type); })
        .Case<arith::DivSIOp, tile::InvariantDivOp>(
            [&](auto op) { return binary(op, Op::Div) && wrap(type); })
        .Case([&](arith::RemSIOp op) { return binary(op, Op::Rem); })
        .Case([&](arith::DivUIOp op) { return attr::kNonNegative.isOn(op) && binary(op, Op::Div); })
        .Case([&](arith::RemUIOp op) { return attr::kNonNegative.isOn(op) && binary(op, Op::Rem); })
        .Case([&](arith::MinSIOp op) { return binary(op, Op::Min); })
        .Case([&](arith::MaxSIOp op) { return binary(op, Op::Max); })
        .Case([&](arith::ShLIOp op) {
          APInt count;
          return matchPattern(op.getRhs(), m_ConstantInt(&count)) && count.ult(63) &&
                 write(op.getLhs()) && apply(Op::Mul, int64_t(1) << count.getZExtValue()) &&
                 wrap(type);
        })
        .Case([&](arith::BitcastOp op) { return writeArgument(op.getIn()); })
        .Case([&](arith::TruncIOp op) { return write(op.getIn()) && wrap(type); })
        .Case([&](arith::ExtUIOp op) {
          int64_t modulus = int64_t(1) << op.getIn().getType().getIntOrFloatBitWidth();
          return write(op.getIn()) && apply(Op::Add, modulus) && apply(Op::Rem, modulus);
        })
        .Case<arith::ExtSIOp, tile::PointerCastOp, tile::HintOp>(
            [&](auto op) { return write(op->getOperand(0)); })
        .Case([&](tile::AddPtrOp op) {
          return write(op.getPtr()) && write(op.getOffset()) &&
                 apply(Op::Mul, tile::elementBytes(tile::pointeeTypeOf(type))) && push(Op::Add);
        })
        .Default([](Operation *) { return false; });
  }

  HostExpr expr;

private:
  using Op = HostExpr::Op;

  /// Of any type: the host has its bits.
  bool writeArgument(Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument && isa<func::FuncOp>(argument.getOwner()->getParentOp()) &&
           push(Op::Argument, argument.getArgNumber());
  }
  bool push(Op op, int64_t operand = 0) {
    expr.steps.push_back({op, operand});
    return true;
  }
  bool apply(Op op, int64_t constant) { return push(Op::Constant, constant) && push(op); }
  bool binary(Operation *source, Op op) {
    return write(source->getOperand(0)) && write(source->getOperand(1)) && push(op);
  }
  bool wrap(Type type) {
    return type.isInteger(64) || push(Op::Wrap, type.getIntOrFloatBitWidth());
  }

  /// A program is a tree, so a value used twice is written twice. This bounds the blow-up, and the
  /// time that each launch spends on it.
  int budget = 128;
};

} // namespace

std::optional<HostExpr> despina::hostExprOf(Value value) {
  Writer writer;
  if (!writer.write(value))
    return std::nullopt;
  return std::move(writer.expr);
}
