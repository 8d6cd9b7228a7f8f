#include "passes/schedule/Schedule.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// The ops by which a reduction goes into a value that its loop carries and does not otherwise
/// read, and that value's position.
static std::optional<unsigned> tallyOf(ReduceOp reduce, SmallVectorImpl<Operation *> &chain) {
  auto loop = cast<scf::ForOp>(reduce->getParentOp());
  for (Operation *op = reduce; op->getNumResults() == 1 && op->hasOneUse();) {
    OpOperand &use = *op->use_begin();
    op = use.getOwner();
    if (op == loop.getBody()->getTerminator()) {
      Value carried = loop.getRegionIterArg(use.getOperandNumber());
      if (carried.hasOneUse() && llvm::is_contained(chain, *carried.user_begin()))
        return use.getOperandNumber();
    }
    if (op->getBlock() != loop.getBody() || !isPure(op) ||
        !(isElementwise(op) || isa<ReshapeOp>(op)))
      break;
    chain.push_back(op);
  }
  return std::nullopt;
}

/// Gives the reduction across lanes, which takes the place of the whole.
static Operation *split(ReduceOp reduce, int64_t inner) {
  ImplicitLocOpBuilder b(reduce.getLoc(), reduce);
  Value tile = reduce->getOperand(0);
  Type element = getElementTypeOrSelf(tile);
  Layout flat = layoutOf(tile);
  SmallVector<int64_t> shape(shapeOf(tile));
  shape.back() /= inner;
  shape.push_back(inner);
  Layout folded(IndexSpace(shape), flat.lanes(), flat.warps());
  tile = ReshapeOp::create(b, folded.tileOf(element), tile);
  for (unsigned axis : {reduce.getAxis(), reduce.getAxis() + 1}) {
    shape[axis] = 1;
    auto part = cast<ReduceOp>(b.clone(*reduce));
    part->setOperand(0, tile);
    part.setAxis(axis);
    tile = part.getResult(0);
    tile.setType(folded.project(shape).tileOf(element));
  }
  reduce->replaceAllUsesWith(ReshapeOp::create(b, reduce.getResult(0).getType(), tile));
  reduce.erase();
  return tile.getDefiningOp();
}

SmallVector<unsigned> despina::splitTallies(scf::ForOp loop) {
  SmallVector<unsigned> positions;
  for (ReduceOp reduce : llvm::to_vector(loop.getOps<ReduceOp>())) {
    SmallVector<Operation *> chain;
    std::optional<unsigned> position = tallyOf(reduce, chain);
    Layout layout = layoutOf(reduce->getOperand(0));
    uint32_t along = layout.space().mask(reduce.getAxis());
    int64_t inner = std::bit_floor(layout.lanes().support() & along) * 2;
    int64_t extent = layout.space().shape().back();
    if (!position || reduce.getAxis() + 1 != layout.space().rank() || !inner || inner >= extent ||
        extent % inner || layout.warps().support() & along)
      continue;
    // Last in the block, they are the last of the late ops to start.
    Operation *across = split(reduce, inner);
    chain.insert(chain.begin(), {across, *across->user_begin()});
    for (Operation *op : chain)
      op->moveBefore(loop.getBody()->getTerminator());
    positions.push_back(*position);
  }
  return positions;
}
