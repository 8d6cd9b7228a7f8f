#include "runtime/sim/Clock.h"

#include "llvm/ADT/STLExtras.h"

namespace despina::sim {

void Clock::advance(unsigned actor, Time time) {
  cover(actor + 1);
  times[actor] = std::max(times[actor], time);
}

void Clock::advanceRow(unsigned row, LaneMask lanes, Time time) {
  size_t first = size_t(row) * warpSize;
  cover(first + warpSize);
  for (unsigned lane : Lanes(lanes))
    times[first + lane] = std::max(times[first + lane], time);
}

void Clock::join(const Clock &other) {
  cover(other.times.size());
  for (size_t actor = 0, end = other.times.size(); actor < end; ++actor)
    times[actor] = std::max(times[actor], other.times[actor]);
}

void Clock::meet(const Clock &other) {
  times.resize(std::min(times.size(), other.times.size()));
  for (size_t actor = 0, end = times.size(); actor < end; ++actor)
    times[actor] = std::min(times[actor], other.times[actor]);
}

bool Clock::covers(const Clock &other) const {
  for (auto [actor, time] : llvm::enumerate(other.times))
    if ((*this)[actor] < time)
      return false;
  return true;
}

void Clock::fence(Actors actors) {
  size_t count = size_t(actors.row(Role::FencedThread, 0)) * warpSize;
  cover(2 * count);
  for (size_t actor = 0; actor < count; ++actor)
    times[count + actor] = std::max(times[count + actor], times[actor]);
}

void LaneClocks::reset() {
  groups.truncate(1);
  groups[0].lanes = allLanes;
  groups[0].clock.clear();
}

void LaneClocks::update(LaneMask lanes, llvm::function_ref<void(Clock &)> change) {
  for (size_t i = 0, end = groups.size(); i < end; ++i) {
    if (!(groups[i].lanes & lanes))
      continue;
    if (LaneMask others = groups[i].lanes & ~lanes) {
      groups.push_back({others, groups[i].clock});
      groups[i].lanes &= lanes;
    }
    change(groups[i].clock);
  }
}

Clock &LaneClocks::unite(LaneMask lanes) {
  auto exact = [&](const Group &group) { return group.lanes == lanes; };
  if (Group *group = llvm::find_if(groups, exact); group != groups.end())
    return group->clock;
  Group united{lanes, {}};
  joinInto(lanes, united.clock);
  for (Group &group : groups)
    group.lanes &= ~lanes;
  llvm::erase_if(groups, [](const Group &group) { return group.lanes == 0; });
  return groups.emplace_back(std::move(united)).clock;
}

void LaneClocks::joinInto(LaneMask lanes, Clock &clock) const {
  for (const Group &group : groups)
    if (group.lanes & lanes)
      clock.join(group.clock);
}

Clock LaneClocks::common(LaneMask lanes) const {
  Clock clock = of(firstLane(lanes));
  for (const Group &group : groups)
    if (group.lanes & lanes && !(group.lanes & laneBit(firstLane(lanes))))
      clock.meet(group.clock);
  return clock;
}

Time ClusterClock::operator[](uint32_t cluster) const {
  const Node *node = root.get();
  for (unsigned shift = topShift; node && shift > 0; shift -= digitBits)
    node = node->children[(cluster >> shift) % fanOut].get();
  return node ? node->times[cluster % fanOut] : 0;
}

ClusterClock::Tree ClusterClock::joined(const Tree &a, const Tree &b) {
  if (!a || !b || a == b)
    return a ? a : b;
  Node node;
  for (unsigned digit = 0; digit < fanOut; ++digit) {
    node.children[digit] = joined(a->children[digit], b->children[digit]);
    node.times[digit] = std::max(a->times[digit], b->times[digit]);
  }
  if (node == *b)
    return b;
  return node == *a ? a : std::make_shared<const Node>(std::move(node));
}

ClusterClock::Tree ClusterClock::with(const Tree &tree, unsigned shift, uint32_t cluster,
                                      Time time) {
  auto node = tree ? std::make_shared<Node>(*tree) : std::make_shared<Node>();
  unsigned digit = (cluster >> shift) % fanOut;
  if (shift == 0)
    node->times[digit] = time;
  else
    node->children[digit] = with(node->children[digit], shift - digitBits, cluster, time);
  return node;
}

void ClusterClock::advance(uint32_t cluster, Time time) {
  if ((*this)[cluster] < time)
    root = with(root, topShift, cluster, time);
}

} // namespace despina::sim
