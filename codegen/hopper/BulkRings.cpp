#include "codegen/hopper/BulkRings.h"

#include "analysis/shared/SharedUses.h"
#include "codegen/SharedAccess.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// A thread's place in a ring: a slot, and whether it has been round an odd number of times.
class Cursor {
public:
  static Cursor filling(Emitter &e, Value ring) { return {e, ring, "filling"}; }
  static Cursor reading(Emitter &e, Value ring) { return {e, ring, "reading"}; }
  static Cursor releasing(Emitter &e, Value ring) { return {e, ring, "releasing"}; }

  llvm::Value *full() const { return barrierOf(slot, 0); }
  llvm::Value *empty() const { return barrierOf(slot, 8); }

  void awaitFull() const { wait(full(), lap); }
  /// The phase before a barrier's first counts as complete, so the first lap does not wait.
  void awaitEmpty() const { wait(empty(), e.CreateXor(lap, 1)); }

  llvm::Value *start() const {
    return e.offset(e.scalar(ring), e.CreateMul(slot, e.getInt32(geometry.slotBytes)));
  }
  void defineBuffers(ValueRange buffers) const {
    for (auto [buffer, offset] : llvm::zip(buffers, geometry.bufferOffsets))
      e.define(buffer, e.offset(start(), offset));
  }

  void advance() const {
    llvm::Value *next = e.CreateAdd(slot, e.getInt32(1));
    llvm::Value *wraps =
        e.CreateICmpEQ(next, e.getInt32(cast<RingType>(ring.getType()).getStages()));
    e.CreateStore(e.CreateSelect(wraps, e.getInt32(0), next), slotVariable);
    e.CreateStore(e.CreateXor(lap, e.CreateZExt(wraps, e.getInt32Ty())), lapVariable);
  }

  llvm::Value *barrierOf(llvm::Value *number, unsigned within) const {
    llvm::Value *bytes = e.CreateMul(number, e.getInt32(RingGeometry::kBarrierBytes));
    return e.offset(e.offset(e.scalar(ring), bytes), geometry.barrierOffset + within);
  }

private:
  Cursor(Emitter &e, Value ring, const std::string &name)
      : e(e), ring(ring), geometry(cast<RingType>(ring.getType())),
        slotVariable(e.variable(ring, name)), lapVariable(e.variable(ring, name + " lap")),
        slot(e.CreateLoad(e.getInt32Ty(), slotVariable)),
        lap(e.CreateLoad(e.getInt32Ty(), lapVariable)) {}

  void wait(llvm::Value *barrier, llvm::Value *parity) const {
    e.ptxIf(nullptr,
            "{\n\t.reg .pred done;\nretry:\n"
            "\tmbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;\n"
            "\t@!done bra retry;\n\t}",
            {barrier, parity});
  }

  Emitter &e;
  Value ring;
  RingGeometry geometry;
  llvm::Value *slotVariable, *lapVariable, *slot, *lap;
};

template <typename Copy>
bool isFilledBy(Value buffer) {
  return llvm::any_of(buffer.getUsers(), llvm::IsaPred<Copy>);
}

/// The producers that copy into any slot of a ring in that way.
template <typename Copy>
SetVector<Region *> fillersOf(Value ring) {
  SetVector<Region *> fillers;
  for (Operation *user : ring.getUsers())
    if (isa<AcquireOp>(user) && llvm::any_of(user->getResults(), isFilledBy<Copy>))
      fillers.insert(&producerOf(user));
  return fillers;
}

/// At each slot, every thread arrives of a producer that uses `cp.async` on the ring, and one more
/// of each that uses the copy engine.
unsigned arrivalsAt(Value ring) {
  unsigned arrivals = fillersOf<CopyViewOp>(ring).size();
  for (Region *filler : fillersOf<CopyAsyncOp>(ring))
    arrivals += SpecializeOp::threadsOf(*filler);
  return arrivals;
}

/// `tile.specialize` makes the barriers visible to the other threads.
void initialize(Emitter &e, RingOp ring) {
  // ptxas would read a special register for the base on every trip. Adding what the alignment takes
  // away again makes it a value to keep.
  llvm::Value *base =
      e.CreateAdd(e.CreatePtrToInt(e.sharedBase(), e.getInt32Ty()), e.uniformWarpId());
  base = e.CreateIntToPtr(e.CreateAnd(base, -kSharedAlignment), e.sharedBase()->getType());
  e.define(ring, e.offset(base, *attr::kSharedOffset.of(ring)));
  Cursor cursor = Cursor::filling(e, ring);
  unsigned arrivals = arrivalsAt(ring);
  unsigned consumers = e.options().numWarps * e.info().clusterSize;
  if (llvm::any_of(ring->getUsers(), llvm::IsaPred<PostOp>))
    arrivals = e.options().numWarps, consumers = 1;
  e.emitIf(e.CreateICmpEQ(e.uniformWarpId(), e.getInt32(0)), [&] {
    e.emitIf(electOne(e), [&] {
      for (unsigned slot = 0; slot < ring.getType().getStages(); ++slot)
        for (auto [within, count] : {std::pair(0, arrivals), std::pair(8, consumers)})
          e.ptxIf(nullptr, "mbarrier.init.shared::cta.b64 [$0], " + Twine(count) + ";",
                  cursor.barrierOf(e.getInt32(slot), within));
    });
  });
}

void acquire(Emitter &e, AcquireOp op) {
  Cursor cursor = Cursor::filling(e, op.getRing());
  // A thread that nothing waits for could fall a whole lap behind, and miss its phase.
  bool allWait = fillersOf<CopyAsyncOp>(op.getRing()).contains(&producerOf(op));
  if (allWait)
    cursor.awaitEmpty();
  int64_t bytes = 0;
  for (Value buffer : op.getBuffers())
    if (isFilledBy<CopyViewOp>(buffer))
      bytes += llvm::product_of(shapeOf(buffer)) * elementBytes(buffer.getType());
  if (fillersOf<CopyViewOp>(op.getRing()).contains(&producerOf(op)))
    asOneThread(e, producerOf(op), [&] {
      if (!allWait)
        cursor.awaitEmpty();
      e.ptxIf(nullptr,
              bytes ? "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], " +
                          std::to_string(bytes) + ";"
                    : "mbarrier.arrive.shared::cta.b64 _, [$0];",
              cursor.full());
    });
  cursor.defineBuffers(op.getBuffers());
}

/// One lane speaks for its warp.
void arrive(Emitter &e, llvm::Value *barrier) {
  e.ptxIf(nullptr, "bar.warp.sync -1;");
  e.ptxIf(e.CreateIsNull(e.laneId()), "mbarrier.arrive.shared::cta.b64 _, [$0];", barrier);
}

void release(Emitter &e, ReleaseOp op) {
  Cursor cursor = Cursor::releasing(e, op.getRing());
  if (e.info().clusterSize == 1) {
    arrive(e, cursor.empty());
  } else {
    // Lane r of each warp tells block r of the cluster.
    e.ptxIf(nullptr, "bar.warp.sync -1;");
    llvm::Value *tells = e.CreateICmpULT(e.laneId(), e.getInt32(e.info().clusterSize));
    llvm::Value *remote = e.ptx("mapa.shared::cluster.u32 $0, $1, $2;", e.getInt32Ty(),
                                {cursor.empty(), e.CreateAnd(e.laneId(), 1)}, Effects::None)[0];
    e.ptxIf(tells, "mbarrier.arrive.shared::cluster.b64 _, [$0];", remote);
  }
  cursor.advance();
}

SharedLayout mailLayoutOf(Value ring) {
  return SharedLayout(cast<BufferType>(cast<RingType>(ring.getType()).getBuffers().front()));
}

void post(Emitter &e, PostOp op) {
  Cursor cursor = Cursor::filling(e, op.getRing());
  cursor.awaitEmpty();
  writeShared(e, cursor.start(), mailLayoutOf(op.getRing()), e.layout(op.getValue()),
              [&](unsigned reg) { return e.element(op.getValue(), reg); });
  arrive(e, cursor.full());
  cursor.advance();
}

void collect(Emitter &e, CollectOp op) {
  Cursor cursor = Cursor::reading(e, op.getRing());
  cursor.awaitFull();
  readShared(e, cursor.start(), mailLayoutOf(op.getRing()), e.layout(op),
             e.elementType(op.getType()),
             [&](unsigned reg, llvm::Value *value) { e.define(op, reg, value); });
  arrive(e, cursor.empty());
  cursor.advance();
}

} // namespace

void despina::emitBulkRingStep(Emitter &e, Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](RingOp ring) { initialize(e, ring); })
      .Case([&](AcquireOp step) { acquire(e, step); })
      .Case([&](CommitOp step) {
        Cursor cursor = Cursor::filling(e, step.getRing());
        if (fillersOf<CopyAsyncOp>(step.getRing()).contains(&producerOf(step)))
          e.ptxIf(nullptr, "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$0];", cursor.full());
        cursor.advance();
      })
      .Case([&](ReleaseOp step) { release(e, step); })
      .Case([&](PostOp step) { post(e, step); })
      .Case([&](CollectOp step) { collect(e, step); })
      .Case([&](AwaitOp step) {
        Cursor cursor = Cursor::reading(e, step.getRing());
        cursor.awaitFull();
        if (!fillersOf<CopyAsyncOp>(step.getRing()).empty() && feedsWarpgroupDot(step.getRing()))
          e.ptxIf(nullptr, "fence.proxy.async.shared::cta;");
        cursor.defineBuffers(step.getBuffers());
        cursor.advance();
      });
}

llvm::Value *despina::fullBarrierToFill(Emitter &e, Value ring) {
  return Cursor::filling(e, ring).full();
}

void despina::drainRing(Emitter &e, Value ring) {
  for (unsigned slot = 0; slot < cast<RingType>(ring.getType()).getStages(); ++slot) {
    Cursor cursor = Cursor::filling(e, ring);
    cursor.awaitEmpty();
    cursor.advance();
  }
}

llvm::Value *despina::electOne(Emitter &e) {
  return e.ptx("elect.sync _|$0, -1;", e.getInt1Ty(), {}, Effects::Ordered)[0];
}

Region &despina::producerOf(Operation *op) {
  return isa<SpecializeOp>(op->getParentOp()) ? *op->getParentRegion()
                                              : producerOf(op->getParentOp());
}

void despina::asOneThread(Emitter &e, Region &producer, function_ref<void()> emit) {
  unsigned threads = SpecializeOp::threadsOf(producer);
  if (threads == 1)
    return emit();
  llvm::Value *leads = threads == kWarpSize
                           ? e.getTrue()
                           : e.CreateICmpEQ(e.uniformWarpId(), e.getInt32(e.options().numWarps));
  e.emitIf(leads, [&] {
    e.emitIf(electOne(e), emit);
    e.ptxIf(nullptr, "bar.warp.sync -1;");
  });
}
