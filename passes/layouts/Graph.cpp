#include "passes/layouts/Graph.h"

#include "analysis/LayoutCost.h"

using namespace mlir;
using namespace despina;

/// From a dot's operand, three edges reach a load through a transposition.
constexpr unsigned kLookahead = 3;
/// These two keep the work for each decision bounded, however long the kernel is.
constexpr size_t kMaxEdgesAhead = 16;
constexpr size_t kMaxCandidates = 10;
constexpr double kImpossible = std::numeric_limits<double>::infinity();

Layout LayoutGraph::layoutIn(const IndexSpace &space, const Placement &placement) {
  return {space, placement.bases().take_front(kLaneBits), placement.bases().drop_front(kLaneBits)};
}

LayoutGraph::NodeId LayoutGraph::addNode(const IndexSpace &space) {
  nodes.push_back({.space = space});
  return nodes.size() - 1;
}

void LayoutGraph::suggest(NodeId node, const Layout &layout) {
  if (Placement placement = layout.threads();
      !llvm::is_contained(nodes[node].suggestions, placement))
    nodes[node].suggestions.push_back(std::move(placement));
}

void LayoutGraph::addCost(NodeId node, const IndexSpace &space,
                          std::function<double(const Layout &)> cost) {
  nodes[node].costs.emplace_back(space, std::move(cost));
}

void LayoutGraph::addEdge(Edge edge) {
  if (edge.large == edge.small)
    return;
  nodes[edge.large].edges.push_back(edges.size());
  nodes[edge.small].edges.push_back(edges.size());
  edges.push_back(std::move(edge));
}

void LayoutGraph::addChoice(ArrayRef<NodeId> members, std::vector<Option> options) {
  for (auto [position, member] : llvm::enumerate(members)) {
    nodes[member].restricted = true;
    for (const Option &option : options)
      suggest(member, layoutIn(nodes[member].space, option.placements[position]));
  }
  choices.push_back({SmallVector<NodeId, 3>(members), std::move(options)});
}

Layout LayoutGraph::layout(NodeId node, const IndexSpace &space) const {
  return layoutIn(space, *nodes[node].decided);
}

LayoutGraph::NodeId LayoutGraph::across(const Edge &edge, NodeId from) const {
  return from == edge.large ? edge.small : edge.large;
}

std::optional<LayoutGraph::Placement> LayoutGraph::induced(const Edge &edge, NodeId from,
                                                           const Placement &placement) const {
  if (from == edge.large)
    return placement.then(edge.down);
  return edge.up ? std::optional(placement.then(*edge.up)) : std::nullopt;
}

double LayoutGraph::mismatch(const Edge &edge, NodeId from, const Placement &here,
                             const Placement &there) const {
  const Placement &large = from == edge.large ? here : there;
  const Placement &small = from == edge.large ? there : here;
  auto convert = [&](const IndexSpace &space, const Placement &a, const Placement &b) {
    if (a == b)
      return 0.0;
    return edge.frequency * cost::ofConversion(layoutIn(space, edge.flowsDown ? a : b),
                                               layoutIn(space, edge.flowsDown ? b : a),
                                               edge.elementBytes);
  };
  return edge.up ? convert(edge.largeSpace, large, small.then(*edge.up))
                 : convert(edge.smallSpace, large.then(edge.down), small);
}

ArrayRef<unsigned> LayoutGraph::edgesToLookAlong(NodeId node, unsigned depth) const {
  ArrayRef<unsigned> all = nodes[node].edges;
  return depth == kLookahead ? all : all.take_front(kMaxEdgesAhead);
}

LayoutGraph::Candidates LayoutGraph::candidates(NodeId node, NodeId parent, unsigned depth) const {
  const Node &self = nodes[node];
  if (self.decided)
    return {*self.decided};
  if (self.restricted || depth == 0)
    return self.suggestions;

  // Decided neighbours come first, so that they are never cut off and win ties.
  Candidates found;
  auto add = [&](const Placement &placement) {
    if (found.size() < kMaxCandidates && !llvm::is_contained(found, placement))
      found.push_back(placement);
  };
  for (bool decided : {true, false})
    for (unsigned id : edgesToLookAlong(node, depth)) {
      NodeId other = across(edges[id], node);
      if (other == parent || nodes[other].decided.has_value() != decided ||
          (nodes[other].restricted && !decided))
        continue;
      for (const Placement &theirs : candidates(other, node, depth - 1))
        if (std::optional<Placement> ours = induced(edges[id], other, theirs))
          add(*ours);
    }
  llvm::for_each(self.suggestions, add);
  return found;
}

double LayoutGraph::ownCost(NodeId node, const Placement &placement) const {
  const Node &self = nodes[node];
  if (self.restricted && !llvm::is_contained(self.suggestions, placement))
    return kImpossible;
  double total = self.perRegister * layoutIn(self.space, placement).numLiveRegisters();
  for (const auto &[space, cost] : self.costs)
    total += cost(layoutIn(space, placement));
  return total;
}

double LayoutGraph::costWithNeighbours(NodeId node, const Placement &placement, NodeId parent,
                                       unsigned depth) {
  auto [entry, isNew] =
      memo.try_emplace({node, parent, depth, SmallVector<uint32_t, 10>(placement.bases())});
  if (!isNew)
    return entry->second;
  double total = ownCost(node, placement);
  if (total != kImpossible)
    for (unsigned id : edgesToLookAlong(node, depth))
      if (across(edges[id], node) != parent)
        total += costAcross(edges[id], node, placement, depth);
  return entry->second = total;
}

double LayoutGraph::costAcross(const Edge &edge, NodeId from, const Placement &placement,
                               unsigned depth) {
  NodeId other = across(edge, from);
  if (const std::optional<Placement> &theirs = nodes[other].decided)
    return mismatch(edge, from, placement, *theirs);
  if (depth == 0)
    return 0;

  Candidates options = candidates(other, from, std::min(depth - 1, 1u));
  if (std::optional<Placement> fitting = induced(edge, from, placement))
    options.push_back(*fitting);
  double best = kImpossible;
  for (const Placement &theirs : options)
    if (double beyond = costWithNeighbours(other, theirs, from, depth - 1); beyond < best)
      best = std::min(best, beyond + mismatch(edge, from, placement, theirs));
  return best;
}

void LayoutGraph::decide(const Choice &choice) {
  memo.clear();
  auto total = [&](const Option &option) {
    double sum = option.cost;
    for (auto [member, placement] : llvm::zip(choice.members, option.placements))
      sum += costWithNeighbours(member, placement, member, kLookahead);
    return sum;
  };
  const Option &best = *std::ranges::min_element(choice.options, {}, total);
  for (auto [member, placement] : llvm::zip(choice.members, best.placements))
    nodes[member].decided = placement;
}

void LayoutGraph::decide(NodeId node) {
  memo.clear();
  Candidates options = candidates(node, node, kLookahead);
  auto total = [&](const Placement &placement) {
    return costWithNeighbours(node, placement, node, kLookahead);
  };
  nodes[node].decided = *std::ranges::min_element(options, {}, total);
}

void LayoutGraph::solve() {
  for (const Choice &choice : choices)
    decide(choice);

  // Large tiles have the most to lose, and of those the ones with the most neighbours.
  auto order = llvm::to_vector(llvm::seq<NodeId>(nodes.size()));
  std::ranges::sort(order, std::greater(), [&](NodeId node) {
    return std::tuple(nodes[node].space.bits(), nodes[node].edges.size(), ~node);
  });
  for (NodeId node : order)
    if (!nodes[node].decided)
      decide(node);
}
