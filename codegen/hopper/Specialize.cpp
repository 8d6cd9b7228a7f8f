// `tile.specialize`: a warpgroup is added, which runs the producers and gives most of its registers
// to the consumers.

#include "analysis/Resources.h"
#include "codegen/hopper/BulkRings.h"
#include "codegen/hopper/Turns.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

void emitProducer(Emitter &e, Region &producer, unsigned warp) {
  unsigned threads = SpecializeOp::threadsOf(producer);
  auto run = [&] {
    e.emitBlock(producer.front());
    // The other block of a cluster goes on arriving at this one's barriers.
    SetVector<Value> rings;
    if (e.info().clusterSize > 1)
      producer.walk([&](AcquireOp step) { rings.insert(step.getRing()); });
    for (Value ring : rings)
      asOneThread(e, producer, [&] { drainRing(e, ring); });
    if (threads > 1)
      e.ptxIf(nullptr, "cp.async.wait_all;");
  };
  if (threads > kWarpSize)
    return run();
  e.emitIf(e.CreateICmpEQ(e.uniformWarpId(), e.getInt32(e.options().numWarps + warp)),
           [&] { e.emitIf(threads == 1 ? electOne(e) : e.getTrue(), run); });
}

void emitSpecialize(Emitter &e, SpecializeOp op) {
  e.info().threads += kGroupWarps * kWarpSize;
  if (op.getLaunchRegisters())
    e.limitRegisters(*op.getLaunchRegisters());
  auto trade = [&](StringRef direction, std::optional<unsigned> count) {
    if (count)
      e.ptxIf(nullptr, "setmaxnreg." + direction + ".sync.aligned.u32 " + Twine(*count) + ";");
  };

  // The rings' barriers must be seen by the copy engine, and by every thread that will use them.
  bool clustered = e.info().clusterSize > 1;
  e.ptxIf(nullptr, "fence.mbarrier_init.release.cluster;");
  e.ptxIf(nullptr, clustered
                       ? "barrier.cluster.arrive.relaxed.aligned;\n\tbarrier.cluster.wait.aligned;"
                       : "bar.sync 0;");

  auto produce = [&] {
    trade("dec", op.getProducerRegisters());
    for (auto [warp, producer] : llvm::enumerate(op.getProducers()))
      emitProducer(e, producer, warp);
    return Elements();
  };
  auto consume = [&] {
    trade("inc", op.getConsumerRegisters());
    bool takesTurns = false, stores = false;
    op.walk([&](Operation *inner) {
      takesTurns |= isa<WarpgroupDotOp>(inner) && cast<WarpgroupDotOp>(inner).getBeginsTurn();
      stores |= isa<StoreViewOp>(inner);
    });
    if (takesTurns)
      grantFirstTurn(e);
    e.emitBlock(op.getConsumer().front());
    if (stores)
      e.ptxIf(nullptr, "cp.async.bulk.wait_group.read 0;");
    return Elements();
  };
  e.emitIfElse(e.CreateICmpUGE(e.uniformWarpId(), e.getInt32(e.options().numWarps)), produce,
               consume);
}

} // namespace

void despina::addSpecializeRules(Rules &rules) { rules.add<SpecializeOp>(emitSpecialize); }
