// `for` and `while`: which loops unroll, and how a range becomes a counter with a positive step.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

#include "llvm/Support/SaveAndRestore.h"

namespace despina::frontend {

namespace arith = mlir::arith;
using enum Operator;

LogicalResult Evaluator::executeFor(const Stmt &stmt) {
  Val sequence = TRY(evaluate(*stmt.value));
  frame->flow.startLoop();
  if (const Record *range = sequence.asRecord(Record::Kind::Range); range && !frame->isConstexpr) {
    TRY(executeRange(stmt, *range));
  } else {
    std::vector<Val> items = TRY(itemsOf(builder, sequence));
    for (const Val &item : items) {
      auto trip = [&]() -> LogicalResult {
        TRY(assign(*stmt.targets.front(), item));
        TRY(showToWatcher(*stmt.targets.front()));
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

namespace {

/// The bounds of a range, in the signed type that counts it.
struct Bounds {
  Tensor start, stop, step;
  /// Which of the three were uint64, and so may be too large for that type.
  std::array<bool, 3> areHuge;
};

/// A range as a loop that counts upward: its values are `origin + (counter - first) * scale`.
struct Counting {
  Tensor start, stop, step;
  Tensor runs; ///< Whether there is any trip.
  std::optional<Tensor> origin, first, scale;
};

} // namespace

/// `a < b`, as integers of any size.
static FailureOr<Tensor> isLess(Builder &builder, Tensor a, bool aIsHuge, Tensor b, bool bIsHuge) {
  if (!aIsHuge && !bIsHuge)
    return builder.binary(Lt, a, b);
  Tensor less = TRY(builder.binary(Lt, Tensor{a.ir, DType::UInt64}, Tensor{b.ir, DType::UInt64}));
  if (!aIsHuge)
    return builder.binary(BitOr, less, TRY(builder.binary(Lt, a, Val::integer(0))));
  return bIsHuge ? less : builder.binary(BitAnd, less, TRY(builder.binary(Ge, b, Val::integer(0))));
}

/// Counts the trips, for a step of either sign.
static FailureOr<Counting> countTrips(Builder &builder, const Bounds &bounds) {
  auto [start, stop, step, areHuge] = bounds;
  DType type = start.dtype;
  Tensor zero = builder.constant(0, type);
  Val one = Val::integer(1);
  Tensor descends = TRY(isLess(builder, step, areHuge[2], zero, false));
  auto either = [&](Tensor up, Tensor down) -> FailureOr<Tensor> {
    Val known = builder.folded(descends);
    if (known.is<bool>())
      return isTruthy(known) ? down : up;
    return builder.select(descends, down, up);
  };
  Tensor runs = TRY(either(TRY(isLess(builder, start, areHuge[0], stop, areHuge[1])),
                           TRY(isLess(builder, stop, areHuge[1], start, areHuge[0]))));
  if (Tensor moves = TRY(builder.binary(Ne, step, zero)); !builder.folded(moves).isIdentical(true))
    builder.require(TRY(builder.binary(BitOr, moves, TRY(builder.unary(Not, runs)))),
                    "the step of this range is zero");

  // A distance, a stride and a count may each need all the bits.
  DType wide = *DType::integer(type.bits(), /*isSigned=*/false);
  auto asWide = [&](Tensor value) { return Tensor{value.ir, wide}; };
  Tensor stride = TRY(either(asWide(step), TRY(builder.unary(Neg, asWide(step)))));
  Tensor divisor = TRY(builder.extremum(stride, builder.constant(1, wide), true, false));
  Tensor distance =
      TRY(builder.binary(Sub, asWide(TRY(either(stop, start))), asWide(TRY(either(start, stop)))));
  Tensor steps = TRY(builder.binary(FloorDiv, TRY(builder.binary(Sub, distance, one)), divisor));
  Tensor trips =
      TRY(builder.select(runs, Tensor{TRY(builder.binary(Add, steps, one)).ir, type}, zero));

  Counting counting{zero, trips, builder.constant(1, type), runs, start, std::nullopt, step};
  std::optional<Integer> knownStride = builder.folded(stride).toInteger();
  if (knownStride && knownStride->ugt(2))
    return counting;
  // A count that is too large for the signed type starts from its least value.
  Tensor isLong = TRY(builder.binary(Lt, trips, zero));
  if (builder.folded(isLong).isIdentical(false))
    return counting;
  Tensor least = builder.constant(Integer::getSignedMinValue(type.bits()), type);
  counting.first = counting.start = TRY(builder.select(isLong, least, zero));
  counting.stop = {TRY(builder.binary(Add, asWide(counting.start), asWide(trips))).ir, type};
  return counting;
}

/// If `step` is an argument of the kernel, has the launch check that it is positive. One that is
/// not gets the code that is compiled without speculation.
static FailureOr<bool> requirePositive(Builder &builder, Tensor step) {
  if (auto widened = step.ir.getDefiningOp<arith::ExtSIOp>())
    step = {widened.getIn(),
            *DType::integer(widened.getIn().getType().getIntOrFloatBitWidth(), true)};
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(step.ir);
  if (!argument || argument.getOwner() != builder.kernelBody)
    return false;
  mlir::OpBuilder::InsertionGuard guard(builder.ir);
  builder.ir.setInsertionPointToStart(builder.kernelBody);
  Tensor atLeastZero = TRY(builder.extremum(step, builder.constant(0, step.dtype), true, false));
  builder.create<tile::RequireOp>(TRY(builder.binary(Sub, atLeastZero, Val::integer(1))).ir);
  return true;
}

static FailureOr<Counting> countUpward(Builder &builder, const Bounds &bounds, bool maySpeculate) {
  auto [start, stop, step, areHuge] = bounds;
  if (llvm::is_contained(areHuge, true))
    return countTrips(builder, bounds);
  if (isSurelyPositive(step.ir) || (maySpeculate && TRY(requirePositive(builder, step))))
    return Counting{start, stop, step, TRY(builder.binary(Lt, start, stop))};
  bool isKnown = builder.folded(start).isNumber() && builder.folded(stop).isNumber();
  if (isKnown || builder.folded(step).toInt64() != -1)
    return countTrips(builder, bounds);
  Tensor runs = TRY(builder.binary(Lt, stop, start));
  return Counting{stop, start, builder.constant(1, step.dtype), runs, start, stop, step};
}

/// What a loop's variable holds after it: `last` if it `runs`, and otherwise what it held `before`.
FailureOr<Val> Evaluator::outlive(StringRef name, const Val &before, const Val &last, Tensor runs) {
  if (last.is<Unusable>() || builder.folded(runs).isIdentical(true))
    return last;
  const Record *perhaps = before.asRecord(Record::Kind::Perhaps);
  const auto *earlier = (perhaps ? perhaps->items[0] : before).as<Tensor>();
  Record after{.kind = Record::Kind::Perhaps,
               .items = {last, runs},
               .name = save(("'" + name + "' is read after a loop that made no trips").str())};
  if (!earlier || earlier->rank() > 0 || !earlier->dtype.isInteger() || !last.is<Tensor>())
    return Val(std::move(after));
  after.items[0] = TRY(builder.select(runs, last, *earlier));
  if (!perhaps)
    return after.items[0];
  after.items[1] = TRY(builder.binary(BitOr, runs, perhaps->items[1]));
  return Val(std::move(after));
}

LogicalResult Evaluator::executeRange(const Stmt &stmt, const Record &range) {
  const Expr &target = *stmt.targets.front();
  if (target.kind != Expr::Kind::Name)
    return builder.error() << "a loop over a range takes one variable";

  std::array<Tensor, 3> given;
  std::array<bool, 3> areHuge{};
  DType type = DType::Int1;
  for (auto [bound, isHuge, value] : llvm::zip_first(given, areHuge, range.items)) {
    bound = builder.reshape(TRY(builder.toTensor(value)), {});
    isHuge = bound.dtype == DType::UInt64;
    type = commonInteger(type, bound.dtype);
  }
  // `range(-1, n)` starts below zero, even if `n` is unsigned.
  if (std::optional<Integer> start = builder.folded(given[0]).toInteger();
      type == DType::UInt32 && given[0].dtype.isSigned() && (!start || start->isNegative()))
    type = DType::Int64;
  DType signedType = type.bits() < 32 || type == DType::Int32 ? DType::Int32 : DType::Int64;
  for (Tensor &bound : given)
    bound = TRY(builder.cast(bound, signedType));
  Counting counting =
      TRY(countUpward(builder, {given[0], given[1], given[2], areHuge}, options.speculate));

  Flow::Loop loop{.start = counting.start, .stop = counting.stop, .step = counting.step};
  for (auto [name, value] : llvm::zip_equal(std::array{attr::kNumStages.name, attr::kUnroll.name},
                                            ArrayRef(range.items).drop_front(3)))
    if (std::optional<int64_t> count = value.toInt64())
      loop.attributes.emplace_back(name,
                                   builder.ir.getI32IntegerAttr(static_cast<int32_t>(*count)));

  // The variable outlives the loop, as in Python, but is carried only if something reads it.
  Flow &flow = frame->flow;
  std::vector<StringRef> assigned = stmt.assigned;
  llvm::erase(assigned, target.text);
  bool outlives = frame->callee.definition->readOutsideLoops.contains(target.text);
  Val before = outlives && flow.find(target.text) ? decay(*flow.find(target.text)) : Val();
  if (outlives) {
    flow.set(target.text, TRY(builder.cast(given[0], type)));
    assigned.push_back(target.text);
  }
  loop.assigned = assigned;

  auto body = [&](Tensor counter) -> LogicalResult {
    if (counting.first)
      counter = TRY(builder.binary(Sub, counter, *counting.first));
    if (counting.origin)
      counter = TRY(builder.binary(Add, *counting.origin,
                                   TRY(builder.binary(Mul, counter, *counting.scale))));
    flow.set(target.text, TRY(builder.cast(counter, type)));
    TRY(showToWatcher(target));
    return execute(stmt.body);
  };
  loop.body = body;
  TRY(flow.runLoop(loop));
  if (outlives)
    flow.set(target.text,
             TRY(outlive(target.text, before, *flow.find(target.text), counting.runs)));
  return success();
}

LogicalResult Evaluator::executeWhile(const Stmt &stmt) {
  auto body = [&](Tensor /*counter*/) { return execute(stmt.body); };
  frame->flow.startLoop();
  if (frame->isConstexpr) {
    bool goesOn = true;
    while (goesOn && TRY(evaluateCondition(*stmt.value)).isIdentical(true))
      goesOn = TRY(frame->flow.runUnrolledTrip([&] { return body({}); }));
  } else {
    auto test = [&]() -> FailureOr<Tensor> {
      llvm::SaveAndRestore apart(frame->mayAssign, false);
      return builder.toTensor(TRY(evaluateCondition(*stmt.value)));
    };
    TRY(frame->flow.runLoop({.assigned = stmt.assigned, .test = test, .body = body}));
  }
  return frame->flow.finishLoop([&] { return execute(stmt.otherwise); }, !stmt.otherwise.empty());
}

} // namespace despina::frontend
