#include "passes/tiling/Combiner.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {

bool Combiner::isElementwise() const {
  auto check = [](Operation *op) {
    bool isArithmetic = tile::isElementwise(op) && isMemoryEffectFree(op) && !isa<HintOp>(op);
    return isArithmetic || isa<arith::ConstantOp, scf::IfOp, scf::YieldOp, YieldOp>(op)
               ? WalkResult::advance()
               : WalkResult::interrupt();
  };
  return !block.walk(check).wasInterrupted();
}

/// Does on tiles like `model` what a block does on scalars. Both sides of a branch are computed.
static Values vectorize(Builder &builder, Block &block, IRMapping &tiles, Type model) {
  auto tileOf = [&](Value value) {
    value = tiles.lookupOrDefault(value);
    return isTile(value)
               ? value
               : builder.createOrFold<SplatOp>(withElement(model, value.getType()), value);
  };
  for (Operation &op : block.without_terminator()) {
    if (isa<arith::ConstantOp>(op)) {
      builder.clone(op, tiles);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      if (!branch.getNumResults())
        continue;
      Values yes = vectorize(builder, *branch.thenBlock(), tiles, model);
      Values no = vectorize(builder, *branch.elseBlock(), tiles, model);
      for (auto [result, a, b] : llvm::zip(branch.getResults(), yes, no))
        tiles.map(
            result,
            arith::SelectOp::create(builder, tileOf(branch.getCondition()), a, b).getResult());
    } else {
      auto types = llvm::map_to_vector(op.getResultTypes(),
                                       [&](Type type) { return withElement(model, type); });
      tiles.map(
          op.getResults(),
          clone(builder, &op, types, llvm::map_to_vector(op.getOperands(), tileOf))->getResults());
    }
  }
  return llvm::map_to_vector(block.getTerminator()->getOperands(), tileOf);
}

Values Combiner::operator()(Builder &builder, ValueRange earlier, ValueRange later) const {
  IRMapping tiles;
  tiles.map(block.getArguments().take_front(earlier.size()), earlier);
  tiles.map(block.getArguments().take_back(later.size()), later);
  return vectorize(builder, block, tiles, earlier[0].getType());
}

Operation *Combiner::onlyOp() const {
  Operation *op = &block.front();
  bool isOnly = block.getNumArguments() == 2 && op->getNumOperands() == 2 &&
                op->getNumResults() == 1 &&
                block.getTerminator()->getOperand(0) == op->getResult(0) &&
                std::is_permutation(op->operand_begin(), op->operand_end(), block.args_begin());
  return isOnly ? op : nullptr;
}

TypedAttr Combiner::identity() const {
  Operation *op = onlyOp();
  if (isa_and_nonnull<arith::AddFOp>(op))
    return FloatAttr::get(op->getResult(0).getType(), -0.0);
  if (isa_and_nonnull<arith::MaxNumFOp, arith::MinNumFOp>(op))
    return FloatAttr::get(op->getResult(0).getType(), std::numeric_limits<double>::quiet_NaN());
  return op ? arith::getNeutralElement(op).value_or(nullptr) : nullptr;
}

static bool isIdempotent(Operation *op) {
  return isa<arith::MaxNumFOp, arith::MinNumFOp, arith::MaximumFOp, arith::MinimumFOp,
             arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp, arith::MinUIOp, arith::AndIOp,
             arith::OrIOp>(op);
}

bool Combiner::canRepeat() const {
  Operation *op = onlyOp();
  // A narrower type could not hold the count.
  return op && (isIdempotent(op) || (isa<arith::AddIOp, arith::AddFOp>(op) &&
                                     op->getResult(0).getType().getIntOrFloatBitWidth() >= 32));
}

Value Combiner::repeat(Builder &builder, Value tile, Value count) const {
  if (isIdempotent(onlyOp()))
    return tile;
  Type element = getElementTypeOrSelf(tile);
  if (isa<FloatType>(element))
    count = arith::SIToFPOp::create(builder, element, count);
  else if (element != count.getType())
    count = arith::ExtSIOp::create(builder, element, count);
  count = SplatOp::create(builder, tile.getType(), count);
  return isa<FloatType>(element) ? apply<arith::MulFOp>(builder, tile, count)
                                 : apply<arith::MulIOp>(builder, tile, count);
}

} // namespace despina::tiling
