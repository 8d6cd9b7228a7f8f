// Run-time loops.
//
// Every live variable that the body's text assigns starts as a block argument, and the ones that
// come back unchanged are dropped. If a variable comes back in another form, the body is evaluated
// again: a constant that changed is now a run-time value, and anything else is now an error to
// read. A counted loop is an `scf.for` unless it can be left early; every other loop is an
// `scf.while`.

#include "frontend/evaluate/Flow.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/FormatVariadic.h"

namespace despina::frontend {

class Flow::LoopBuilder {
public:
  LoopBuilder(Flow &flow, const Loop &loop) : flow(flow), builder(flow.builder), loop(loop) {
    for (StringRef name : loop.assigned)
      if (const Val *value = flow.find(name))
        entry[name] = *value;
  }

  LogicalResult run() {
    do
      TRY(evaluateBody());
    while (!settle());
    carryVariables();
    carryExits();
    mlir::ValueRange results = loop.test || stopFlag ? TRY(buildWhile()) : buildFor();

    for (StringRef name : assignedInBody)
      if (!entry.contains(name))
        flow.set(name, flow.unusable("it is assigned only inside this loop"));
    bind(results);
    return success();
  }

private:
  LogicalResult evaluateBody() {
    mlir::Block *block = builder.newBlock();
    Tensor counter;
    if (!loop.test)
      counter = builder.addArgument(block, loop.start);
    inside.clear();
    flow.gaps.back() = {};
    for (auto &[name, value] : entry)
      inside[name] = value.mapTensors([&](Tensor t) { return builder.addArgument(block, t).ir; });

    auto keep = [&](StringRef name) {
      assignedInBody.insert(name);
      return entry.contains(name) || (name.starts_with("$") && name != skipping);
    };
    body = TRY(flow.runArm(
        [&] {
          flow.scopes.back() = inside;
          return loop.body(counter);
        },
        keep, block));
    for (auto &[name, reason] : flow.gaps.back().afterTrip)
      body.writes[name] = reason;
    assignedInBody.insert_range(body.writes.keys());
    assignedInBody.remove_if([](StringRef name) { return name.starts_with("$"); });
    return success();
  }

  /// Whether each variable ends the body in the form in which it began. If not, changes how it
  /// begins.
  bool settle() {
    bool isSettled = true;
    for (auto &[name, first] : entry) {
      Val &last = body.writes[name];
      if (first.is<Unusable>() || flow.isSurely(body, returning)) {
        last = inside[name];
        continue;
      }
      Val widened = first;
      if (last.is<Unusable>())
        widened = last;
      else if (!flow.align(widened, last))
        widened = flow.unusable(
            llvm::formatv("it is {0} before this loop, and {1} after one trip", first, last));
      isSettled &= widened.hasSameForm(first);
      first = widened;
    }
    return isSettled;
  }

  /// Keeps a block argument for each value that the body changes.
  void carryVariables() {
    llvm::SmallVector<Tensor> firsts;
    llvm::SmallVector<Tensor> arguments;
    llvm::SmallVector<Tensor> lasts;
    for (auto &[name, first] : entry) {
      first.flatten(firsts);
      inside[name].flatten(arguments);
      body.writes[name].flatten(lasts);
    }
    for (auto [first, argument, last] : llvm::zip_equal(firsts, arguments, lasts)) {
      if (argument.ir == last.ir) {
        invariants[argument.ir] = first.ir;
      } else {
        slots[argument.ir] = initial.size();
        initial.push_back(first.ir);
        yielded.push_back(last.ir);
      }
    }
  }

  /// Carries out of the loop whether it was left early, and what `return` gave.
  void carryExits() {
    llvm::DenseMap<mlir::Value, mlir::Value> carried;
    auto carry = [&](Tensor last) {
      mlir::Value &argument = carried[last.ir];
      if (!argument) {
        argument = builder.addArgument(body.block, last).ir;
        slots[argument] = initial.size();
        initial.push_back(builder.zeroLike(last).ir);
        yielded.push_back(last.ir);
      }
      return argument;
    };
    for (StringRef name : {stopping, returning, result}) {
      const auto *written = body.writes.find(name);
      if (written == body.writes.end() || (name != result && written->second.isIdentical(false)))
        continue;
      Val last = written->second;
      if (name != result && last.is<bool>())
        last = builder.constant(true, DType::Int1);
      inside[name] = last.mapTensors(carry);
    }
    if (inside.contains(stopping))
      stopFlag = inside[stopping].as<Tensor>()->ir;
  }

  /// Gives the variables the values that `carried` holds, one for each slot.
  void bind(mlir::ValueRange carried) {
    for (auto &[name, value] : inside)
      flow.set(name, value.mapTensors([&](Tensor argument) {
        mlir::Value invariant = invariants.lookup(argument.ir);
        return invariant ? invariant : carried[slots.lookup(argument.ir)];
      }));
  }

  void dropInvariantArguments() {
    for (auto [argument, value] : invariants)
      argument.replaceAllUsesWith(value);
    // The dropped arguments still key `invariants`, so they move to a block that outlives the loop.
    mlir::Block *block = builder.newBlock();
    for (mlir::BlockArgument argument : body.block->getArguments())
      if (!invariants.contains(argument))
        argument.replaceAllUsesWith(block->addArgument(argument.getType(), argument.getLoc()));
    block->getOperations().splice(block->end(), body.block->getOperations());
    body.block = block;
  }

  void endBody(mlir::ValueRange values) {
    builder.createIn<mlir::scf::YieldOp>(body.block, values);
    dropInvariantArguments();
  }

  mlir::ValueRange buildFor() {
    endBody(yielded);
    auto op = builder.create<mlir::scf::ForOp>(loop.start.ir, loop.stop.ir, loop.step.ir, initial);
    op.getRegion().getBlocks().clear();
    builder.adopt(op.getRegion(), body.block);
    for (mlir::NamedAttribute attribute : loop.attributes)
      op->setDiscardableAttr(attribute.getName(), attribute.getValue());
    return op.getResults();
  }

  /// Carries the counter, and whether it is short of the stop. That is found before each step is
  /// taken, since the last may wrap.
  LogicalResult carryCounter() {
    Tensor runs = TRY(builder.binary(Operator::Lt, loop.start, loop.stop));
    body.block->insertArgument(1, runs.ir.getType(), builder.location());
    mlir::Block *parent = TRY(builder.enter(body.block));
    Tensor counter{body.block->getArgument(0), loop.start.dtype};
    DType distance = *DType::integer(counter.dtype.bits(), /*isSigned=*/false);
    Tensor left = TRY(builder.binary(Operator::Sub, Tensor{loop.stop.ir, distance},
                                     Tensor{counter.ir, distance}));
    Tensor goesOn = TRY(builder.binary(Operator::Gt, left, Tensor{loop.step.ir, distance}));
    Tensor next = TRY(builder.binary(Operator::Add, counter, loop.step));
    builder.leave(parent);
    yielded.insert(yielded.begin(), {next.ir, goesOn.ir});
    initial.insert(initial.begin(), {loop.start.ir, runs.ir});
    return success();
  }

  FailureOr<mlir::ValueRange> buildWhile() {
    size_t counters = loop.test ? 0 : 2;
    if (counters > 0)
      TRY(carryCounter());

    mlir::Block *before = builder.newBlock();
    for (mlir::Value value : initial)
      before->addArgument(value.getType(), value.getLoc());
    mlir::ValueRange carried = before->getArguments().drop_front(counters);
    auto test = [&]() -> FailureOr<Val> {
      return Val(loop.test ? TRY(loop.test()) : Tensor{before->getArgument(1), DType::Int1});
    };
    Val goesOn;
    TRY(flow.runArm(
        [&]() -> LogicalResult {
          bind(carried);
          flow.setFlags(false);
          // After a `break` the test must not run: it may load through a pointer that has run out.
          goesOn = !stopFlag ? TRY(test())
                             : TRY(flow.choose({carried[slots.lookup(stopFlag)], DType::Int1},
                                               [&](bool stopped) -> FailureOr<Val> {
                                                 return stopped ? Val(false) : test();
                                               }));
          return success();
        },
        nullptr, before));

    endBody(yielded);
    auto op = builder.create<mlir::scf::WhileOp>(mlir::ValueRange(initial).getTypes(), initial);
    builder.adopt<mlir::scf::ConditionOp>(op.getBefore(), before, goesOn.as<Tensor>()->ir,
                                          before->getArguments());
    builder.adopt(op.getAfter(), body.block);
    return mlir::ValueRange(op.getResults().drop_front(counters));
  }

  Flow &flow;
  Builder &builder;
  const Loop &loop;

  Scope entry;  ///< The variables before the first trip.
  Scope inside; ///< The same, as the body's block arguments.
  Arm body{};
  llvm::SetVector<StringRef> assignedInBody;

  llvm::MapVector<mlir::Value, mlir::Value> invariants;
  llvm::DenseMap<mlir::Value, size_t> slots;
  llvm::SmallVector<mlir::Value> initial, yielded;
  mlir::Value stopFlag;
};

LogicalResult Flow::runLoop(const Loop &loop) { return LoopBuilder(*this, loop).run(); }

} // namespace despina::frontend
