#include "analysis/shared/SharedUses.h"

#include "analysis/shared/Scratch.h"
#include "ir/SharedLayout.h"

using namespace mlir;
using namespace despina;

Footprint Footprint::of(Operation *op) {
  if (auto stage = dyn_cast<tile::StageOp>(op)) {
    SharedLayout layout(stage.getType());
    return {layout.sizeInBytes(), layout.alignment()};
  }
  if (auto ring = dyn_cast<tile::RingOp>(op)) {
    RingGeometry geometry(ring.getType());
    return {ring.getBulk() ? geometry.totalBytes : geometry.barrierOffset, geometry.alignment};
  }
  if (auto scratch = dyn_cast<tile::ScratchOp>(op); scratch && scratch.getShared())
    return {unsigned(scratch.getCount() * tile::elementBytes(scratch.getType().getPointee()))};
  unsigned bytes = scratchBytes(op);
  return {bytes, kVectorBytes, bytes != 0};
}

SetVector<Value> despina::aliasesOf(Value memory) {
  SetVector<Value> aliases;
  aliases.insert(memory);
  for (unsigned next = 0; next < aliases.size(); ++next) {
    for (OpOperand &use : aliases[next].getUses()) {
      Operation *user = use.getOwner();
      // Control flow passes a value on as it is; any other op may derive another from it.
      bool isYield = user->hasTrait<OpTrait::IsTerminator>();
      Operation *holder = isYield ? user->getParentOp() : user;
      auto add = [&](ValueRange values) {
        for (Value value : values)
          if (holder->getNumRegions()
                  ? value.getType() == use.get().getType()
                  : isa<tile::BufferType, tile::PointerType>(getElementTypeOrSelf(value)))
            aliases.insert(value);
      };
      add(holder->getResults());
      for (Region &region : holder->getRegions())
        add(region.getArguments());
    }
  }
  return aliases;
}

llvm::SmallSetVector<Operation *, 2> despina::emittersOf(Operation *op) {
  llvm::SmallSetVector<Operation *, 2> emitters;
  SetVector<Operation *> reached;
  reached.insert(op);
  for (unsigned next = 0; next < reached.size(); ++next) {
    if (Operation *at = reached[next]; attr::kFused.isOn(at))
      reached.insert_range(at->getUsers());
    else
      emitters.insert(at);
  }
  return emitters;
}

bool despina::feedsWarpgroupDot(Value memory) {
  return llvm::any_of(aliasesOf(memory), [](Value alias) {
    return llvm::any_of(alias.getUsers(), llvm::IsaPred<tile::WarpgroupDotOp>);
  });
}

bool despina::synchronizesItself(tile::RingOp ring) {
  return ring.getBulk() || llvm::any_of(ring->getUsers(), llvm::IsaPred<tile::StoreViewOp>);
}
