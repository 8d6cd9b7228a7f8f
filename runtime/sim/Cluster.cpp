#include "runtime/sim/Cluster.h"

#include "runtime/sim/Grid.h"
#include "runtime/sim/Messages.h"

#include "llvm/ADT/Hashing.h"
#include "llvm/Support/xxhash.h"

namespace despina::sim {

/// A cluster pauses after this many rounds of polling, or fewer once it has been seen to spin...
static constexpr unsigned patientRounds = 32, wiserRounds = 4;
/// ...or after this many instructions.
static constexpr uint64_t patientInstructions = 1 << 24;

Block::Block(Grid &grid, Cluster &cluster, unsigned rank) : grid(grid), rank(rank) {
  for (unsigned index = 0; index < grid.warpsPerBlock; ++index)
    warps.emplace_back(grid, cluster, *this, index);
}

void Block::start(std::array<unsigned, 3> blockId) {
  id = blockId;
  shared.assign(grid.program.sharedEnd, 0xFF); // NaN in every float format.
  barriers = {};
  mbarriers.clear();
  warpsAtProduct = {};
  freeRegisters = 0;
  exited.clear();
  visited.clear();
  liveWarps = warps.size();
  for (Warp &warp : warps)
    warp.start();
}

void Block::completeBarrier(Barrier &barrier) {
  if (barrier.arrivedWarps < (barrier.expectedWarps ? barrier.expectedWarps : liveWarps))
    return;
  for (auto &[warp, finish] : barrier.sleepers) {
    warp->synchronize(warp->live);
    warp->acquire(warp->live, barrier.clock);
    if (!barrier.expectedWarps)
      warp->acquire(warp->live, exited);
    if (finish)
      finish(barrier.ayes, barrier.votes);
    warp->wake();
  }
  barrier.arrivedWarps = barrier.ayes = barrier.votes = 0;
  barrier.sleepers.clear();
  barrier.clock.clear();
}

void Block::noteExit(Warp &warp) {
  --liveWarps;
  for (Barrier &barrier : barriers)
    if (barrier.arrivedWarps)
      completeBarrier(barrier);
  if (warp.clusterPhase == warp.cluster.barrier.phase)
    --warp.cluster.barrier.arrivedWarps;
  warp.cluster.completeBarrier();
  if (liveWarps == 0 && grid.checksRaces)
    checkNothingInFlight(warp);
}

/// Once a block exits, its shared memory may be given to another.
void Block::checkNothingInFlight(Warp &lastWarp) {
  for (Warp &warp : warps) {
    for (auto [lane, queues] : llvm::enumerate(warp.copyQueues)) {
      if (queues.lastBulkStore <= queues.bulkReads.done)
        continue;
      warp.current = queues.lastBulkStoreInstruction;
      return warp.fault(KernelFault::Kind::Race, lane,
                        "race: the block exits while this bulk store may still read its shared "
                        "memory",
                        "the thread must wait for it with `cp.async.bulk.wait_group`");
    }
  }
  if (!exited.covers(visited))
    lastWarp.fault(
        KernelFault::Kind::Race, 0,
        "race: the block exits while a copy or another block may still use its shared memory",
        "the last such use is " + describeInstruction(grid.program, lastVisit));
}

uint64_t Block::hash() const {
  llvm::hash_code code = llvm::hash_combine(llvm::xxh3_64bits(shared), freeRegisters);
  for (const Warp &warp : warps)
    code = llvm::hash_combine(code, warp.hash());
  for (const Barrier &barrier : barriers)
    code = llvm::hash_combine(code, barrier.arrivedWarps, barrier.ayes);
  for (const auto &[address, mbarrier] : mbarriers)
    code = llvm::hash_combine(code, mbarrier.pending, mbarrier.pendingBytes, mbarrier.phase % 2);
  return code;
}

Cluster::Cluster(Grid &grid) : grid(grid) {
  for (unsigned rank = 0; rank < grid.kernel.clusterSize; ++rank)
    blocks.emplace_back(grid, *this, rank);
}

void Cluster::start(uint32_t clusterId) {
  id = clusterId;
  barrier = {};
  polledGlobal = isStuck = hasSpun = false;
  now = 1;
  mbarrierCount = 0;
  others = {};
  lastFence.reset();
  seenByRelaxedReads.clear();
  pausedStates.clear();
  for (Block &block : blocks)
    block.start(grid.blockId(id, block.rank));
}

void Cluster::completeBarrier() {
  unsigned liveWarps = 0;
  for (const Block &block : blocks)
    liveWarps += block.liveWarps;
  if (barrier.arrivedWarps == 0 || barrier.arrivedWarps < liveWarps)
    return;
  barrier.arrivedWarps = 0;
  ++barrier.phase;
  for (const Block &block : blocks)
    barrier.arrived.join(block.exited);
  barrier.completed = barrier.arrived;
  for (Warp *warp : std::exchange(barrier.sleepers, {})) {
    warp->acquire(warp->live, barrier.completed);
    warp->wake();
  }
}

Cluster::Outcome Cluster::run() {
  if (isStuck && pausedAtVersion == grid.memoryVersion)
    return Outcome::Stuck;
  uint64_t deadline = grid.executed + patientInstructions;
  for (unsigned pollingRounds = 0; pollingRounds < (hasSpun ? wiserRounds : patientRounds);) {
    bool ran = false;
    polled = signalled = false;
    for (Block &block : blocks) {
      for (Warp &warp : block.warps) {
        if (warp.state != Warp::State::Ready)
          continue;
        ran = true;
        warp.run();
        grid.checkInterrupt(warp);
        if (grid.fault)
          return Outcome::Finished;
      }
    }
    if (llvm::all_of(blocks, [](const Block &block) { return block.liveWarps == 0; }))
      return Outcome::Finished;
    if (!ran) {
      reportDeadlock("");
      return Outcome::Finished;
    }
    if (grid.executed > deadline)
      return Outcome::Paused;
    pollingRounds = signalled ? 0 : pollingRounds + polled;
  }
  return pause();
}

/// The simulator is deterministic, so a state that comes twice will come for ever.
Cluster::Outcome Cluster::pause() {
  isStuck = false;
  if (std::exchange(pausedAtVersion, grid.memoryVersion) != grid.memoryVersion) {
    pausedStates.clear();
    return Outcome::Paused;
  }
  llvm::hash_code code = llvm::hash_value(barrier.arrivedWarps);
  for (const Block &block : blocks)
    code = llvm::hash_combine(code, block.hash());
  // A loop that counts its trips never repeats a state, and must not fill memory with them.
  if (pausedStates.size() > 4096)
    pausedStates.clear();
  isStuck = !pausedStates.insert(uint64_t(code) >> 1).second;
  hasSpun |= isStuck;
  if (isStuck && !polledGlobal) {
    reportDeadlock("");
    return Outcome::Finished;
  }
  return isStuck ? Outcome::Stuck : Outcome::Paused;
}

void Cluster::reportDeadlock(const llvm::Twine &note) {
  // A warp that polls says more about the cause than one that waits for it at a barrier.
  Warp *culprit = nullptr;
  auto polls = [&](const Warp &warp) { return warp.lastPoll != grid.program.entry; };
  for (Block &block : blocks) {
    for (Warp &warp : block.warps) {
      if (warp.state == Warp::State::Ready && polls(warp))
        warp.current = warp.lastPoll;
      if (warp.state != Warp::State::Exited && (!culprit || (polls(warp) && !polls(*culprit))))
        culprit = &warp;
    }
  }
  if (!culprit)
    return;
  std::string waits = describeWaits(*this);
  if (polledGlobal)
    culprit->current = culprit->lastPoll;
  culprit->fault(KernelFault::Kind::Deadlock, firstLane(culprit->live),
                 "deadlock: this waits for something that never happens",
                 polledGlobal ? note.str() : waits);
}

} // namespace despina::sim
