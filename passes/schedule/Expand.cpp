#include "analysis/shared/SharedUses.h"
#include "passes/schedule/Schedule.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// Every op of the block in order: a light one just before its first user, and the release of a
/// slot just after its last.
class Sequence {
public:
  Sequence(const Dependences &graph, const Schedule &schedule);

  SetVector<Operation *> ops;

private:
  void add(Operation *op);
  void addThoseBefore(Operation *limit);

  const Dependences &graph;
  /// For each release, the ops of its stage that read its slot.
  llvm::MapVector<Operation *, SmallVector<Operation *>> readers;
};

Sequence::Sequence(const Dependences &graph, const Schedule &schedule) : graph(graph) {
  Block &block = graph.block;
  for (ReleaseOp release : block.getOps<ReleaseOp>()) {
    if (!graph.isLight(release))
      continue;
    SmallVector<Operation *> &all = readers[release];
    for (Value alias : aliasesOf(release.getRing()))
      for (Operation *user : alias.getUsers()) {
        auto emitters = emittersOf(user);
        emitters.insert(user);
        for (Operation *emitter : emitters)
          if (Operation *at = block.findAncestorOpInBlock(*emitter);
              at && at != release && graph.isLate(at) == graph.isLate(release))
            all.push_back(at);
      }
  }
  for (Operation *op : schedule.order) {
    // A slot that the threads fill must have been read by now.
    if (Dependences::isFence(op) || isa<ReleaseOp>(op))
      addThoseBefore(op);
    add(op);
  }
  addThoseBefore(block.getTerminator());
}

void Sequence::addThoseBefore(Operation *limit) {
  for (Operation &op : llvm::make_range(graph.block.begin(), limit->getIterator()))
    add(&op);
}

void Sequence::add(Operation *root) {
  for (SmallVector<Operation *> stack = {root}; !stack.empty();) {
    Operation *op = stack.back();
    size_t depth = stack.size();
    SmallVector<Value> inputs = ops.contains(op) ? SmallVector<Value>() : inputsOf(op);
    for (Value input : llvm::reverse(inputs))
      if (Operation *maker = input.getDefiningOp(); maker && maker->getBlock() == &graph.block &&
                                                    graph.isLate(maker) == graph.isLate(op) &&
                                                    !ops.contains(maker))
        stack.push_back(maker);
    if (stack.size() > depth || !ops.insert(stack.pop_back_val()))
      continue;
    for (auto &[release, all] : readers)
      if (llvm::all_of(all, [&](Operation *reader) { return ops.contains(reader); }))
        ops.insert(release);
  }
}

class Rotation {
public:
  Rotation(const Dependences &graph, ArrayRef<Operation *> order)
      : graph(graph), order(order), loop(cast<scf::ForOp>(graph.block.getParentOp())) {}

  SmallVector<Block *, 2> apply();

private:
  /// Between trips: what the loop carried, then the crossing values.
  using State = SmallVector<Value>;
  /// The early ops of the trip at `variable`, unless that is null, and perhaps the late ones of the
  /// trip before.
  State emitTrip(OpBuilder &builder, Value variable, bool hasLate, const State &state);

  const Dependences &graph;
  ArrayRef<Operation *> order;
  scf::ForOp loop;
};

Rotation::State Rotation::emitTrip(OpBuilder &builder, Value variable, bool hasLate,
                                   const State &state) {
  unsigned carried = loop.getNumResults();
  IRMapping now, before;
  now.map(loop.getInductionVar(), variable);
  now.map(loop.getRegionIterArgs(), state);
  before.map(loop.getRegionIterArgs(), state);
  before.map(graph.crossing, ArrayRef(state).drop_front(carried));
  for (Operation *op : order)
    if (graph.isLate(op) ? hasLate : bool(variable))
      builder.clone(*op, graph.isLate(op) ? before : now);

  State next;
  for (auto [value, old] : llvm::zip(loop.getYieldedValues(), state)) {
    if (graph.isLate(value.getDefiningOp()))
      next.push_back(hasLate ? before.lookup(value) : old);
    else
      next.push_back(variable ? now.lookupOrDefault(value) : old);
  }
  if (variable)
    for (Value value : graph.crossing)
      next.push_back(now.lookup(value));
  return next;
}

SmallVector<Block *, 2> Rotation::apply() {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value start = loop.getLowerBound(), stop = loop.getUpperBound(), step = loop.getStep();
  auto less = loop.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt;
  auto guard = scf::IfOp::create(b, loop.getResultTypes(),
                                 arith::CmpIOp::create(b, less, start, stop), true);
  b.setInsertionPointToStart(guard.elseBlock());
  scf::YieldOp::create(b, loop.getInitArgs());

  b.setInsertionPointToStart(guard.thenBlock());
  State state = emitTrip(b, start, /*hasLate=*/false, State(loop.getInitArgs()));
  // The second trip starts at `start + step`, unless that would wrap past `stop`.
  Value second = arith::AddIOp::create(
      b, start, arith::MinUIOp::create(b, step, arith::SubIOp::create(b, stop, start)));
  auto rest = scf::ForOp::create(
      b, second, stop, step, state,
      [&](OpBuilder &inner, Location loc, Value variable, ValueRange carried) {
        scf::YieldOp::create(inner, loc,
                             emitTrip(inner, variable, /*hasLate=*/true, State(carried)));
      },
      loop.getUnsignedCmp());
  rest->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  scf::YieldOp::create(b, emitTrip(b, nullptr, /*hasLate=*/true, State(rest.getResults())));
  loop.replaceAllUsesWith(guard);
  loop.erase();
  return {rest.getBody(), guard.thenBlock()};
}

} // namespace

SmallVector<Block *, 2> despina::expand(const Dependences &graph, const Schedule &schedule) {
  Sequence sequence(graph, schedule);
  if (!graph.late.empty())
    return Rotation(graph, sequence.ops.getArrayRef()).apply();
  for (Operation *op : sequence.ops)
    op->moveBefore(graph.block.getTerminator());
  return {&graph.block};
}
