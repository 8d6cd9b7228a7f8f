// The barriers of a block and of a cluster.

#include "runtime/sim/Grid.h"
#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"

#include "llvm/Support/FormatVariadic.h"

namespace despina::sim {

static void misuse(Warp &warp, const llvm::Twine &what) {
  warp.fault(KernelFault::Kind::IllegalInstruction, firstLane(warp.live), what);
}

static void decodeClusterBarrier(Decoder &d) {
  d.requireTarget(90);
  // A relaxed arrival is taken to release: its use is to publish mbarriers, after their own fence.
  d.takeOneOf({"release", "relaxed", "acquire"});
  if (d.requireOneOf({"arrive", "wait"}) == 0)
    return d.emit([](Warp &warp, LaneMask lanes) {
      auto &barrier = warp.cluster.barrier;
      if (warp.clusterPhase)
        return misuse(warp, "the warp arrives at the cluster barrier twice without waiting");
      warp.clusterPhase = barrier.phase;
      warp.release(lanes, barrier.arrived);
      ++barrier.arrivedWarps;
      warp.cluster.completeBarrier();
    });
  d.emit([](Warp &warp, LaneMask lanes) {
    auto &barrier = warp.cluster.barrier;
    if (!warp.clusterPhase)
      return misuse(warp, "the warp waits at the cluster barrier without having arrived");
    if (std::exchange(warp.clusterPhase, std::nullopt) != barrier.phase)
      return warp.acquire(lanes, barrier.completed);
    barrier.sleepers.push_back(&warp);
    warp.sleep();
  });
}

/// Counts the warp in. Null after a fault.
static Barrier *arrive(Warp &warp, Register number, Register threads) {
  uint64_t index = warp.get(number, firstLane(warp.live));
  uint64_t count = warp.get(threads, firstLane(warp.live));
  if (index >= warp.block.barriers.size() || count % warpSize != 0) {
    misuse(warp, llvm::formatv("there is no barrier {0} for {1} threads: there are 16, for "
                               "multiples of 32",
                               index, count));
    return nullptr;
  }
  Barrier &barrier = warp.block.barriers[index];
  auto orAll = [&](unsigned warps) { return warps ? warps : warp.grid.warpsPerBlock; };
  if (barrier.arrivedWarps && orAll(barrier.expectedWarps) != orAll(count / warpSize)) {
    misuse(warp, llvm::formatv("barrier {0} is for {1} threads here, while other warps wait at it "
                               "for {2}",
                               index, orAll(count / warpSize) * warpSize,
                               orAll(barrier.expectedWarps) * warpSize));
    return nullptr;
  }
  barrier.expectedWarps = count / warpSize;
  ++barrier.arrivedWarps;
  warp.release(warp.live, barrier.clock);
  return &barrier;
}

static void decodeBarrier(Decoder &d) {
  enum Mode : uint8_t { Sync, Arrive, Reduce };
  enum Reduction : uint8_t { Count, All, Any };
  if (d.take("warp"))
    return decodeWarpBarrier(d);
  d.take("aligned");
  d.converge();
  if (d.take("cluster"))
    return decodeClusterBarrier(d);
  d.take("cta");
  auto mode = Mode(d.requireOneOf({"sync", "arrive", "red"}));
  Reduction reduction = Count;
  Register result, vote;
  if (mode == Reduce) {
    reduction = Reduction(d.requireOneOf({"popc", "and", "or"}));
    d.require(reduction == Count ? "u32" : "pred");
    result = d.result(reduction == Count ? Type::ofBits(32) : Type::predicate());
  }
  Register number = d.source(Type::ofBits(32));
  Register threads = d.operandsLeft() > size_t(mode == Reduce) ? d.source(Type::ofBits(32))
                                                               : d.registers.constant(0, 32);
  if (mode == Reduce)
    vote = d.source(Type::predicate());

  d.emit([=](Warp &warp, LaneMask lanes) {
    Barrier *barrier = arrive(warp, number, threads);
    if (!barrier)
      return;
    if (mode != Arrive) {
      barrier->sleepers.push_back({&warp, {}});
      warp.sleep();
    }
    if (mode == Reduce) {
      barrier->ayes += std::popcount(lanes & warp.predicate(vote));
      barrier->votes += std::popcount(lanes);
      barrier->sleepers.back().finish = [=, &warp](unsigned ayes, unsigned votes) {
        if (reduction == Count)
          writeLanes<uint32_t>(warp, result, lanes, [=](unsigned) { return ayes; });
        else
          warp.setPredicate(result, lanes,
                            (reduction == All ? ayes == votes : ayes != 0) ? lanes : 0);
      };
    }
    warp.block.completeBarrier(*barrier);
  });
}

llvm::ArrayRef<Rule> barrierRules() {
  static constexpr Rule rules[] = {{"bar", decodeBarrier}, {"barrier", decodeBarrier}};
  return rules;
}

} // namespace despina::sim
