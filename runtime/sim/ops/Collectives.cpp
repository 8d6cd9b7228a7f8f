// Instructions through which the lanes of a warp exchange registers.

#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"

namespace despina::sim {

/// Calls `visit` with each set of lanes that name the same members.
template <typename Visit>
static void forEachTeam(Warp &warp, LaneMask lanes, Register members, Visit visit) {
  LaneReader<uint32_t> masks(warp, members);
  while (lanes) {
    LaneMask named = masks[firstLane(lanes)];
    LaneMask team = lanes & lanesWhere([&](unsigned lane) { return masks[lane] == named; });
    if (LaneMask wrong = (named & warp.live) ^ team)
      return warp.fault(KernelFault::Kind::IllegalInstruction, firstLane(wrong),
                        "the member mask of `" + warp.info().opcode +
                            "` is not the set of lanes that execute it");
    lanes &= ~team;
    visit(team);
  }
}

static void setLanes(const Warp &warp, Register place, LaneMask lanes, uint32_t value) {
  writeLanes<uint32_t>(warp, place, lanes, [=](unsigned) { return value; });
}

static void decodeShuffle(Decoder &d) {
  enum Mode : uint8_t { Up, Down, Butterfly, Index };
  d.require("sync");
  d.require("b32");
  auto mode = Mode(d.requireOneOf({"up", "down", "bfly", "idx"}));
  Type word = Type::ofBits(32);
  Register result = d.result(word), inRange = d.secondResult();
  Register value = d.source(word), amount = d.source(word), shape = d.source(word);
  Register members = d.memberMask();
  d.emit([=](Warp &warp, LaneMask lanes) {
    forEachTeam(warp, lanes, members, [&](LaneMask team) {
      LaneReader<int32_t> values(warp, value), amounts(warp, amount), shapes(warp, shape);
      LaneMask valid = 0;
      writeLanes<int32_t>(warp, result, team, [&](int lane) {
        int by = amounts[lane] & 31, segment = shapes[lane] >> 8 & 31;
        int limit = (lane & segment) | (shapes[lane] & 31 & ~segment);
        int from =
            std::array{lane - by, lane + by, lane ^ by, (lane & segment) | (by & ~segment)}[mode];
        bool inside = mode == Up ? from >= limit : from <= limit;
        valid |= LaneMask(inside) << lane;
        return values[inside ? from : lane];
      });
      warp.setPredicate(inRange, team, valid);
      warp.synchronize(team);
    });
  });
}

static void decodeVote(Decoder &d) {
  enum Mode : uint8_t { All, Any, Uniform, Ballot };
  d.require("sync");
  auto mode = Mode(d.requireOneOf({"all", "any", "uni", "ballot"}));
  d.require(mode == Ballot ? "b32" : "pred");
  Register result = d.result(mode == Ballot ? Type::ofBits(32) : Type::predicate());
  Register vote = d.source(Type::predicate()), members = d.memberMask();
  d.emit([=](Warp &warp, LaneMask lanes) {
    forEachTeam(warp, lanes, members, [&](LaneMask team) {
      LaneMask ayes = warp.predicate(vote) & team;
      if (mode == Ballot)
        return setLanes(warp, result, team, ayes);
      bool carried = std::array{ayes == team, ayes != 0, ayes == team || ayes == 0}[mode];
      warp.setPredicate(result, team, carried ? allLanes : 0);
    });
  });
}

static void decodeReduce(Decoder &d) {
  d.require("sync");
  d.requireTarget(80);
  unsigned op = d.requireOneOf({"add", "min", "max", "and", "or", "xor"});
  Type type = d.takeType();
  d.refuseUnless(type.bits == 32 && !type.isFloat());
  Register result = d.result(type), value = d.source(type), members = d.memberMask();
  d.emit([=](Warp &warp, LaneMask lanes) {
    forEachTeam(warp, lanes, members, [&](LaneMask team) {
      auto at = [&](unsigned lane) { return int64_t(extend(warp.get(value, lane), type)); };
      int64_t a = at(firstLane(team));
      for (unsigned lane : Lanes(team & (team - 1))) {
        int64_t b = at(lane);
        a = std::array{a + b, std::min(a, b), std::max(a, b), a & b, a | b, a ^ b}[op];
      }
      setLanes(warp, result, team, a);
    });
  });
}

static void decodeMatch(Decoder &d) {
  d.require("sync");
  bool all = d.requireOneOf({"any", "all"}) == 1;
  Type type = Type::ofBits(32 << d.requireOneOf({"b32", "b64"}));
  Register result = d.result(Type::ofBits(32)), agreed = d.secondResult();
  Register value = d.source(type), members = d.memberMask();
  d.emit([=](Warp &warp, LaneMask lanes) {
    forEachTeam(warp, lanes, members, [&](LaneMask team) {
      auto peers = [&](unsigned lane) {
        return team & lanesWhere([&](unsigned other) {
                 return warp.get(value, other) == warp.get(value, lane);
               });
      };
      bool same = peers(firstLane(team)) == team;
      warp.setPredicate(agreed, team, same ? allLanes : 0);
      writeLanes<uint32_t>(warp, result, team,
                           [&](unsigned lane) { return all && !same ? 0 : peers(lane); });
    });
  });
}

static void decodeElect(Decoder &d) {
  d.require("sync");
  d.requireTarget(90);
  Register leader = d.result(Type::ofBits(32)), isLeader = d.secondResult();
  Register members = d.memberMask();
  d.emit([=](Warp &warp, LaneMask lanes) {
    forEachTeam(warp, lanes, members, [&](LaneMask team) {
      setLanes(warp, leader, team, firstLane(team));
      warp.setPredicate(isLeader, team, laneBit(firstLane(team)));
    });
  });
}

static void decodeActiveMask(Decoder &d) {
  d.require("b32");
  Register result = d.result(Type::ofBits(32));
  d.emit([=](Warp &warp, LaneMask lanes) { setLanes(warp, result, lanes, lanes); });
}

void decodeWarpBarrier(Decoder &d) {
  d.require("sync");
  Register members = d.memberMask();
  d.emit([=](Warp &warp, LaneMask lanes) {
    forEachTeam(warp, lanes, members, [&](LaneMask team) { warp.synchronize(team); });
  });
}

llvm::ArrayRef<Rule> warpRules() {
  static constexpr Rule rules[] = {
      {"shfl", decodeShuffle}, {"vote", decodeVote},   {"redux", decodeReduce},
      {"match", decodeMatch},  {"elect", decodeElect}, {"activemask", decodeActiveMask},
  };
  return rules;
}

} // namespace despina::sim
