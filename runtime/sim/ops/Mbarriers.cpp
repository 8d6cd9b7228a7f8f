#include "runtime/sim/ops/Mbarriers.h"

#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"

#include "llvm/Support/FormatVariadic.h"

namespace despina::sim {

/// What shared memory holds where there is an mbarrier, so that overwriting one is noticed.
static constexpr uint64_t mark = 0xFFFFBA55FFFFBA55;
static constexpr int64_t maxCount = (1 << 20) - 1;

static void misuse(Warp &warp, unsigned lane, const llvm::Twine &what) {
  warp.fault(KernelFault::Kind::IllegalInstruction, lane, what);
}

static Place locateMbarrier(MemoryRequest &request, Warp &warp, unsigned lane, uint64_t address) {
  request.leaveUncounted();
  Place place = request.locate(lane, address, sizeof(mark), sizeof(mark));
  if (!place || place.space == Space::Shared)
    return place;
  misuse(warp, lane, "an mbarrier must be in shared memory");
  return {};
}

Mbarrier *findMbarrier(Warp &warp, unsigned lane, Space space, uint64_t address, bool byCopy) {
  MemoryRequest request(warp, space, AccessKind::AtomicWrite);
  Place place = locateMbarrier(request, warp, lane, address);
  if (!place)
    return nullptr;
  auto found = place.block->mbarriers.find(place.address);
  if (found == place.block->mbarriers.end() || std::memcmp(place.data, &mark, sizeof(mark)) != 0) {
    warp.fault(KernelFault::Kind::IllegalInstruction, lane,
               llvm::formatv("there is no mbarrier at byte {0} of shared memory",
                             place.address - sharedBase),
               "it has been overwritten, or no barrier comes between its `mbarrier.init` and here");
    return nullptr;
  }
  if (byCopy)
    request.actAs(found->second.actor);
  return request.touch(lane, place, sizeof(mark)) ? &found->second : nullptr;
}

static void completeIfDone(Warp &warp, Mbarrier &mbarrier) {
  warp.cluster.signalled = true;
  if (mbarrier.pending != 0 || mbarrier.pendingBytes != 0)
    return;
  ++mbarrier.phase;
  mbarrier.pending = mbarrier.expected;
  if (warp.grid.checksRaces) {
    mbarrier.arrived.advance(mbarrier.actor, warp.cluster.tick());
    mbarrier.completed = mbarrier.arrived;
  }
}

void awaitBytes(Warp &warp, unsigned lane, Mbarrier &mbarrier, int64_t bytes) {
  mbarrier.pendingBytes += bytes;
  if (std::abs(mbarrier.pendingBytes) > maxCount)
    return misuse(warp, lane, "an mbarrier cannot await more than 2^20 - 1 bytes");
  completeIfDone(warp, mbarrier);
}

static void arrive(Warp &warp, unsigned lane, Mbarrier &mbarrier, int64_t count) {
  if (count < 1 || count > mbarrier.pending)
    return misuse(warp, lane,
                  llvm::formatv("this arrives {0} time{1} at an mbarrier that awaits {2} more "
                                "arrivals and {3} bytes",
                                count, count == 1 ? "" : "s", mbarrier.pending,
                                mbarrier.pendingBytes));
  mbarrier.pending -= count;
  completeIfDone(warp, mbarrier);
}

/// Calls `visit` with each mbarrier that the lanes name, and the lanes that name it.
template <typename Visit>
static void forEachMbarrier(Warp &warp, LaneMask lanes, const Address &address, Visit visit) {
  while (lanes) {
    uint64_t at = evaluate(warp, address, firstLane(lanes));
    LaneMask same =
        lanes & lanesWhere([&](unsigned lane) { return evaluate(warp, address, lane) == at; });
    Mbarrier *mbarrier = findMbarrier(warp, firstLane(same), address.space, at);
    if (!mbarrier)
      return;
    visit(*mbarrier, same);
    lanes &= ~same;
  }
}

/// `init`, or `inval`.
static void decodeInitialize(Decoder &d, Space space, bool valid) {
  Address address = d.address(space);
  Register count = valid ? d.source(Type::ofBits(32)) : Register();
  d.emit([=](Warp &warp, LaneMask lanes) {
    MemoryRequest request(warp, address.space, AccessKind::Write);
    uint64_t contents = valid ? mark : ~uint64_t(0);
    for (unsigned lane : Lanes(lanes)) {
      Place place = locateMbarrier(request, warp, lane, evaluate(warp, address, lane));
      if (!place || !request.touch(lane, place, sizeof(contents), &contents))
        return;
      request.store(lane, place, sizeof(contents), &contents);
      if (!valid)
        continue;
      auto expected = int64_t(warp.get(count, lane));
      if (expected < 1 || expected > maxCount)
        return misuse(warp, lane, "an mbarrier must expect from 1 to 2^20 - 1 arrivals");
      auto [entry, isNew] = place.block->mbarriers.try_emplace(place.address);
      unsigned actor =
          isNew ? warp.grid.actors.mbarrier(warp.cluster.mbarrierCount++) : entry->second.actor;
      entry->second = {actor, expected, expected, 0, 0, {}, {}};
    }
  });
}

static void decodeArrive(Decoder &d, Space space, bool drops, bool orders) {
  bool expectsBytes = d.take("expect_tx");
  d.take("noComplete");
  Register token = d.result(Type::ofBits(64));
  Address address = d.address(space);
  Register amount = d.peek() ? d.source(Type::ofBits(32)) : d.registers.constant(1, 32);
  d.emit([=](Warp &warp, LaneMask lanes) {
    forEachMbarrier(warp, lanes, address, [&](Mbarrier &mbarrier, LaneMask same) {
      if (orders)
        warp.release(same, mbarrier.arrived);
      for (unsigned lane : Lanes(same)) {
        auto value = int64_t(warp.get(amount, lane));
        warp.set(token, lane, mbarrier.phase);
        if (expectsBytes)
          awaitBytes(warp, lane, mbarrier, std::exchange(value, 1));
        mbarrier.expected -= drops ? value : 0;
        arrive(warp, lane, mbarrier, value);
      }
    });
  });
}

static void decodeWait(Decoder &d, Space space, bool orders) {
  bool byParity = d.take("parity");
  Register done = d.result(Type::predicate());
  Address address = d.address(space);
  Register phase = d.source(Type::ofBits(byParity ? 32 : 64));
  if (d.peek())
    d.source(Type::ofBits(32)); // A limit on the time.
  d.emit([=](Warp &warp, LaneMask lanes) {
    forEachMbarrier(warp, lanes, address, [&](Mbarrier &mbarrier, LaneMask same) {
      LaneMask over = same & lanesWhere([&](unsigned lane) {
                        return (warp.get(phase, lane) ^ mbarrier.phase) & 1;
                      });
      warp.setPredicate(done, same, over);
      if (over && orders)
        warp.acquire(over, mbarrier.completed);
      if (over != same)
        warp.poll();
    });
  });
}

static void decodeBytes(Decoder &d, Space space, int sign) {
  Address address = d.address(space);
  Register bytes = d.source(Type::ofBits(32));
  d.emit([=](Warp &warp, LaneMask lanes) {
    forEachMbarrier(warp, lanes, address, [&](Mbarrier &mbarrier, LaneMask same) {
      for (unsigned lane : Lanes(same))
        awaitBytes(warp, lane, mbarrier, sign * int64_t(warp.get(bytes, lane)));
    });
  });
}

static void decodeMbarrier(Decoder &d) {
  enum Op : uint8_t { Init, Inval, Arrive, Drop, Test, Try, Expect, Complete };
  auto op = Op(d.requireOneOf({"init", "inval", "arrive", "arrive_drop", "test_wait", "try_wait",
                               "expect_tx", "complete_tx"}));
  d.requireTarget(op >= Try || d.has("expect_tx") ? 90 : 80);
  bool orders = d.takeOneOf({"relaxed", "release", "acquire"}) != 0;
  d.takeOneOf({"cta", "cluster"});
  d.require("b64");
  Space space = d.takeSpace();
  if (op <= Inval)
    decodeInitialize(d, space, op == Init);
  else if (op <= Drop)
    decodeArrive(d, space, op == Drop, orders);
  else if (op <= Try)
    decodeWait(d, space, orders);
  else
    decodeBytes(d, space, op == Expect ? 1 : -1);
}

void decodeArriveAfterCopies(Decoder &d) {
  d.require("arrive");
  d.require("b64");
  // Without `.noinc`, it adds an arrival to those awaited, and makes it.
  bool counts = d.take("noinc");
  Address address = d.address(d.takeSpace());
  d.emit([=](Warp &warp, LaneMask lanes) {
    forEachMbarrier(warp, lanes, address, [&](Mbarrier &mbarrier, LaneMask same) {
      mbarrier.arrived.advanceRow(warp.grid.actors.row(Role::Copy, warp.clusterIndex), same,
                                  warp.cluster.tick());
      for (unsigned lane : Lanes(counts ? same : 0))
        arrive(warp, lane, mbarrier, 1);
    });
  });
}

llvm::ArrayRef<Rule> mbarrierRules() {
  static constexpr Rule rules[] = {{"mbarrier", decodeMbarrier}};
  return rules;
}

} // namespace despina::sim
