// Layout choice as a problem on a graph, with no IR in it.
//
// A node is a set of tiles that share one layout, and has a cost for each layout. An edge says
// which layouts of its two nodes fit together, and costs a conversion when they do not. Nodes are
// decided one at a time, each looking a few edges ahead, so a choice always exists.

#pragma once

#include "ir/Layout.h"

#include <functional>
#include <map>
#include <optional>

namespace despina {

class LayoutGraph {
public:
  using NodeId = unsigned;
  /// A layout's lanes, then its warps. Tiles of several shapes can share one.
  using Placement = LinearMap;

  struct Edge {
    NodeId large, small;
    IndexSpace largeSpace, smallSpace;
    /// The layouts fit when this takes the large one's placement to the small one's.
    LinearMap down;
    /// The reverse, where the small tile's placement says enough. The bits of the large tile that
    /// `down` drops must then be registers.
    std::optional<LinearMap> up;
    unsigned elementBytes;
    double frequency;
    /// Whether the data goes from the large tile to the small one. Making copies costs far more
    /// than dropping them.
    bool flowsDown;
  };

  /// Layouts for several nodes, to be taken together or not at all.
  struct Option {
    llvm::SmallVector<Placement, 3> placements;
    double cost;
  };

  static Layout layoutIn(const IndexSpace &space, const Placement &placement);

  NodeId addNode(const IndexSpace &space);
  /// A layout worth trying for a node, and for its neighbours. Every node needs one.
  void suggest(NodeId node, const Layout &layout);
  void addCost(NodeId node, const IndexSpace &space, std::function<double(const Layout &)> cost);
  /// The common kind of cost: so much for each live register.
  void addRegisterCost(NodeId node, double each) { nodes[node].perRegister += each; }
  void addEdge(Edge edge);
  /// Restricts some nodes to one of `options`. Such choices are made first, in the order given.
  void addChoice(llvm::ArrayRef<NodeId> members, std::vector<Option> options);

  void solve();
  Layout layout(NodeId node, const IndexSpace &space) const;

private:
  struct Node {
    IndexSpace space;
    double perRegister = 0;
    llvm::SmallVector<std::pair<IndexSpace, std::function<double(const Layout &)>>, 1> costs;
    llvm::SmallVector<Placement, 4> suggestions;
    llvm::SmallVector<unsigned> edges;
    bool restricted = false; ///< To its suggestions.
    std::optional<Placement> decided;
  };
  struct Choice {
    llvm::SmallVector<NodeId, 3> members;
    std::vector<Option> options;
  };
  using Candidates = llvm::SmallVector<Placement, 4>;

  NodeId across(const Edge &edge, NodeId from) const;
  std::optional<Placement> induced(const Edge &edge, NodeId from, const Placement &placement) const;
  double mismatch(const Edge &edge, NodeId from, const Placement &here,
                  const Placement &there) const;
  llvm::ArrayRef<unsigned> edgesToLookAlong(NodeId node, unsigned depth) const;
  Candidates candidates(NodeId node, NodeId parent, unsigned depth) const;
  double ownCost(NodeId node, const Placement &placement) const;
  double costWithNeighbours(NodeId node, const Placement &placement, NodeId parent, unsigned depth);
  double costAcross(const Edge &edge, NodeId from, const Placement &placement, unsigned depth);
  void decide(const Choice &choice);
  void decide(NodeId node);

  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<Choice> choices;
  /// Of `costWithNeighbours`, within one decision.
  std::map<std::tuple<NodeId, NodeId, unsigned, llvm::SmallVector<uint32_t, 10>>, double> memo;
};

} // namespace despina
