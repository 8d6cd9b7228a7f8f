// `tile.specialize`: a warpgroup is added, whose registers go to the consumers and of which one
// thread runs the producer.

#include "codegen/hopper/BulkRings.h"
#include "codegen/hopper/Turns.h"
#include "passes/hopper/RingSizes.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

constexpr unsigned kGroupThreads = 4 * kWarpSize;

/// For each thread. All start with `atLaunch`, and then trade in steps of eight.
struct RegisterShares {
  RegisterShares(unsigned consumerGroups, unsigned blocks) {
    // A multiprocessor has 512 registers for each of a warpgroup's threads.
    unsigned groups = consumerGroups + 1;
    atLaunch = llvm::alignDown(512 / (groups * blocks), 8);
    producer = consumerGroups == 2 ? 40 : 32;
    consumer = llvm::alignDown((atLaunch * groups - producer) / consumerGroups, 8);
  }
  bool needsTrading() const { return atLaunch < 256; }

  unsigned atLaunch, producer, consumer;
};

void emitSpecialize(Emitter &e, SpecializeOp op) {
  unsigned groups = e.tileThreads() / kGroupThreads;
  bool inPairs =
      groups == 1 && e.info().sharedBytes <= kHalfSharedBytes && !isAtMost(Crowding::Alone, op);
  RegisterShares shares(groups, inPairs ? 2 : 1);
  e.info().threads += kGroupThreads;
  if (shares.needsTrading())
    e.limitRegisters(shares.atLaunch);
  auto trade = [&](StringRef direction, unsigned count) {
    if (shares.needsTrading())
      e.ptxIf(nullptr, "setmaxnreg." + direction + ".sync.aligned.u32 " + Twine(count) + ";");
  };

  // The rings' barriers must be seen by the copy engine, and by every thread that will use them.
  bool clustered = e.info().clusterSize > 1;
  e.ptxIf(nullptr, "fence.mbarrier_init.release.cluster;");
  e.ptxIf(nullptr, clustered
                       ? "barrier.cluster.arrive.relaxed.aligned;\n\tbarrier.cluster.wait.aligned;"
                       : "bar.sync 0;");

  auto produce = [&] {
    trade("dec", shares.producer);
    e.emitIf(e.CreateICmpEQ(e.uniformWarpId(), e.getInt32(e.options().numWarps)), [&] {
      e.emitIf(electOne(e), [&] {
        e.emitBlock(op.getProducer().front());
        for (RingOp ring : op->getBlock()->getOps<RingOp>())
          if (clustered && ring.getBulk())
            drainRing(e, ring);
      });
    });
    return Elements();
  };
  auto consume = [&] {
    trade("inc", shares.consumer);
    bool takesTurns = false, stores = false;
    op.walk([&](Operation *inner) {
      takesTurns |= inner->hasAttr(attr::kBeginsTurn);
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
