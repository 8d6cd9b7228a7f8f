#include "analysis/shared/SharedPlacement.h"

#include "analysis/Resources.h"

using namespace mlir;
using namespace despina;

SharedPlacement::SharedPlacement(ModuleOp module, const DenseSet<Operation *> &absent) {
  unsigned position = 0;
  module.walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      spans[op].first = position++;
    if (stage.isAfterAllRegions())
      spans[op].second = position++;
  });

  module.walk([&](Operation *op) {
    Entry entry{op, Footprint::of(op), spans[op].first, spans[op].second};
    if (!entry.footprint.bytes || absent.contains(op))
      return;
    if (auto ring = dyn_cast<tile::RingOp>(op); ring && synchronizesItself(ring))
      std::tie(entry.first, entry.last) = spans[module];
    else if (!entry.footprint.isScratch)
      for (Value alias : aliasesOf(op->getResult(0)))
        for (Operation *user : alias.getUsers())
          for (Operation *emitter : emittersOf(user))
            extend(entry, emitter);
    entries.push_back(entry);
  });

  // Reusing bytes costs a barrier, so small owners keep theirs while that costs no occupancy.
  KernelOptions options = KernelOptions::of(module);
  pack(0);
  unsigned blocks = residentBlocks(options.target, options.numWarps, bytes);
  for (unsigned privateUpTo : {4096, 512, 0}) {
    pack(privateUpTo);
    if (blocks && residentBlocks(options.target, options.numWarps, bytes) >= blocks)
      break;
  }
}

void SharedPlacement::extend(Entry &entry, Operation *user) const {
  // A loop that uses the bytes, or carries them, needs them on every trip.
  if (user->hasTrait<OpTrait::IsTerminator>() && isa<LoopLikeOpInterface>(user->getParentOp()))
    user = user->getParentOp();
  for (Operation *loop = user; !loop->isAncestor(entry.owner); loop = loop->getParentOp())
    if (isa<LoopLikeOpInterface>(loop))
      user = loop;
  entry.first = std::min(entry.first, spans.lookup(user).first);
  entry.last = std::max(entry.last, spans.lookup(user).second);
}

void SharedPlacement::pack(unsigned privateUpTo) {
  llvm::sort(entries, [](const Entry &a, const Entry &b) {
    return std::tie(b.footprint.alignment, b.footprint.bytes, a.first) <
           std::tie(a.footprint.alignment, a.footprint.bytes, b.first);
  });
  bytes = 0;
  for (auto [count, entry] : llvm::enumerate(entries)) {
    SmallVector<std::pair<unsigned, unsigned>> taken;
    for (const Entry &other : ArrayRef(entries).take_front(count))
      if ((entry.first <= other.last && other.first <= entry.last) ||
          std::min(entry.footprint.bytes, other.footprint.bytes) <= privateUpTo)
        taken.emplace_back(other.offset, other.end());
    llvm::sort(taken);

    entry.offset = 0;
    for (auto [start, end] : taken)
      if (start < entry.end() && entry.offset < end)
        entry.offset = llvm::alignTo(end, entry.footprint.alignment);
    bytes = std::max(bytes, entry.end());
  }
}

unsigned SharedPlacement::peakDuring(Operation *op) const {
  auto [first, last] = spans.lookup(op);
  unsigned peak = 0;
  for (const Entry &entry : entries) {
    unsigned position = std::clamp(entry.first, first, last), live = 0;
    for (const Entry &other : entries)
      if (other.first <= position && position <= other.last)
        live += llvm::alignTo(other.footprint.bytes, other.footprint.alignment);
    peak = std::max(peak, live);
  }
  return peak;
}
