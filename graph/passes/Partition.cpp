// The pass `graph-partition`.

#include "graph/passes/Estimates.h"
#include "graph/passes/Passes.h"

#include <queue>
#include <random>
#include <set>

using namespace mlir;

namespace despina::graph {
namespace {

// These keep a long graph's time linear.
constexpr size_t kMostRoots = 12, kLongestChain = 100;
/// A tensor that more kernels read than this stays in memory.
constexpr size_t kMostReaders = 40;
/// How many of a tensor's later readers each reader may merge with.
constexpr size_t kSiblings = 3;
/// What a move adds to the kernels that remain is less sure than what it saves, so it counts more.
constexpr double kGrowthDoubt = 0.25;
/// Microseconds. Less is noise.
constexpr double kLeastGain = 0.02;

/// A kernel, or a call.
struct Group {
  Roots roots; ///< Sorted. A group that is gone has none.
  Roots sources;
  double microseconds = 0;
  unsigned depth = 0;   ///< Greater than that of each group that it waits for.
  unsigned version = 0; ///< When it last changed.
};

/// Stops storing `tensor`; or with a `partner`, merges the kernels that store the two.
struct Move {
  TensorId tensor;
  std::optional<TensorId> partner;
  double gain = 0;
  unsigned version = 0;

  bool operator<(const Move &other) const { return gain < other.gain; }
};

class Partition {
public:
  /// If it `isLean`, it starts with no swollen tensor in memory.
  Partition(Graph &graph, Estimates &estimates, std::optional<unsigned> seed, bool isLean);

  enum Moves : uint8_t { Cheap, Inlining, All };
  void improve(Moves moves);
  /// The predicted time, given that kernels which are ready together share a launch.
  double total() const;
  /// Refuses what no program can compute, and a loop with state that would be quicker as launches.
  LogicalResult check() const;
  void record(Builder builder) const;

private:
  /// What a move would leave.
  struct Outcome {
    SmallVector<std::pair<unsigned, Group>> changes;
    Roots dropped;
    double gain = 0;
  };

  bool isCall(unsigned group) const { return graph[groups[group].roots[0]].kind == Kind::Call; }
  bool mayDrop(TensorId id) const { return graph[id].isTemporary() && !isGathered[id]; }
  SmallVector<unsigned> producersOf(const Group &group) const;
  bool waitsThroughOthers(unsigned later, unsigned earlier) const;
  std::optional<Outcome> attempt(const Move &move, Moves moves);
  unsigned versionOf(const Move &move) const;
  void replace(unsigned number, Group group);
  void deepen(unsigned number);
  std::vector<Move> candidates(Moves moves) const;

  Graph &graph;
  Estimates &estimates;
  std::vector<Group> groups;
  std::vector<unsigned> owner;
  /// The groups that read what each tensor's producer wrote, or the input itself.
  std::vector<std::set<unsigned>> readers;
  std::vector<bool> isGathered;
  std::map<TensorId, std::string> reasons;
  unsigned clock = 0;
  std::optional<std::mt19937> random;
};

/// Whether some partition might do well to store `id`.
bool isWorthKeeping(const Graph &graph, TensorId id) {
  const Tensor &tensor = graph[id];
  if (tensor.kind == Kind::Reduce || tensor.kind == Kind::Scan || tensor.kind == Kind::Leave)
    return true;
  const Tensor &user = graph[tensor.users[0]];
  return !llvm::all_equal(tensor.users) || user.kind == Kind::Reduce || user.isInside ||
         user.kind == Kind::Scan ||
         product(user.sizes).likely() >= 2 * product(tensor.sizes).likely();
}

Partition::Partition(Graph &graph, Estimates &estimates, std::optional<unsigned> seed, bool isLean)
    : graph(graph), estimates(estimates), owner(graph.ids().size()), readers(owner.size()),
      isGathered(owner.size()) {
  if (seed)
    random.emplace(*seed);
  std::vector<size_t> chain(owner.size(), 1);
  std::optional<TensorId> lastCall;
  for (TensorId id : graph.ids()) {
    Tensor &tensor = graph[id];
    isGathered[id] = llvm::any_of(tensor.users, [&](TensorId user) {
      return graph[user].kind == Kind::Gather && graph[user].operands[0] == id;
    });
    for (TensorId operand : tensor.operands)
      chain[id] += graph[operand].isStored ? 0 : chain[operand];
    if (tensor.buffer.empty() && tensor.kind < Kind::Output && !tensor.isInside)
      tensor.isStored =
          isGathered[id] || (tensor.kind >= Kind::Map &&
                             ((isWorthKeeping(graph, id) && !(isLean && estimates.isSwollen[id])) ||
                              estimates.isDelicate[id] || chain[id] > kLongestChain));
    if (!tensor.isStored)
      continue;
    Group group{{id}, graph.sourcesOf(id)};
    if (tensor.kind != Kind::Call)
      group.microseconds = estimates.of(group.roots, group.sources).microseconds;
    else if (std::optional<TensorId> before = std::exchange(lastCall, id))
      group.sources.push_back(*before); // Calls keep their order.
    groups.emplace_back();
    replace(groups.size() - 1, std::move(group));
  }
}

SmallVector<unsigned> Partition::producersOf(const Group &group) const {
  SmallVector<unsigned> producers;
  for (TensorId source : group.sources)
    if (std::optional<TensorId> producer = graph.producerOf(source))
      producers.push_back(owner[*producer]);
  return producers;
}

void Partition::replace(unsigned number, Group group) {
  auto keyOf = [&](TensorId source) { return graph.producerOf(source).value_or(source); };
  for (TensorId source : groups[number].sources)
    readers[keyOf(source)].erase(number);
  for (TensorId source : group.sources)
    readers[keyOf(source)].insert(number);
  for (TensorId root : group.roots)
    owner[root] = number;
  group.version = ++clock;
  group.depth = 0;
  groups[number] = std::move(group);
  deepen(number);
}

void Partition::deepen(unsigned number) {
  for (SmallVector<unsigned> work{number}; !work.empty();) {
    Group &group = groups[work.pop_back_val()];
    unsigned depth = 1;
    for (unsigned producer : producersOf(group))
      depth = std::max(depth, groups[producer].depth + 1);
    if (depth > group.depth) {
      group.depth = depth;
      for (TensorId root : group.roots)
        for (unsigned reader : readers[root])
          if (groups[reader].depth <= depth)
            work.push_back(reader);
    }
  }
}

bool Partition::waitsThroughOthers(unsigned later, unsigned earlier) const {
  llvm::SmallSetVector<unsigned, 16> reached;
  reached.insert(later);
  for (size_t i = 0; i < reached.size(); ++i)
    for (unsigned producer : producersOf(groups[reached[i]])) {
      if ((producer == earlier && i > 0) || reached.size() > 200)
        return true;
      if (groups[producer].depth > groups[earlier].depth)
        reached.insert(producer);
    }
  return false;
}

std::optional<Partition::Outcome> Partition::attempt(const Move &move, Moves moves) {
  if (!graph[move.tensor].isStored || (move.partner && !graph[*move.partner].isStored))
    return std::nullopt;
  Outcome outcome;
  unsigned own = owner[move.tensor];
  if (move.partner) {
    unsigned other = owner[*move.partner];
    Group merged{groups[own].roots};
    llvm::append_range(merged.roots, groups[other].roots);
    if (own == other || merged.roots.size() > kMostRoots || waitsThroughOthers(own, other) ||
        waitsThroughOthers(other, own))
      return std::nullopt;
    llvm::sort(merged.roots);
    for (TensorId root : merged.roots)
      if (mayDrop(root) && llvm::all_of(readers[root], [&](unsigned reader) {
            return reader == own || reader == other;
          }))
        outcome.dropped.push_back(root);
    outcome.changes = {{other, {}}, {own, merged}};
  } else {
    size_t count = readers[move.tensor].size();
    if (!mayDrop(move.tensor) || count > (moves == Cheap ? 1 : kMostReaders))
      return std::nullopt;
    outcome.dropped = {move.tensor};
    outcome.changes = {{own, {groups[own].roots}}};
    for (unsigned reader : readers[move.tensor])
      outcome.changes.push_back({reader, {groups[reader].roots}});
  }

  for (TensorId id : outcome.dropped)
    graph[id].isStored = false;
  bool isSmall = true;
  double before = 0, after = 0;
  std::set<TensorId> once;
  for (auto &[number, group] : outcome.changes) {
    before += groups[number].microseconds;
    llvm::erase_if(group.roots, [&](TensorId root) { return !graph[root].isStored; });
    if (group.roots.empty() || !isSmall)
      continue;
    group.sources = graph.sourcesOf(group.roots);
    const Estimates::Estimate &estimate = estimates.of(group.roots, group.sources);
    after += group.microseconds = estimate.microseconds;
    isSmall = estimate.isSmall &&
              llvm::none_of(group.sources,
                            [&](TensorId source) {
                              return llvm::is_contained(group.roots, graph.producerOf(source));
                            }) &&
              llvm::all_of(estimate.once, [&](TensorId id) { return once.insert(id).second; });
  }
  for (TensorId id : outcome.dropped)
    graph[id].isStored = true;

  if (!move.partner)
    reasons[move.tensor] =
        isSmall ? llvm::formatv("computing it where it is read would take {0:f1} us, not {1:f1}",
                                after, before)
                      .str()
                : "no one program can compute it where it is read";
  if (!isSmall)
    return std::nullopt;
  // A cheap move is one that would pay even if launches were free.
  outcome.gain = before - after - (moves == Cheap ? graph.machine.launchMicroseconds() : 0);
  if (!move.partner)
    outcome.gain -= kGrowthDoubt * std::max(0.0, after - (before - groups[own].microseconds));
  if (random)
    outcome.gain = after > 1e3 * before ? -1 : double((*random)() % 8) - 2;
  return outcome.gain > kLeastGain ? std::optional(std::move(outcome)) : std::nullopt;
}

unsigned Partition::versionOf(const Move &move) const {
  unsigned version = groups[owner[move.tensor]].version;
  if (move.partner)
    return std::max(version, groups[owner[*move.partner]].version);
  for (unsigned reader : readers[move.tensor])
    version = std::max(version, groups[reader].version);
  return version;
}

std::vector<Move> Partition::candidates(Moves moves) const {
  std::vector<Move> found;
  std::set<std::pair<unsigned, unsigned>> pairs;
  for (TensorId id : graph.ids()) {
    if (mayDrop(id))
      found.push_back({id});
    if (moves != All)
      continue;
    SmallVector<unsigned> touching(readers[id].begin(), readers[id].end());
    for (auto [i, reader] : llvm::enumerate(touching)) {
      if (graph[id].isStored && i < kMostReaders)
        pairs.emplace(owner[id], reader);
      for (unsigned sibling : ArrayRef(touching).drop_front(i + 1).take_front(kSiblings))
        pairs.emplace(reader, sibling);
    }
  }
  for (auto [a, b] : pairs)
    if (!isCall(a) && !isCall(b))
      found.push_back({groups[a].roots.back(), groups[b].roots.back()});
  return found;
}

void Partition::improve(Moves moves) {
  for (unsigned swept = 0; swept < clock;) {
    std::priority_queue<Move> queue;
    for (Move move : candidates(moves))
      if (move.version = versionOf(move); move.version > swept)
        if (std::optional<Outcome> outcome = attempt(move, moves)) {
          move.gain = outcome->gain;
          queue.push(move);
        }
    swept = clock;
    while (!queue.empty()) {
      Move move = queue.top();
      queue.pop();
      std::optional<Outcome> outcome = attempt(move, moves);
      if (!outcome)
        continue;
      // Its gain was found before other moves changed its kernels.
      if (!random && !queue.empty() && outcome->gain < 0.9 * queue.top().gain) {
        move.gain = outcome->gain;
        queue.push(move);
        continue;
      }
      for (TensorId id : outcome->dropped)
        graph[id].isStored = false;
      for (auto &[number, group] : outcome->changes)
        replace(number, std::move(group));
    }
  }
}

double Partition::total() const {
  std::vector<unsigned> order(llvm::seq<unsigned>(groups.size()).begin(),
                              llvm::seq<unsigned>(groups.size()).end());
  llvm::sort(order, [&](unsigned a, unsigned b) { return groups[a].depth < groups[b].depth; });
  std::vector<unsigned> level(groups.size());
  std::map<unsigned, double> longest;
  double total = 0;
  for (unsigned number : order) {
    const Group &group = groups[number];
    for (unsigned producer : producersOf(group))
      level[number] = std::max(level[number], level[producer] + 1);
    double shared = std::min(group.microseconds, 2 * graph.machine.launchMicroseconds());
    longest[level[number]] = std::max(longest[level[number]], shared);
    total += group.microseconds - shared;
  }
  return total + llvm::sum_of(llvm::make_second_range(longest));
}

LogicalResult Partition::check() const {
  for (const Group &group : groups) {
    if (group.roots.empty())
      continue;
    // As launches, each trip would take one for each product, at a fraction of the peak rate.
    const Machine &machine = graph.machine;
    llvm::SmallSetVector<TensorId, 32> reached(group.roots.begin(), group.roots.end());
    const Tensor *carry = nullptr;
    double launches = 1, clocks = 0;
    for (size_t i = 0; i < reached.size(); ++i) {
      const Tensor &tensor = graph[reached[i]];
      if (llvm::is_contained(group.sources, reached[i]))
        continue;
      reached.insert_range(tensor.operands);
      double elements = double((product(tensor.sizes) * product(tensor.over)).likely());
      bool isProduct = tensor.kind == Kind::Reduce && tensor.factors().size() == 2;
      launches += isProduct && tensor.isInside;
      clocks += elements / double(machine.multiprocessors) / (isProduct ? 128 : 32);
      carry = tensor.kind == Kind::Carry ? &tensor : carry;
    }
    if (carry && !(group.microseconds <
                   double(carry->sizes[0].likely()) * launches * 3 * machine.launchMicroseconds() +
                       machine.microseconds(clocks)))
      return emitError(carry->location)
             << "the loop with state "
             << cast<IntegerAttr>(graph[carry->operands[0]].value).getInt()
             << " does not fit in one program";
    if (!std::isfinite(group.microseconds))
      return emitError(graph[group.roots[0]].location, "no program can compute this");
  }
  return success();
}

void Partition::record(Builder builder) const {
  int64_t count = 0;
  for (const Group &group : groups) {
    if (group.roots.empty() || graph[group.roots[0]].kind == Kind::Call)
      continue;
    for (TensorId root : group.roots) {
      graph[root].op->setAttr("kernel", builder.getI64IntegerAttr(count));
      if (graph[root].buffer.empty() && graph[root].kind < Kind::Output)
        graph[root].op->setAttr(
            "reason", builder.getStringAttr(isGathered[root] ? "it is read at indices that are data"
                                            : reasons.contains(root) ? reasons.at(root)
                                                                     : "too many kernels read it"));
    }
    ++count;
  }
}

} // namespace

LogicalResult partition(ModuleOp module) {
  Graph graph(module);
  Estimates estimates(graph);
  std::optional<unsigned> seed;
  if (auto stated = module->getAttrOfType<IntegerAttr>("graph.seed"))
    seed = stated.getInt();

  // Computing a tensor again saves a launch, but so does merging it with its siblings, and either
  // forecloses the other. So each gets a turn to go first. Swollen tensors pay only when they all
  // leave memory together, which no one move does.
  std::optional<Partition> best;
  for (bool isLean : {false, true})
    for (Partition::Moves first : {Partition::Inlining, Partition::All}) {
      if (isLean && !llvm::is_contained(estimates.isSwollen, true))
        continue;
      Partition partition(graph, estimates, seed, isLean);
      for (Partition::Moves moves : {Partition::Cheap, first, Partition::All})
        partition.improve(moves);
      if (!best || partition.total() < best->total())
        best.emplace(std::move(partition));
    }
  best->record(Builder(module));
  return best->check();
}

} // namespace despina::graph
