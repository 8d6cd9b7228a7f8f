#include "passes/tiling/Rereads.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {

Rereads::Rereads(func::FuncOp kernel) : aliasing(kernel) {
  unsigned next = 0;
  kernel.walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      positions[op].first = ++next;
    positions[op].second = next;
    std::optional<Access> access = Access::of(op);
    if (access && (access->writes || aliasing.synchronizes(op)))
      hazards.push_back(op);
  });
}

bool Rereads::isUnchanged(LoadOp load, Operation *site, bool isInPlace) {
  if (load.getIsVolatile())
    return false;
  // In a loop that the load is outside of, everything comes before the site's next turn.
  Operation *repeated = nullptr;
  for (Operation *op = site->getParentOp(); !op->isAncestor(load); op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op))
      repeated = op;
  unsigned first = positions.at(load).first, last = positions.at(repeated ? repeated : site).second;

  auto isEarlier = [&](Operation *op) { return positions.at(op).first <= first; };
  for (Operation *op : llvm::make_range(llvm::partition_point(hazards, isEarlier), hazards.end())) {
    if (positions.at(op).first > last)
      break;
    // An atomic may release a lock, and let another program write what this one had read.
    if (!isa<StoreOp>(op) && (aliasing.synchronizes(op) || aliasing.isWritten(load.getPtr())) &&
        (op != site || repeated))
      return false;
    Aliasing::Overlap overlap = aliasing.overlapOf(load, op);
    bool isOwnPiece = overlap == Aliasing::Overlap::InPlace && op == site && isInPlace && !repeated;
    if (overlap != Aliasing::Overlap::None && !isOwnPiece)
      return false;
  }
  return true;
}

} // namespace despina::tiling
