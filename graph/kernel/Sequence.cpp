// Puts a program's nodes in order. Each goes outside every loop whose axes it does not use, and
// reductions over the same axes share a loop unless one needs another's result.

#include "graph/kernel/Program.h"

using namespace mlir;

namespace despina::graph {
namespace {

class Sequencer {
public:
  explicit Sequencer(Program &program) : program(program) {
    for (const Node &node : program.nodes) {
      Needs &own = needs[&node];
      for (const Use &use : node.operands) {
        unsigned height = std::max(heights.lookup(&node), heights.lookup(use.node) + 1);
        heights[&node] = height;
        own.insert_range(needs.at(use.node));
        if (use.node->isLooped())
          own.insert(use.node);
      }
    }
    for (const Node *end : llvm::concat<const Node *>(program.carries, program.stores))
      live.insert_range(needs.at(end));
  }

  void run() {
    scopes.emplace_back(-1);
    if (program.trip)
      placeTrips();
    for (const Node *store : program.stores)
      place(store);
    // The steps were numbered as they were made. Number them as they run.
    std::vector<unsigned> position(made.size());
    for (auto [i, step] : llvm::enumerate(scopes[0].order))
      position[step] = i;
    for (unsigned number : scopes[0].order) {
      Step &step = program.steps.emplace_back(std::move(made[number]));
      for (unsigned &operand : step.operands)
        operand = position[operand];
      if (step.peak)
        step.peak = position[*step.peak];
    }
    for (Loop &loop : program.loops) {
      loop.first = position[loop.first];
      loop.last = position[loop.last];
    }
  }

private:
  /// The looped reductions that a node depends on, each after those that it does.
  using Needs = llvm::SmallSetVector<const Node *, 4>;

  struct Scope {
    explicit Scope(int loop = -1, ArrayRef<const Node *> reductions = {})
        : loop(loop), reductions(reductions) {}

    int loop;
    DenseMap<const Node *, unsigned> steps;
    std::vector<unsigned> order;
    SmallVector<const Node *> reductions; ///< Those that this loop accumulates.
  };

  /// The innermost open scope that gives one of the node's axes.
  unsigned homeOf(const Node *node) const {
    unsigned depth = scopes.size() - 1;
    while (depth && llvm::none_of(program.loops[scopes[depth].loop].axes,
                                  [&](Axis axis) { return llvm::is_contained(node->axes, axis); }))
      --depth;
    return depth;
  }

  std::optional<unsigned> find(const Node *node) const {
    // Within its own loop, a maximum is what it has reached so far.
    const Scope &innermost = scopes.back();
    const Scope &scope =
        llvm::is_contained(innermost.reductions, node) ? innermost : scopes[homeOf(node)];
    auto found = scope.steps.find(node);
    return found == scope.steps.end() ? std::nullopt : std::optional(found->second);
  }

  unsigned append(const Node *node) {
    Step step{node, {}, scopes.back().loop};
    // The longest chain goes first, so that the other operands do not wait in registers.
    for (const Use &use : node->operands)
      if (heights.lookup(use.node) + 1 == heights.lookup(node))
        place(use.node);
    for (const Use &use : node->operands)
      step.operands.push_back(place(use.node));
    if (llvm::is_contained(scopes.back().reductions, node->peak.node))
      step.peak = find(node->peak.node);
    scopes.back().order.push_back(made.size());
    made.push_back(std::move(step));
    return scopes.back().steps[node] = made.size() - 1;
  }

  unsigned place(const Node *node) {
    if (std::optional<unsigned> step = find(node))
      return *step;
    unsigned home = homeOf(node);
    std::vector<Scope> inner(std::make_move_iterator(scopes.begin() + home + 1),
                             std::make_move_iterator(scopes.end()));
    scopes.resize(home + 1);
    unsigned step = node->isLooped() ? placeLoop(node) : append(node);
    scopes.insert(scopes.end(), std::make_move_iterator(inner.begin()),
                  std::make_move_iterator(inner.end()));
    return step;
  }

  /// Makes the innermost scope's steps part of the one around it, and returns that scope.
  Scope closeScope() {
    Scope body = std::move(scopes.back());
    scopes.pop_back();
    program.loops[body.loop].first = body.order.front();
    program.loops[body.loop].last = body.order.back();
    llvm::append_range(scopes.back().order, body.order);
    return body;
  }

  /// The loop with state is outermost, and holds all that changes from trip to trip.
  void placeTrips() {
    program.loops.push_back({{*program.trip}, -1});
    scopes.emplace_back(0);
    for (const Node *carry : program.carries)
      place(carry->operands[0].node);
    for (const Node *end : llvm::concat<const Node *>(program.stores, program.carries))
      if (llvm::is_contained(end->axes, *program.trip))
        place(end);
    Scope body = closeScope();
    scopes[0].steps.insert_range(body.steps);
  }

  static Axes loopAxesOf(const Node *node) {
    Axes axes(llvm::make_filter_range(node->axes, [](Axis axis) {
      return roleOf(axis) == Role::Loop || roleOf(axis) == Role::Trip;
    }));
    llvm::sort(axes, [](Axis a, Axis b) { return a.identity() < b.identity(); });
    return axes;
  }

  unsigned placeLoop(const Node *wanted) {
    auto isWaiting = [&](const Node *node) {
      return node->over == wanted->over && loopAxesOf(node) == loopAxesOf(wanted) && !find(node);
    };
    for (const Node *needed : needs.at(wanted))
      if (needed != wanted->peak.node && isWaiting(needed))
        place(needed);
    if (std::optional<unsigned> step = find(wanted))
      return *step;

    SmallVector<const Node *> together;
    for (const Node *node : live)
      if (isWaiting(node) && llvm::none_of(needs.at(node), [&](const Node *needed) {
            return needed == node->peak.node
                       ? !find(needed) && !llvm::is_contained(together, needed)
                       : isWaiting(needed) || llvm::is_contained(begun, needed);
          }))
        together.push_back(node);
    if (!llvm::is_contained(together, wanted)) {
      if (wanted->peak.node)
        place(wanted->peak.node);
      if (std::optional<unsigned> step = find(wanted))
        return *step;
      together = {wanted};
    }

    int number = program.loops.size();
    program.loops.push_back({wanted->over, scopes.back().loop});
    scopes.emplace_back(number, together);
    llvm::append_range(begun, together);
    for (const Node *node : together)
      append(node);
    begun.pop_back_n(together.size());
    Scope body = closeScope();
    for (const Node *node : together)
      scopes.back().steps[node] = body.steps.at(node);
    return body.steps.at(wanted);
  }

  Program &program;
  std::map<const Node *, Needs> needs;
  DenseMap<const Node *, unsigned> heights; ///< Of the longest chain of operands.
  Needs live;
  std::vector<Scope> scopes;
  SmallVector<const Node *> begun; ///< The reductions whose loops are not finished.
  std::vector<Step> made;
};

} // namespace

void Program::sequence() { Sequencer(*this).run(); }

} // namespace despina::graph
