#include "runtime/sim/Warp.h"

#include "runtime/sim/Grid.h"
#include "runtime/sim/Messages.h"
#include "runtime/sim/NonFinite.h"

#include "llvm/ADT/Hashing.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/xxhash.h"

namespace despina::sim {

/// What a register holds before it is written: NaN in every float format, and a wild address.
static constexpr uint64_t poison = 0x7FFF7FFF7FFF7FFF;
/// How many instructions a path runs before it gives way at the end of a loop.
static constexpr uint64_t timeSlice = 20000;

Warp::Warp(Grid &grid, Cluster &cluster, Block &block, unsigned index)
    : grid(grid), cluster(cluster), block(block), index(index),
      clusterIndex((block.rank * grid.warpsPerBlock) + index),
      storage(grid.program.registerWords / 2, poison),
      registers(reinterpret_cast<uint32_t *>(storage.data())),
      local(size_t(grid.program.localBytes) * warpSize, 0xFF) {
  for (auto [place, value] : grid.program.constants) {
    if (place.bits == 1)
      setPredicate(place, allLanes, value ? allLanes : 0);
    else if (place.bits == 64)
      std::fill_n(row<uint64_t>(place), warpSize, value);
    else
      std::fill_n(row<uint32_t>(place), warpSize, value);
  }
}

void Warp::start() {
  const Program &program = grid.program;
  for (const SpecialRegister &special : program.specials)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      set(special.place, lane, special.read(*this, lane, special.axis));
  state = State::Ready;
  current = lastPoll = next = program.entry;
  live = active = llvm::maskTrailingOnes<LaneMask>(
      std::min(warpSize, grid.kernel.threads - (index * warpSize)));
  parked.clear();
  polled = false;
  announcedProgram.reset();
  clusterPhase.reset();
  registerAllowance = grid.registersAtLaunch;
  clocks.reset();
  copyQueues.clear();
  products.reset(program.hasProducts ? program.registerWords : 0);
}

uint8_t *Warp::localMemory(unsigned lane) {
  return local.data() + (size_t(lane) * grid.program.localBytes);
}

const InstructionInfo &Warp::info() const { return grid.program.info[current]; }

uint64_t Warp::hash() const {
  llvm::ArrayRef bytes(reinterpret_cast<const uint8_t *>(registers), storage.size() * 8);
  llvm::hash_code code = llvm::hash_combine(llvm::xxh3_64bits(bytes), llvm::xxh3_64bits(local),
                                            state, next, active, carry);
  for (const Path &path : parked)
    code = llvm::hash_combine(code, path.next, path.lanes);
  return code;
}

//===-- The loop ------------------------------------------------------------------------------===//

void Warp::run() {
  const Instruction *code = grid.program.code.data();
  bool observed = !grid.counts.empty() || (grid.checksRaces && grid.program.hasProducts);
  NonFiniteTracer *tracer = grid.tracer;
  running = true;
  executed = 0;
  if (!active)
    resume();
  while (running) {
    const Instruction &instruction = code[next];
    if (!parked.empty() && !gather(instruction))
      continue;
    current = next++;
    ++executed;
    LaneMask lanes = active & predicate(instruction.guard);
    if (!lanes)
      continue;
    if (instruction.convergence == Convergence::Warp && lanes != live) {
      fault(KernelFault::Kind::IllegalInstruction, firstLane(live & ~lanes),
            "`" + info().opcode + "` is executed by only some lanes of a warp");
      break;
    }
    if (observed)
      observe(lanes);
    if (tracer) [[unlikely]]
      tracer->execute(*this, lanes);
    else
      instruction.action(*this, lanes);
  }
  grid.executed += executed;
}

void Warp::observe(LaneMask lanes) {
  if (!grid.counts.empty()) {
    ++grid.counts[current].instructions;
    grid.counts[current].flops += uint64_t(info().flops) * std::popcount(lanes);
  }
  if (grid.checksRaces && grid.program.hasProducts)
    products.check(*this, info());
}

//===-- Paths ---------------------------------------------------------------------------------===//

void Warp::park(Path path) {
  if (!path.lanes)
    return;
  Path *same = llvm::find_if(parked, [&](const Path &other) { return other.next == path.next; });
  if (same == parked.end())
    parked.push_back(path);
  else
    *same = {path.next, path.lanes | same->lanes, false, path.rests && same->rests};
}

void Warp::resume() {
  Path *earliest = nullptr;
  for (Path &path : parked)
    if (!path.waits && !path.rests && (!earliest || path.next < earliest->next))
      earliest = &path;
  if (earliest) {
    next = earliest->next;
    active = earliest->lanes;
    parked.erase(earliest);
    return;
  }
  active = 0;
  running = false;
  if (llvm::all_of(parked, [](const Path &path) { return path.waits; })) {
    current = parked[0].next;
    fault(KernelFault::Kind::Deadlock, firstLane(parked[0].lanes),
          "deadlock: `" + info().opcode + "` waits for lanes of its warp that never reach it");
  }
  for (Path &path : parked)
    path.rests = false;
}

bool Warp::gather(const Instruction &instruction) {
  Path *same = llvm::find_if(parked, [&](const Path &path) { return path.next == next; });
  if (same != parked.end()) {
    active |= same->lanes;
    parked.erase(same);
  }
  LaneMask needed = instruction.convergence == Convergence::Warp ? live : 0;
  if (instruction.convergence == Convergence::Members)
    for (unsigned lane : Lanes(active & predicate(instruction.guard)))
      needed |= registers[instruction.members + lane] & live;
  if (!(needed & ~active))
    return true;
  park({next, active, /*waits=*/true});
  resume();
  return false;
}

void Warp::giveWay() {
  polled = false;
  grid.executed += std::exchange(executed, 0);
  park({next, active, /*waits=*/false, /*rests=*/true});
  resume();
}

void Warp::branch(LaneMask lanes, uint32_t target) {
  park({next, active & ~lanes});
  next = target;
  active = lanes;
  if (target <= current && (polled || executed > timeSlice)) {
    giveWay();
  } else if (!parked.empty()) {
    park({next, active});
    resume();
  }
}

void Warp::jump(LaneMask lanes, llvm::function_ref<uint32_t(unsigned)> target) {
  park({next, active & ~lanes});
  bool rests = executed > timeSlice;
  for (unsigned lane : Lanes(lanes))
    park({target(lane), laneBit(lane), /*waits=*/false, rests});
  resume();
}

void Warp::exit(LaneMask lanes) {
  release(lanes, block.exited);
  live &= ~lanes;
  park({next, active & ~lanes});
  for (Path &path : parked)
    path.waits = false;
  if (live)
    return resume();
  running = false;
  state = State::Exited;
  block.noteExit(*this);
}

void Warp::sleep() {
  running = false;
  state = State::Blocked;
}

void Warp::poll() {
  polled = true;
  lastPoll = current;
  cluster.polled = true;
}

void Warp::retry() {
  poll();
  next = current;
  giveWay();
}

void Warp::fault(KernelFault::Kind kind, unsigned lane, const llvm::Twine &what,
                 const llvm::Twine &note) {
  running = false;
  if (!grid.fault)
    grid.fault.emplace(kind, describeFault(*this, lane, what, note));
}

//===-- Ordering ------------------------------------------------------------------------------===//

void Warp::release(LaneMask lanes, Clock &clock) {
  if (!grid.checksRaces)
    return;
  clocks.joinInto(lanes, clock);
  clock.advanceRow(clusterIndex, lanes, cluster.tick());
}

void Warp::acquire(LaneMask lanes, const Clock &clock) {
  if (grid.checksRaces)
    clocks.update(lanes, [&](Clock &own) { own.join(clock); });
}

void Warp::synchronize(LaneMask lanes) {
  if (grid.checksRaces)
    clocks.unite(lanes).advanceRow(clusterIndex, lanes, cluster.tick());
}

} // namespace despina::sim
