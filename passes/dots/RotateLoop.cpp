#include "passes/dots/RotateLoop.h"

#include "analysis/Resources.h"
#include "analysis/shared/SharedUses.h"
#include "ir/Remarks.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

class Rotation {
public:
  explicit Rotation(scf::ForOp loop) : loop(loop), body(loop.getBody()) {}

  LogicalResult analyze(const KernelOptions &options);
  void apply();

private:
  LogicalResult findLateOps(WarpgroupDotOp dot);
  bool isLate(Operation *op) const { return late.contains(op); }

  /// The state between trips: what the loop carried, then the crossing values.
  using State = SmallVector<Value>;
  IRMapping earlyMapping(Value variable, const State &state);
  IRMapping lateMapping(const State &state);
  State nextState(const IRMapping &early, Value accumulator);
  void emit(OpBuilder &builder, IRMapping &mapping, function_ref<bool(Operation *)> wanted);
  State emitTrip(OpBuilder &builder, Value variable, const State &state);

  scf::ForOp loop;
  Block *body;
  DotWaitOp firstWait, secondWait;
  unsigned position = 0; ///< Of the second product's accumulator among the carried values.
  SetVector<Operation *> late;
  /// What the late ops need from the early ones of their own trip.
  SetVector<Value> crossing;
};

LogicalResult Rotation::findLateOps(WarpgroupDotOp dot) {
  // Everything that depends on the accumulator.
  late.insert_range(loop.getRegionIterArg(position).getUsers());
  for (unsigned next = 0; next < late.size(); ++next) {
    Operation *op = late[next];
    if (op->getBlock() != body ||
        !(op == dot || op == secondWait || (isElementwise(op) && isMemoryEffectFree(op))))
      return failure();
    if (op != secondWait)
      late.insert_range(op->getUsers());
  }
  if (!isLate(dot))
    return failure();

  // The slot that it reads, and broadcasts, which would be large to carry.
  for (Operation &op : llvm::reverse(*body))
    if (isa<AwaitOp, TransposeBufferOp, BroadcastOp, SplatOp>(op) &&
        llvm::all_of(op.getUsers(), [&](Operation *user) { return isLate(user); }))
      late.insert(&op);
  for (AwaitOp await : body->getOps<AwaitOp>()) {
    // With one stage, the producer could be waiting for a late slot ahead of the next early one.
    if (!isBulkRing(await.getRing()) ||
        (isLate(await) && await.getRing().getType().getStages() < 2))
      return failure();
    for (ReleaseOp release : body->getOps<ReleaseOp>())
      if (isLate(await) && release.getRing() == await.getRing())
        late.insert(release);
  }

  for (Operation *op : late)
    for (Value operand : op->getOperands())
      if (operand.getParentBlock() == body && !isLate(operand.getDefiningOp()) &&
          operand != loop.getRegionIterArg(position))
        crossing.insert(operand);
  return success(
      llvm::none_of(crossing, [](Value value) { return isa<BufferType>(value.getType()); }));
}

LogicalResult Rotation::analyze(const KernelOptions &options) {
  auto waits = llvm::to_vector(body->getOps<DotWaitOp>());
  if (waits.size() != 2 || waits[1].getNumResults() != 1 || !loop->getParentOfType<SpecializeOp>())
    return failure();
  firstWait = waits[0];
  secondWait = waits[1];
  Value sum = secondWait.getResult(0);
  if (!sum.hasOneUse() || *sum.user_begin() != body->getTerminator())
    return failure();
  position = sum.use_begin()->getOperandNumber();
  auto dot = secondWait.getValues().front().getDefiningOp<WarpgroupDotOp>();
  if (llvm::count_if(body->getOps<WarpgroupDotOp>(),
                     [&](Operation *op) { return firstWait->isBeforeInBlock(op); }) != 1 ||
      failed(findLateOps(dot)))
    return failure();

  double registers = kOtherRegisters;
  auto count = [&](ValueRange values) {
    for (Value value : values)
      registers += isTile(value) ? registersOf(value) : 0;
  };
  count(loop.getResults());
  count(firstWait.getResults());
  count(crossing.getArrayRef());
  return success(registers <= Budget::of(loop).registers - 16);
}

IRMapping Rotation::earlyMapping(Value variable, const State &state) {
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), variable);
  mapping.map(loop.getRegionIterArgs(), state);
  return mapping;
}

IRMapping Rotation::lateMapping(const State &state) {
  IRMapping mapping;
  mapping.map(loop.getRegionIterArg(position), state[position]);
  mapping.map(crossing, ArrayRef(state).take_back(crossing.size()));
  return mapping;
}

Rotation::State Rotation::nextState(const IRMapping &early, Value accumulator) {
  State state(loop.getYieldedValues());
  llvm::append_range(state, crossing);
  for (Value &value : state)
    value = early.lookupOrDefault(value);
  state[position] = accumulator;
  return state;
}

void Rotation::emit(OpBuilder &builder, IRMapping &mapping,
                    function_ref<bool(Operation *)> wanted) {
  for (Operation &op : body->without_terminator())
    if (wanted(&op))
      builder.clone(op, mapping);
}

Rotation::State Rotation::emitTrip(OpBuilder &builder, Value variable, const State &state) {
  IRMapping now = earlyMapping(variable, state), before = lateMapping(state);
  // The last step to the next lhs waits until the running product has let go of those registers.
  auto isTail = [&](Operation *op) {
    return isa<arith::TruncFOp>(op) && firstWait->isBeforeInBlock(op) &&
           llvm::all_of(op->getUsers(), [&](Operation *user) { return isLate(user); });
  };
  emit(builder, now, [&](Operation *op) { return !isLate(op) && op->isBeforeInBlock(firstWait); });
  emit(builder, before,
       [&](Operation *op) { return isLate(op) && op->isBeforeInBlock(secondWait); });
  cast<DotWaitOp>(builder.clone(*firstWait, now)).setPending(1);
  emit(builder, now,
       [&](Operation *op) { return !isLate(op) && firstWait->isBeforeInBlock(op) && !isTail(op); });
  emit(builder, before,
       [&](Operation *op) { return isLate(op) && !op->isBeforeInBlock(secondWait); });
  emit(builder, now, [&](Operation *op) { return !isLate(op) && isTail(op); });
  return nextState(now, before.lookup(secondWait.getResult(0)));
}

void Rotation::apply() {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value start = loop.getLowerBound(), stop = loop.getUpperBound(), step = loop.getStep();
  auto less = loop.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt;
  auto guard = scf::IfOp::create(b, loop.getResultTypes(),
                                 arith::CmpIOp::create(b, less, start, stop), true);
  b.setInsertionPointToStart(guard.elseBlock());
  scf::YieldOp::create(b, loop.getInitArgs());

  b.setInsertionPointToStart(guard.thenBlock());
  State state(loop.getInitArgs());
  IRMapping first = earlyMapping(start, state);
  emit(b, first, [&](Operation *op) { return !isLate(op); });
  // The second trip starts at `start + step`, unless that would wrap past `stop`.
  Value second = arith::AddIOp::create(
      b, start, arith::MinUIOp::create(b, step, arith::SubIOp::create(b, stop, start)));
  auto rest = scf::ForOp::create(
      b, second, stop, step, nextState(first, state[position]),
      [&](OpBuilder &inner, Location loc, Value variable, ValueRange carried) {
        scf::YieldOp::create(inner, loc, emitTrip(inner, variable, State(carried)));
      },
      loop.getUnsignedCmp());
  rest->setDiscardableAttrs(loop->getDiscardableAttrDictionary());

  state = State(rest.getResults());
  IRMapping last = lateMapping(state);
  emit(b, last, [&](Operation *op) { return isLate(op); });
  state[position] = last.lookup(secondWait.getResult(0));
  scf::YieldOp::create(b, ArrayRef(state).take_front(loop.getNumResults()));

  despina::remark(secondWait)
      << "runs one trip late, beside the work on the next trip's first product";
  loop.replaceAllUsesWith(guard);
  loop.erase();
}

} // namespace

void despina::delaySecondDot(scf::ForOp loop, const KernelOptions &options) {
  if (Rotation rotation(loop); succeeded(rotation.analyze(options)))
    rotation.apply();
}
