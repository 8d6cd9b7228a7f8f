// `for` and `while`: which loops unroll, and how a range becomes a counter with a positive step.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

namespace despina::frontend {

namespace arith = mlir::arith;
using enum Operator;

LogicalResult Evaluator::executeFor(const Stmt &stmt) {
  Val sequence = TRY(evaluate(*stmt.value));
  if (const Record *range = sequence.asRecord(Record::Kind::Range); range && !frame->isConstexpr) {
    TRY(executeRange(stmt, *range));
  } else {
    std::vector<Val> items = TRY(itemsOf(builder, sequence));
    for (const Val &item : items) {
      auto trip = [&]() -> LogicalResult {
        TRY(assign(*stmt.targets.front(), item));
        return execute(stmt.body);
      };
      if (!TRY(frame->flow.runUnrolledTrip(trip)))
        break;
    }
  }
  return frame->flow.finishLoop([&] { return execute(stmt.otherwise); }, !stmt.otherwise.empty());
}

/// Recognizes the step of a loop over the grid, such as `tl.num_programs(0) * BLOCK`.
static bool isSurelyPositive(mlir::Value value, unsigned depth = 4) {
  llvm::APInt constant;
  if (mlir::matchPattern(value, mlir::m_ConstantInt(&constant)))
    return constant.isStrictlyPositive();
  mlir::Operation *op = value.getDefiningOp();
  if (llvm::isa_and_present<arith::MulIOp, arith::ExtSIOp>(op) && depth > 0)
    return llvm::all_of(op->getOperands(),
                        [&](mlir::Value operand) { return isSurelyPositive(operand, depth - 1); });
  return llvm::isa_and_present<tile::NumProgramsOp>(op);
}

/// `len(range(start, stop, step))`, and zero for a step of zero.
static FailureOr<Tensor> countTrips(Builder &builder, Tensor start, Tensor stop, Tensor step) {
  DType type = start.dtype;
  Val zero = Val::integer(0);
  Val one = Val::integer(1);
  Tensor ascends = TRY(builder.binary(Gt, step, zero));
  auto either = [&](Tensor up, Tensor down) -> FailureOr<Tensor> {
    Val known = builder.folded(ascends);
    if (known.is<bool>())
      return isTruthy(known) ? up : down;
    return builder.select(ascends, up, down);
  };
  Tensor low = TRY(either(start, stop));
  Tensor high = TRY(either(stop, start));
  Tensor stride = TRY(either(step, TRY(builder.unary(Neg, step))));
  Tensor runs = TRY(builder.binary(BitAnd, TRY(builder.binary(Lt, low, high)),
                                   TRY(builder.binary(Ne, step, zero))));

  // The distance between two int32 values may need all 32 bits.
  DType wide = type == DType::Int32 ? DType::UInt32 : type;
  Tensor divisor = TRY(builder.extremum(stride, builder.constant(1, type), true, false));
  Tensor distance = TRY(builder.binary(Sub, Tensor{high.ir, wide}, Tensor{low.ir, wide}));
  Tensor steps = TRY(
      builder.binary(FloorDiv, TRY(builder.binary(Sub, distance, one)), Tensor{divisor.ir, wide}));
  return builder.select(runs, Tensor{TRY(builder.binary(Add, steps, one)).ir, type}, zero);
}

LogicalResult Evaluator::executeRange(const Stmt &stmt, const Record &range) {
  const Expr &target = *stmt.targets.front();
  if (target.kind != Expr::Kind::Name)
    return builder.error() << "a loop over a range takes one variable";

  std::array<Tensor, 3> bounds;
  DType type = DType::Int1;
  for (auto [bound, value] : llvm::zip_first(bounds, range.items)) {
    bound = builder.reshape(TRY(builder.toTensor(value)), {});
    type = commonInteger(type, bound.dtype);
  }
  DType counting = type.bits() < 32 || type == DType::Int32 ? DType::Int32 : DType::Int64;
  for (Tensor &bound : bounds)
    bound = TRY(builder.cast(bound, counting));
  auto [start, stop, step] = bounds;

  Flow::Loop loop{.start = start, .stop = stop, .step = step};
  bool countsTrips = !isSurelyPositive(step.ir);
  if (countsTrips) {
    loop.stop = TRY(countTrips(builder, start, stop, step));
    loop.start = builder.constant(0, counting);
    loop.step = builder.constant(1, counting);
  }
  for (auto [name, value] : llvm::zip_equal(std::array{attr::kNumStages, attr::kUnroll},
                                            ArrayRef(range.items).drop_front(3)))
    if (std::optional<int64_t> count = value.toInt64())
      loop.attributes.emplace_back(name,
                                   builder.ir.getI32IntegerAttr(static_cast<int32_t>(*count)));

  // The variable outlives the loop, as in Python, but is carried only if something reads it.
  std::vector<StringRef> assigned = stmt.assigned;
  llvm::erase(assigned, target.text);
  if (frame->callee.definition->readOutsideLoops.contains(target.text)) {
    const Val *known = frame->flow.find(target.text);
    Val before = known ? decay(*known) : Val();
    const auto *kept = before.as<Tensor>();
    bool isCounter = kept && kept->rank() == 0 && kept->dtype.isInteger();
    frame->flow.set(target.text, TRY(builder.cast(isCounter ? *kept : start, type)));
    assigned.push_back(target.text);
  }
  loop.assigned = assigned;

  auto body = [&](Tensor counter) -> LogicalResult {
    if (countsTrips)
      counter = TRY(builder.binary(Add, start, TRY(builder.binary(Mul, counter, step))));
    frame->flow.set(target.text, TRY(builder.cast(counter, type)));
    return execute(stmt.body);
  };
  loop.body = body;
  return frame->flow.runLoop(loop);
}

LogicalResult Evaluator::executeWhile(const Stmt &stmt) {
  auto body = [&](Tensor /*counter*/) { return execute(stmt.body); };
  if (frame->isConstexpr) {
    bool goesOn = true;
    while (goesOn && TRY(evaluateCondition(*stmt.value)).isIdentical(true))
      goesOn = TRY(frame->flow.runUnrolledTrip([&] { return body({}); }));
  } else {
    auto test = [&]() -> FailureOr<Tensor> {
      return builder.toTensor(TRY(evaluateCondition(*stmt.value)));
    };
    TRY(frame->flow.runLoop({.assigned = stmt.assigned, .test = test, .body = body}));
  }
  return frame->flow.finishLoop([&] { return execute(stmt.otherwise); }, !stmt.otherwise.empty());
}

} // namespace despina::frontend
