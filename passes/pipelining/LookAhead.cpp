#include "passes/pipelining/LookAhead.h"

#include "ir/Options.h"

using namespace mlir;
using namespace despina;

static bool readsConstantMemory(Operation *op) {
  auto load = dyn_cast<tile::LoadOp>(op);
  return load && load.getReadOnly() && !load.getIsVolatile();
}

StringRef despina::obstacleToLookingAhead(tile::LoadOp load, scf::ForOp loop) {
  if (!readsConstantMemory(load))
    return load.getIsVolatile() ? "it is volatile" : "the launch may write its array";
  return obstacleToForeseeing(load, loop);
}

StringRef despina::obstacleToForeseeing(tile::LoadOp load, scf::ForOp loop) {
  SetVector<Value> needed(load->operand_begin(), load->operand_end());
  for (unsigned next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    if (value == loop.getInductionVar() || loop.isDefinedOutsideOfLoop(value))
      continue;
    Operation *op = value.getDefiningOp();
    if (!op)
      return "its address or mask depends on what earlier trips computed";
    if (op->getNumRegions() || !(isMemoryEffectFree(op) || readsConstantMemory(op)))
      return "its address or mask cannot be computed ahead of its trip";
    needed.insert_range(op->getOperands());
  }
  return {};
}

bool despina::isInSparseLaunch(scf::ForOp loop) {
  KernelOptions options = KernelOptions::of(loop);
  // `add-warps` may have filled blocks that were counted as small.
  return options.isEnabled("deepen-pipelines") &&
         isAtMost(options.numWarps < kSparseWarps ? Crowding::Sparse : Crowding::Alone, loop);
}

FutureTrip::FutureTrip(OpBuilder &builder, scf::ForOp loop, unsigned distance)
    : builder(builder), loop(loop) {
  using Predicate = arith::CmpIPredicate;
  ImplicitLocOpBuilder b(loop.getLoc(), builder);
  bool isInside = builder.getInsertionBlock() == loop.getBody();
  Value now = isInside ? loop.getInductionVar() : loop.getLowerBound();
  Value stop = loop.getUpperBound(), step = loop.getStep();
  unsigned bits = now.getType().getIntOrFloatBitWidth();
  auto constant = [&](const APInt &value) -> Value {
    return arith::ConstantOp::create(b, b.getIntegerAttr(now.getType(), value));
  };

  Value stride = b.createOrFold<arith::MulIOp>(step, constant(APInt(bits, distance)));
  values.map(loop.getInductionVar(), b.createOrFold<arith::AddIOp>(now, stride));

  // `now + stride` may wrap, and so may the stride. What is left of the range does not.
  APInt most = APInt::getMaxValue(bits);
  Value fits = b.createOrFold<arith::CmpIOp>(Predicate::ule, step,
                                             constant(most.udiv(std::max(distance, 1u))));
  exists =
      b.createOrFold<arith::CmpIOp>(Predicate::ugt, b.createOrFold<arith::SubIOp>(stop, now),
                                    b.createOrFold<arith::SelectOp>(fits, stride, constant(most)));
  if (!isInside)
    exists = b.createOrFold<arith::AndIOp>(
        exists, b.createOrFold<arith::CmpIOp>(
                    loop.getUnsignedCmp() ? Predicate::ult : Predicate::slt, now, stop));
}

Value FutureTrip::valueOf(Value value) {
  if (!value || loop.isDefinedOutsideOfLoop(value))
    return value;
  if (Value known = values.lookupOrNull(value))
    return known;

  // A promise about a value holds only on trips that happen, and has been put to use by now.
  Operation *op = value.getDefiningOp();
  if (auto hint = dyn_cast<tile::HintOp>(op))
    return valueOf(hint.getSource());
  for (Value operand : op->getOperands())
    values.map(operand, valueOf(operand));
  auto load = dyn_cast<tile::LoadOp>(op);
  Value mask = load ? maskOf(load) : nullptr;
  Operation *copy = builder.clone(*op, values);
  if (load)
    cast<tile::LoadOp>(copy).getMaskMutable().assign(mask);
  return values.lookup(value);
}

Value FutureTrip::maskOf(tile::LoadOp load) {
  Value mask = valueOf(load.getMask()), all = exists;
  if (tile::isTile(load.getPtr()))
    all = tile::SplatOp::create(builder, load.getLoc(), tile::maskTypeOf(load.getType()), exists);
  return mask ? arith::AndIOp::create(builder, load.getLoc(), mask, all) : all;
}

void despina::issueEarly(Operation *first, scf::ForOp loop) {
  // Anything with an effect may be what makes the loads safe: an assertion, or a wait for a flag.
  auto canPass = [](Operation *op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    return !isa<LoopLikeOpInterface>(op) &&
           (isMemoryEffectFree(op) || isa<tile::StageOp>(op) || (load && !load.getIsVolatile()));
  };
  Operation *top = first;
  while (top->getPrevNode() && canPass(top->getPrevNode()))
    top = top->getPrevNode();

  // Going backward, an op that nothing early needs sinks to the loop.
  DenseSet<Operation *> early;
  auto keep = [&](Operation *op) {
    op->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        early.insert(operand.getDefiningOp());
    });
  };
  for (Operation *op = first; op != loop; op = op->getNextNode())
    keep(op);
  Operation *late = loop;
  SmallVector<Operation *> passed;
  for (Operation *op = top; op != first; op = op->getNextNode())
    passed.push_back(op);
  for (Operation *op : llvm::reverse(passed)) {
    if (early.contains(op))
      keep(op);
    else
      op->moveBefore(std::exchange(late, op));
  }
}

void despina::eraseDeadOps(scf::ForOp loop) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*loop.getBody())))
    if (isOpTriviallyDead(&op))
      op.erase();
}
