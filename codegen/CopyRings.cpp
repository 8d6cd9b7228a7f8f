// Rings that `cp.async` fills. Each thread keeps the offsets of the next slot to fill and the next
// to read, and each slot is one commit group.

#include "analysis/shared/SharedUses.h"
#include "codegen/Emitter.h"
#include "codegen/SharedAccess.h"
#include "codegen/hopper/BulkRings.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

static constexpr StringLiteral kFilling = "filling", kReading = "reading";

/// Defines an op's results as the buffers of the slot at a cursor, and moves the cursor on.
static void takeSlot(Emitter &e, Operation *op, StringRef cursor) {
  Value ring = op->getOperand(0);
  RingGeometry geometry(cast<RingType>(ring.getType()));
  llvm::Value *slot = e.scalar(ring);
  if (geometry.slotBytes < geometry.barrierOffset) {
    llvm::Value *variable = e.variable(ring, cursor);
    llvm::Value *offset = e.CreateLoad(e.getInt32Ty(), variable);
    llvm::Value *next = e.CreateAdd(offset, e.getInt32(geometry.slotBytes));
    llvm::Value *wraps = e.CreateICmpEQ(next, e.getInt32(geometry.barrierOffset));
    e.CreateStore(e.CreateSelect(wraps, e.getInt32(0), next), variable);
    slot = e.offset(slot, offset);
  }
  for (auto [buffer, offset] : llvm::zip(op->getResults(), geometry.bufferOffsets))
    e.define(buffer, e.offset(slot, offset));
}

static void emitCopyRingStep(Emitter &e, Operation *op) {
  if (auto ring = dyn_cast<RingOp>(op)) {
    e.define(ring, e.sharedAddress(ring));
    for (StringRef cursor : {kFilling, kReading})
      e.CreateStore(e.getInt32(0), e.variable(ring, cursor));
  } else if (isa<AcquireOp>(op)) {
    takeSlot(e, op, kFilling);
  } else if (isa<CommitOp>(op)) {
    e.ptxIf(nullptr, "cp.async.commit_group;");
  } else if (auto await = dyn_cast<AwaitOp>(op)) {
    e.ptxIf(nullptr, "cp.async.wait_group " + Twine(await.getPending()) + ";");
    if (llvm::any_of(await.getBuffers(), feedsWarpgroupDot))
      e.ptxIf(nullptr, "fence.proxy.async.shared::cta;");
    if (!isPerThread(await.getRing().getDefiningOp()))
      e.barrier();
    takeSlot(e, op, kReading);
  }
}

static void emitRingStep(Emitter &e, Operation *op) {
  bool isBulk = isBulkRing(isa<RingOp>(op) ? op->getResult(0) : op->getOperand(0));
  isBulk ? emitBulkRingStep(e, op) : emitCopyRingStep(e, op);
}

static void emitCopy(Emitter &e, CopyAsyncOp copy) {
  const Layout &layout = e.layout(copy.getPtr());
  SharedLayout shared(copy.getBuffer().getType());
  unsigned axis = copy.getAxis();
  unsigned run = std::min({copy.getRun(), copy.getMaskRun(), layout.runAlong(axis),
                           shared.runAlong(axis), kVectorBytes / shared.elementBytes()});
  unsigned bytes = run * shared.elementBytes();
  if (bytes < kBankBytes || layout.space().shape()[axis] % run) {
    e.error(copy) << "cp.async needs whole runs of at least four bytes";
    return;
  }

  // Only a 16-byte copy can bypass L1.
  StringRef cache = bytes == kVectorBytes && copy.getCache() != Cache::CA ? "cg" : "ca";
  LinearMap offsets = shared.byteOffsets(), threads = layout.threads().then(offsets);
  for (unsigned reg : e.liveRegisters(copy.getPtr())) {
    uint32_t index = layout.registers()(reg);
    if (layout.space().coordinate(index, axis) % run)
      continue;
    auto [to, toOffset] =
        e.splitAddress(swizzledAddress(e, e.scalar(copy.getBuffer()), threads, offsets(index)));
    auto [from, fromOffset] = e.splitAddress(e.element(copy.getPtr(), reg));
    Elements operands = {to, from};
    if (copy.getMask())
      operands.push_back(e.CreateNot(e.element(copy.getMask(), reg)));
    e.ptxIf(e.both(e.isOwner(layout), e.isReal(layout, reg)),
            llvm::formatv("cp.async.{0}.shared.global [$0+{1}], [$1+{2}], {3}{4};", cache, toOffset,
                          fromOffset, bytes, copy.getMask() ? ", $2" : ""),
            operands);
  }
}

void despina::addCopyRingRules(Rules &rules) {
  rules.add<RingOp>(emitRingStep);
  rules.add<AcquireOp>(emitRingStep);
  rules.add<CommitOp>(emitRingStep);
  rules.add<AwaitOp>(emitRingStep);
  rules.add<ReleaseOp>(emitRingStep);
  rules.add<PostOp>(emitBulkRingStep);
  rules.add<CollectOp>(emitBulkRingStep);
  rules.add<CopyAsyncOp>(emitCopy);
}
