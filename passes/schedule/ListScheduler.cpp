#include "passes/schedule/Schedule.h"

#include <deque>

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

using Node = Dependences::Node;

class ListScheduler {
public:
  ListScheduler(const Dependences &graph, double budget);
  Schedule run();

private:
  bool isProduct(unsigned number) const { return isa<WarpgroupDotOp>(graph.nodes[number].op); }
  double weightOf(Dependences::Holding holding) const {
    return holding.second ? registersOf(holding.first) : graph.pressure.keptOf(holding.first);
  }
  /// When a node could start. None while it lacks something that has not started.
  std::optional<double> startOf(const Node &node) const;
  double growthOf(unsigned number) const;
  unsigned choose() const;
  void place(unsigned number);
  void letGo(Dependences::Holding holding);
  /// Waits for the products that are over by now.
  void retire();

  const Dependences &graph;
  double budget, share;
  double now = 0, tensorFree = 0, live;
  std::vector<std::optional<double>> ends;
  std::vector<bool> isNeeded;
  std::deque<unsigned> running;
  DenseMap<Dependences::Holding, unsigned> readersLeft;
  unsigned first = 0; ///< Of the nodes that are left.
  Schedule result;
};

ListScheduler::ListScheduler(const Dependences &graph, double budget)
    : graph(graph), budget(budget),
      share(double(kGroupWarps) / KernelOptions::of(graph.block.getParentOp()).numWarps),
      live(graph.pressure.atStartOf(graph.block.getParentOp())), ends(graph.nodes.size()),
      isNeeded(graph.nodes.size()) {
  for (unsigned number = 0; number < ends.size(); ++number)
    for (Operation *user : graph.nodes[number].op->getUsers())
      isNeeded[number] = isNeeded[number] || user != graph.block.getTerminator();
  for (Value value : graph.crossing)
    live += weightOf({value, 1});
  for (const Node &node : graph.nodes)
    for (auto holding : node.reads)
      ++readersLeft[holding];
  for (auto holding : graph.kept)
    ++readersLeft[holding];
}

std::optional<double> ListScheduler::startOf(const Node &node) const {
  auto hasStarted = [&](unsigned number) { return ends[number].has_value(); };
  if (!llvm::all_of(node.follows, hasStarted) || !llvm::all_of(node.awaits, hasStarted))
    return std::nullopt;
  double start = now;
  for (unsigned number : node.awaits)
    start = std::max(start, *ends[number]);
  return start;
}

/// A product holds its lhs until it is over.
double ListScheduler::growthOf(unsigned number) const {
  const Node &node = graph.nodes[number];
  double growth = 0;
  for (Value value : node.op->getResults())
    growth += weightOf({value, 0});
  for (auto holding : node.reads)
    if (readersLeft.lookup(holding) == 1 &&
        (!isProduct(number) || holding.first == node.op->getOperand(2)))
      growth -= weightOf(holding);
  return growth;
}

unsigned ListScheduler::choose() const {
  // Looking further ahead would take quadratic time, and find little that registers could hold.
  constexpr unsigned kWindow = 96;
  unsigned best = first;
  // Products end in order, so one that other work waits for goes before one that only adds up.
  auto rankOf = [&](unsigned number, double start) {
    return std::tuple(start, !isProduct(number), !(isProduct(number) && isNeeded[number]));
  };
  auto bestRank = rankOf(first, *startOf(graph.nodes[first]));
  for (unsigned number = first + 1; number < std::min<size_t>(ends.size(), first + kWindow);
       ++number) {
    std::optional<double> start = ends[number] ? std::nullopt : startOf(graph.nodes[number]);
    if (start && rankOf(number, *start) < bestRank &&
        live + std::max(growthOf(number), 0.0) <= budget)
      best = number, bestRank = rankOf(number, *start);
  }
  return best;
}

void ListScheduler::letGo(Dependences::Holding holding) {
  if (!--readersLeft[holding])
    live -= weightOf(holding);
}

void ListScheduler::retire() {
  for (; !running.empty() && *ends[running.front()] <= now; running.pop_front()) {
    const Node &node = graph.nodes[running.front()];
    for (auto holding : node.reads)
      if (holding.first != node.op->getOperand(2))
        letGo(holding);
  }
}

void ListScheduler::place(unsigned number) {
  const Node &node = graph.nodes[number];
  now = *startOf(node);
  // Only a wait tells the assembler that a product is over.
  if (llvm::any_of(node.awaits, [&](unsigned other) { return llvm::is_contained(running, other); }))
    retire();
  for (Value value : node.op->getResults())
    live += weightOf({value, 0});
  for (auto holding : node.reads)
    if (!isProduct(number) || holding.first == node.op->getOperand(2))
      letGo(holding);
  result.registers = std::max(result.registers, live);

  if (isProduct(number)) {
    now += node.cost.instructions;
    tensorFree = std::max(tensorFree, now) + node.cost.duration(share) - node.cost.latency;
    ends[number] = tensorFree + node.cost.latency;
    running.push_back(number);
  } else {
    ends[number] = now += node.cost.duration(share);
  }
  result.order.push_back(node.op);
  while (first < ends.size() && ends[first])
    ++first;
}

Schedule ListScheduler::run() {
  while (first < ends.size())
    place(choose());
  result.clocks = running.empty() ? now : std::max(now, *ends[running.back()]);
  return result;
}

} // namespace

Schedule despina::schedule(const Dependences &graph, double registers) {
  // An op that starts early may fit then, and crowd those that it passed. So allow less and less,
  // down to nothing, which leaves the source's order.
  constexpr double kStep = 16;
  Schedule plain = ListScheduler(graph, 0).run();
  for (double allowed = registers; allowed > 0; allowed -= kStep)
    if (Schedule eager = ListScheduler(graph, allowed).run();
        eager.registers <= std::max(registers, plain.registers))
      return eager;
  return plain;
}
