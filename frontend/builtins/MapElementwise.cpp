// `map_elementwise`: the user's function is evaluated on scalars, and its IR is then rewritten to
// work on whole tiles, under a mask of the elements whose path leads there. Both arms of a branch
// run, and a loop runs until no element is left in it.

#include "frontend/evaluate/Evaluator.h"
#include "ir/Dialect.h"

#include "mlir/IR/IRMapping.h"

namespace despina::frontend {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
using mlir::Value;
using mlir::ValueRange;
using Values = llvm::SmallVector<Value>;

class Lifter {
public:
  Lifter(Call &call, ArrayRef<int64_t> shape) : call(call), builder(call.builder), shape(shape) {}

  Value everywhere(Value scalar) { return builder.create<tile::SplatOp>(tileOf(scalar), scalar); }

  /// Gives the tiles for the operands of the block's terminator.
  FailureOr<Values> lift(mlir::Block &block, ValueRange arguments, Value mask) {
    tiles.map(block.getArguments(), arguments);
    for (mlir::Operation &op : block.without_terminator())
      tiles.map(op.getResults(), TRY(liftOp(op, mask)));
    return lifted(block.getTerminator()->getOperands());
  }

private:
  mlir::Type tileOf(Value scalar) const {
    return mlir::RankedTensorType::get(shape, scalar.getType());
  }
  Values lifted(ValueRange scalars) const {
    return llvm::map_to_vector(scalars, [&](Value scalar) { return tiles.lookup(scalar); });
  }
  Value both(Value a, Value b) { return builder.create<arith::AndIOp>(a, b); }
  Value negated(Value mask) {
    return builder.create<arith::XOrIOp>(mask, everywhere(builder.constant(1, DType::Int1).ir));
  }
  Values select(Value mask, ValueRange ifTrue, ValueRange ifFalse) {
    Values results;
    for (auto [a, b] : llvm::zip_equal(ifTrue, ifFalse))
      results.push_back(builder.create<arith::SelectOp>(mask, a, b));
    return results;
  }

  FailureOr<Values> liftOp(mlir::Operation &op, Value mask) {
    Values operands = lifted(op.getOperands());
    if (auto branch = llvm::dyn_cast<scf::IfOp>(op)) {
      Values ifTrue = TRY(lift(*branch.thenBlock(), {}, both(mask, operands[0])));
      if (!branch.elseBlock())
        return Values();
      Values ifFalse = TRY(lift(*branch.elseBlock(), {}, both(mask, negated(operands[0]))));
      return select(operands[0], ifTrue, ifFalse);
    }
    if (auto loop = llvm::dyn_cast<scf::WhileOp>(op))
      return liftWhile(loop, operands, mask);
    if (auto loop = llvm::dyn_cast<scf::ForOp>(op))
      return liftFor(loop, operands, mask);

    bool makesTiles =
        llvm::any_of(op.getResultTypes(), [](mlir::Type type) { return tile::isTile(type); });
    if (makesTiles ||
        (!mlir::isMemoryEffectFree(&op) && !llvm::isa<tile::LoadOp, tile::AssertOp>(op)))
      return call["scalar_fn"].error()
             << "the function may only compute, load and assert, on scalars";
    if (llvm::isa<tile::HintOp>(op))
      return operands;
    if (operands.empty())
      return llvm::map_to_vector(builder.ir.clone(op)->getResults(),
                                 [&](Value scalar) { return everywhere(scalar); });

    mlir::Operation *copy = builder.ir.clone(op, tiles);
    for (Value result : copy->getResults())
      result.setType(tileOf(result));
    confine(copy, mask);
    return Values(copy->getResults());
  }

  /// Keeps an operation from failing at the elements that are outside the mask.
  void confine(mlir::Operation *op, Value mask) {
    mlir::OpBuilder::InsertionGuard guard(builder.ir);
    builder.ir.setInsertionPoint(op);
    if (auto load = llvm::dyn_cast<tile::LoadOp>(op)) {
      load.getMaskMutable().assign(load.getMask() ? both(mask, load.getMask()) : mask);
    } else if (llvm::isa<tile::AssertOp>(op)) {
      op->setOperand(0, builder.create<arith::OrIOp>(op->getOperand(0), negated(mask)));
    } else if (llvm::isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op)) {
      Value divisor = op->getOperand(1);
      Value one = builder.create<arith::ConstantIntOp>(mlir::getElementTypeOrSelf(divisor), 1);
      op->setOperand(1, select(mask, divisor, everywhere(one)).front());
    }
  }

  using Step = llvm::function_ref<FailureOr<Values>(ValueRange state, Value mask)>;

  /// The first value that `test` gives says which elements go on. The others keep their state.
  FailureOr<Values> repeat(Values state, Value mask, Step test, Step body) {
    state.push_back(mask);
    auto loop = builder.create<scf::WhileOp>(ValueRange(state).getTypes(), state);
    for (mlir::Region *region : loop.getRegions()) {
      mlir::Block *block = builder.newBlock();
      builder.adopt(*region, block);
      for (Value value : state)
        block->addArgument(value.getType(), value.getLoc());
      mlir::Block *parent = TRY(builder.enter(block));
      Values next(block->getArguments());
      ValueRange own = block->getArguments().drop_back();
      Value active = next.back();
      if (region == &loop.getBefore()) {
        next.back() = both(active, TRY(test(own, active)).front());
        Val any = TRY(call.evaluator.callWith(*call.evaluator.library.find("tl", "reduce_or"),
                                              {Tensor{next.back(), DType::Int1}, Val()}));
        builder.create<scf::ConditionOp>(any.as<Tensor>()->ir, next);
      } else {
        llvm::copy(select(active, TRY(body(own, active)), own), next.begin());
        builder.create<scf::YieldOp>(next);
      }
      builder.leave(parent);
    }
    return Values(loop.getResults().drop_back());
  }

  /// The frontend's `scf.while` passes its arguments on unchanged from its test to its body.
  FailureOr<Values> liftWhile(scf::WhileOp loop, const Values &initial, Value mask) {
    return repeat(
        initial, mask,
        [&](ValueRange state, Value active) { return lift(*loop.getBeforeBody(), state, active); },
        [&](ValueRange state, Value active) { return lift(*loop.getAfterBody(), state, active); });
  }

  FailureOr<Values> liftFor(scf::ForOp loop, ArrayRef<Value> operands, Value mask) {
    Values initial{operands[0]};
    llvm::append_range(initial, operands.drop_front(3));
    auto test = [&](ValueRange state, Value /*active*/) -> FailureOr<Values> {
      return Values{
          builder.create<arith::CmpIOp>(arith::CmpIPredicate::slt, state[0], operands[1])};
    };
    auto body = [&](ValueRange state, Value active) -> FailureOr<Values> {
      Values next = TRY(lift(*loop.getBody(), state, active));
      next.insert(next.begin(), builder.create<arith::AddIOp>(state[0], operands[2]));
      return next;
    };
    Values results = TRY(repeat(initial, mask, test, body));
    return Values(llvm::drop_begin(results));
  }

  Call &call;
  Builder &builder;
  Shape shape;
  mlir::IRMapping tiles;
};

FailureOr<Val> mapElementwise(Call &call) {
  Builder &builder = call.builder;
  llvm::SmallVector<Tensor> sources;
  for (const Argument &argument : call["args"].items())
    sources.push_back(TRY(argument.tensor()));
  if (sources.empty())
    return call["args"].mustBe("at least one tile");
  TRY(builder.broadcast(sources));
  constexpr int64_t largestPack = 64;
  int64_t pack = TRY(call["pack"].integer());
  if (pack < 1 || pack > largestPack || sources.front().size() % pack != 0)
    return call["pack"].mustBe("a divisor of the number of elements, up to " +
                               llvm::Twine(largestPack));

  // With a pack, the function takes the columns of a matrix that has one pack in each row.
  Shape shape(sources.front().shape());
  bool isMatrix = pack > 1 || shape.empty();
  Shape column = isMatrix ? Shape{sources.front().size() / pack, 1} : shape;
  mlir::Block *block = builder.newBlock();
  std::vector<Val> scalars;
  Values tiles;
  for (Tensor source : sources) {
    Tensor matrix = isMatrix ? builder.reshape(source, {column[0], pack}) : source;
    for (int64_t i = 0; i < pack; ++i) {
      scalars.emplace_back(builder.addArgument(block, source.dtype));
      tiles.push_back(pack > 1 ? builder.slice(matrix, {0, i}, {1, 1}, column).ir : matrix.ir);
    }
  }

  mlir::Block *parent = TRY(builder.enter(block));
  Argument function = call["scalar_fn"];
  Argument returned = function.with(TRY(call.evaluator.callWith(function.value, scalars)));
  llvm::SmallVector<Tensor> results;
  for (const Argument &item : returned.items()) {
    results.push_back(TRY(builder.toTensor(item.value)));
    if (results.back().dtype != results[(results.size() - 1) / pack * pack].dtype)
      return function.error()
             << "the values in each pack that the function returns must have one type";
  }
  if (results.size() % pack != 0)
    return function.error() << "the function must return " << pack << " values for each result";
  builder.create<tile::YieldOp>(
      llvm::map_to_vector(results, [](Tensor result) { return result.ir; }));
  builder.leave(parent);
  eraseUnusedValues(*block);

  Lifter lifter(call, column);
  Values columns =
      TRY(lifter.lift(*block, tiles, lifter.everywhere(builder.constant(1, DType::Int1).ir)));
  std::vector<Val> outputs;
  for (size_t first = 0; first < results.size(); first += pack) {
    Tensor matrix{columns[first], results[first].dtype};
    for (Value next : ArrayRef(columns).slice(first + 1, pack - 1))
      matrix = builder.concat(matrix, {next, matrix.dtype}, 1);
    outputs.emplace_back(builder.reshape(matrix, shape));
  }
  return returned.value.asTuple() ? Val::tuple(std::move(outputs)) : outputs.front();
}

constexpr Builtin rows[] = {{"tl.map_elementwise(scalar_fn, *args, pack=1)", mapElementwise}};

} // namespace

ArrayRef<Builtin> mapBuiltins() { return rows; }

} // namespace despina::frontend
