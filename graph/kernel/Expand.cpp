// Carries the roots' indices backwards through a graph, which gives a program's nodes.

#include "graph/kernel/Program.h"

using namespace mlir;

namespace despina::graph {
namespace {

/// Reductions this short are written out, so that no axis of 3 is padded or crosses threads.
constexpr int64_t kUnrolledTerms = 4;
/// So are sliding windows up to this size, whose loads would overlap within one tile.
constexpr int64_t kUnrolledWindow = 27;
/// Reductions this short never loop.
constexpr int64_t kWholeTerms = 32;
/// The most elements of a root that one program takes for each element of the other roots.
constexpr int64_t kOwnElements = 4096;
/// Computing tensors again at ever new indices can take exponential time.
constexpr size_t kMostNodes = 4000;

void addAxes(Axes &axes, ArrayRef<Axis> more) {
  for (Axis axis : more)
    if (roleOf(axis) != Role::Gathered && !llvm::is_contained(axes, axis))
      axes.push_back(axis);
}

Axes axesOf(ArrayRef<Index> indices) {
  Axes axes;
  for (Index index : indices)
    addAxes(axes, index.variables());
  return axes;
}

/// The first axis of this role and extent that is not in `taken`, to which it is added.
Axis freshAxis(Role role, Index extent, Axes &taken) {
  for (unsigned number = unsigned(role) * kAxesPerRole;; ++number)
    if (Axis axis = Index::variable(number, extent); !llvm::is_contained(taken, axis)) {
      if (axis.isVariable())
        taken.push_back(axis);
      return axis;
    }
}

/// Tensor cores take one product's result as the next one's left factor, where it lies, if the next
/// sums over its columns. So such a result goes left, and otherwise the grid's axes become rows.
void orient(Use &left, Use &right) {
  auto rank = [](const Use &own, const Use &other) {
    return std::pair(own.node->followsProduct, llvm::any_of(own.axes, [&](Axis axis) {
                       return roleOf(axis) == Role::Grid && !llvm::is_contained(other.axes, axis);
                     }));
  };
  if (rank(right, left) > rank(left, right))
    std::swap(left, right);
}

/// Adds what must hold for `at` to lie within `sizes`, unless it always does.
void addBounds(Indices &conditions, ArrayRef<Index> at, ArrayRef<Index> sizes) {
  for (auto [index, size] : llvm::zip(at, sizes))
    for (Index condition : {index, size - 1 - index})
      if (!condition.isNonNegative() && !llvm::is_contained(conditions, condition))
        conditions.push_back(condition);
}

class Expander {
public:
  Expander(const Graph &graph, ArrayRef<TensorId> roots, Program &program)
      : graph(graph), roots(roots), program(program) {}

  void run();

  bool hasFailed = false;
  Axes scanned, stepped; ///< Axes of the grid that would have to be whole, or to count trips.

private:
  bool isInMemory(TensorId id) const {
    return graph[id].kind == Kind::Input || (graph[id].isStored && !llvm::is_contained(roots, id));
  }
  bool goTogether(TensorId id, unsigned variable);
  bool lieTogether(TensorId id, unsigned dimension);
  /// Indices for the variables [first, last) of `id`, with one new axis for each run that joins.
  void bind(const Tensor &tensor, unsigned first, unsigned last, function_ref<bool(unsigned)> joins,
            function_ref<Axis(Index)> makeAxis, Indices &values);

  Use add(Node node);
  Use apply(TensorId id, StringRef function, Type type, ArrayRef<Use> operands);
  Use evaluate(TensorId id, const Indices &at);
  Use operand(TensorId id, unsigned number, ArrayRef<Index> values) {
    return evaluate(graph[id].operands[number], at(graph[id].reads[number].at, values));
  }
  Use compute(TensorId id, const Indices &at);
  Node access(Node::Kind kind, TensorId id, const Indices &at, Indices conditions);
  Use choose(TensorId id, Indices conditions, ArrayRef<Index> values, unsigned number,
             function_ref<Use()> otherwise);
  Use reduce(TensorId id, const Indices &at);
  Use unroll(TensorId id, const Indices &at);
  Use term(TensorId id, unsigned number, ArrayRef<Index> values);
  Node indirect(Node::Kind kind, TensorId id, const Indices &at);
  Use state(TensorId id, const Indices &at);
  Use leave(TensorId id, const Indices &at);
  void closeLoop();
  void store(TensorId id, const Indices &at);

  const Graph &graph;
  ArrayRef<TensorId> roots;
  Program &program;
  std::map<SmallVector<uintptr_t, 6>, Use> known;
  DenseMap<std::pair<TensorId, unsigned>, bool> together;
  std::optional<TensorId> loop;                 ///< Its first carry.
  SmallVector<std::pair<Use, Indices>> pending; ///< States whose next values are yet to be found.
};

/// Whether one index can stand for a variable of `id` and the next, at no cost in divisions.
bool Expander::goTogether(TensorId id, unsigned variable) {
  if (auto found = together.find({id, variable}); found != together.end())
    return found->second;
  const Tensor &tensor = graph[id];
  Indices variables = tensor.variables();
  Index high = variables[variable], low = variables[variable + 1];
  auto isLinear = [&](Index index) {
    if (!index.uses(high) && !index.uses(low))
      return true;
    std::optional<Index> step = index.coefficientOf(low);
    return step && index.coefficientOf(high) == *step * low.extent();
  };
  auto readsTogether = [&](TensorId source, ArrayRef<Index> at) {
    for (unsigned i = 0; i < at.size(); ++i)
      if (i + 1 < at.size() && at[i] == high && at[i + 1] == low &&
          graph[source].sizes[i + 1] == low.extent() &&
          (isInMemory(source) ? lieTogether(source, i) : goTogether(source, i)))
        ++i;
      else if (!isLinear(at[i]))
        return false;
    return true;
  };
  bool joins = high.isVariable() && low.isVariable() && llvm::all_of(tensor.indices, isLinear) &&
               !(tensor.kind == Kind::Scan && tensor.scanned() - variable <= 1) &&
               tensor.kind != Kind::State && tensor.kind != Kind::Leave;
  for (auto [source, read] : llvm::zip(tensor.operands, tensor.reads))
    joins = joins && readsTogether(source, read.at);
  return together[{id, variable}] = joins;
}

bool Expander::lieTogether(TensorId id, unsigned dimension) {
  const Tensor &tensor = graph[id];
  return !tensor.hasStrides() ||
         tensor.strides[dimension] == tensor.strides[dimension + 1] * tensor.sizes[dimension + 1];
}

void Expander::bind(const Tensor &tensor, unsigned first, unsigned last,
                    function_ref<bool(unsigned)> joins, function_ref<Axis(Index)> makeAxis,
                    Indices &values) {
  Indices extents = tensor.sizes;
  llvm::append_range(extents, tensor.over);
  for (unsigned start = first, end; start < last; start = end) {
    Index extent = extents[start];
    for (end = start + 1;
         end < last && (extent * extents[end]).likely() < 1 << 30 && joins(end - 1);)
      extent = extent * extents[end++];
    llvm::append_range(values,
                       unflatten(makeAxis(extent), ArrayRef(extents).slice(start, end - start)));
  }
}

Use Expander::add(Node node) {
  hasFailed |= program.nodes.size() > kMostNodes;
  const Node &made = program.nodes.emplace_back(std::move(node));
  return {&made, made.axes};
}

Use Expander::apply(TensorId id, StringRef function, Type type, ArrayRef<Use> operands) {
  Node node{Node::Map, id, type, {}, {operands.begin(), operands.end()}, findFunction(function)};
  // The largest operand keeps its order, and computed ones before loaded ones.
  node.axes =
      llvm::max_element(operands, [](const Use &a, const Use &b) {
        return std::tuple(a.axes.size(), a.node->followsProduct, a.node->kind > Node::Load) <
               std::tuple(b.axes.size(), b.node->followsProduct, b.node->kind > Node::Load);
      })->axes;
  for (const Use &use : operands) {
    node.followsProduct |= use.node->followsProduct && use.axes.size() == node.axes.size();
    // A missing axis goes before the next one that its operand has.
    Axis *place = node.axes.end();
    for (Axis axis : llvm::reverse(use.axes))
      if (Axis *found = llvm::find(node.axes, axis); found != node.axes.end())
        place = found;
      else
        place = node.axes.insert(place, axis);
  }
  return add(std::move(node));
}

Use Expander::evaluate(TensorId id, const Indices &at) {
  if (hasFailed)
    return add({Node::Constant, id, graph[id].element});
  // Whole axes are renamed in the order in which they appear.
  Axes given = axesOf(at), renamed;
  for (Axis axis : given)
    if (roleOf(axis) == Role::Whole)
      freshAxis(Role::Whole, axis.extent(), renamed);
    else
      renamed.push_back(axis);
  Indices canonical = at;
  if (renamed != given)
    for (Index &index : canonical)
      index = index.substitute(
          [&](Axis axis) { return renamed[llvm::find(given, axis) - given.begin()]; });

  SmallVector<uintptr_t, 6> key{id};
  for (Index index : canonical)
    key.push_back(reinterpret_cast<uintptr_t>(index.identity()));
  auto found = known.find(key);
  if (found == known.end()) {
    const Tensor &tensor = graph[id];
    Use use = isInMemory(id) ? add(access(Node::Load, id, canonical, {})) : compute(id, canonical);
    if (!isInMemory(id))
      program.results.insert(use.node);
    // Readers in this kernel see what those in others do.
    if (tensor.isStored && use.node->type != tensor.element)
      use = apply(id, "cast", tensor.element, use);
    found = known.emplace(key, use).first;
  }
  Use use = found->second;
  for (Axis &axis : use.axes)
    axis = given[llvm::find(renamed, axis) - renamed.begin()];
  return use;
}

Node Expander::access(Node::Kind kind, TensorId id, const Indices &at, Indices conditions) {
  const Tensor &tensor = graph[id];
  if (std::optional<TensorId> producer = graph.producerOf(id); producer && kind == Node::Load)
    hasFailed |= llvm::is_contained(roots, *producer);
  Node node{kind, id, tensor.element, axesOf(at)};
  node.at = at;
  addBounds(conditions, at, tensor.sizes);
  addAxes(node.axes, axesOf(conditions));
  node.conditions = std::move(conditions);
  if (tensor.hasStrides()) {
    Index address = tensor.address(at);
    auto stride = [&](Axis axis) { return std::abs(address.likely(axis) - address.likely()); };
    Axes given = node.axes;
    llvm::sort(node.axes, [&](Axis a, Axis b) {
      return std::pair(stride(a), llvm::find(given, b)) >
             std::pair(stride(b), llvm::find(given, a));
    });
  }
  return node;
}

/// Operand `number` of `id` where the conditions hold.
Use Expander::choose(TensorId id, Indices conditions, ArrayRef<Index> values, unsigned number,
                     function_ref<Use()> otherwise) {
  llvm::erase_if(conditions, std::mem_fn(&Index::isNonNegative));
  if (conditions.empty())
    return operand(id, number, values);
  Use other = otherwise();
  if (hasFailed || llvm::any_of(conditions, std::mem_fn(&Index::isNegative)))
    return other;
  TensorId source = graph[id].operands[number];
  if (isInMemory(source) && other.node->kind == Node::Constant) {
    Node load = access(Node::Load, source, at(graph[id].reads[number].at, values), conditions);
    // A load's fill has the type of its memory, which a combiner's identity may not fit.
    if (other.node->value || other.node->combiner->identity == Combiner::Zero) {
      load.value = other.node->value;
      return add(std::move(load));
    }
  }
  Node test{Node::Test, id, IntegerType::get(graph[id].element.getContext(), 1),
            axesOf(conditions)};
  test.conditions = std::move(conditions);
  Use chosen = operand(id, number, values);
  return apply(id, "where", widened(graph[source].element), {add(std::move(test)), chosen, other});
}

/// Factor `number` of a reduction's term, or the identity where that term is left out.
Use Expander::term(TensorId id, unsigned number, ArrayRef<Index> values) {
  const Tensor &tensor = graph[id];
  return choose(id, at(tensor.indices, values), values, number, [&] {
    Node identity{Node::Constant, id, widened(graph[tensor.operands[number]].element)};
    identity.combiner = findCombiner(tensor.function);
    return add(std::move(identity));
  });
}

Use Expander::unroll(TensorId id, const Indices &at) {
  const Tensor &tensor = graph[id];
  Type type = widened(tensor.element);
  Use total;
  for (int64_t i : llvm::seq(*product(tensor.over).constant())) {
    Indices values = at;
    llvm::append_range(values, unflatten(i, tensor.over));
    Use next = term(id, 0, values);
    if (tensor.factors().size() == 2)
      next = apply(id, "mul", type, {next, term(id, 1, values)});
    total = i ? apply(id, findCombiner(tensor.function)->function, type, {total, next}) : next;
  }
  return total;
}

Use Expander::reduce(TensorId id, const Indices &at) {
  const Tensor &tensor = graph[id];
  std::optional<int64_t> length = product(tensor.over).constant();
  bool slides = llvm::all_of(tensor.overVariables(), [&](Index variable) {
    return !variable.isVariable() || llvm::any_of(tensor.reads, [&](const Read &read) {
      return llvm::any_of(read.at, [&](Index index) {
        return index.uses(variable) && llvm::any_of(tensor.identity(), [&](Index other) {
                 return index.uses(other) && index.coefficientOf(other) &&
                        index.coefficientOf(other)->likely() < variable.extent().likely();
               });
      });
    });
  });
  if (length && *length <= (slides ? kUnrolledWindow : kUnrolledTerms))
    return unroll(id, at);

  if (length && *length > kWholeTerms && !llvm::is_contained(program.lengths, *length))
    program.lengths.push_back(*length);
  bool isWhole = length && *length <= std::max(kWholeTerms, program.structure.wholeTerms);
  Axes taken = axesOf(at);
  size_t free = taken.size();
  Indices values = at;
  bind(
      tensor, at.size(), at.size() + tensor.over.size(),
      [&](unsigned variable) { return goTogether(id, variable); },
      [&](Index extent) { return freshAxis(isWhole ? Role::Whole : Role::Loop, extent, taken); },
      values);

  Node node{Node::Reduce, id, widened(tensor.element)};
  node.combiner = findCombiner(tensor.function);
  node.over.assign(taken.begin() + free, taken.end());
  node.tf32 = tensor.tf32;
  for (unsigned i : llvm::seq(tensor.factors().size()))
    node.operands.push_back(term(id, i, values));
  if (node.operands.size() == 2) {
    orient(node.operands[0], node.operands[1]);
    node.followsProduct = true;
    node.factorType = graph[tensor.operands[0]].element;
    // The order of a `dot`: batch, rows, columns.
    for (Axis axis : node.operands[0].axes)
      if (llvm::is_contained(node.operands[1].axes, axis))
        node.axes.push_back(axis);
  }
  for (const Use &use : node.operands)
    addAxes(node.axes, use.axes);
  llvm::erase_if(node.axes, [&](Axis axis) { return llvm::is_contained(node.over, axis); });
  if (tensor.peaked && !isWhole)
    if (Use peak = operand(id, tensor.reads.size() - 1, values);
        peak.node->kind == Node::Reduce && peak.node->over == node.over &&
        llvm::any_of(node.over, [&](Axis axis) {
          return llvm::is_contained(peak.node->operands[0].axes, axis);
        }))
      node.peak = peak;
  return add(std::move(node));
}

/// The load of a gather, or the store of a scatter less its value.
Node Expander::indirect(Node::Kind kind, TensorId id, const Indices &at) {
  const Tensor &tensor = graph[id];
  hasFailed |= !isInMemory(tensor.operands[0]);
  Indices values = at, conditions;
  Axes gathered;
  for (Index extent : tensor.over) {
    gathered.push_back(
        Index::variable(unsigned(Role::Gathered) * kAxesPerRole + gathered.size(), extent));
    values.push_back(gathered.back());
  }
  // Outside the op's own sizes its indices mean nothing, and must not fault.
  addBounds(conditions, at, tensor.sizes);
  Node node = access(kind, tensor.operands[0], graph::at(tensor.reads[0].at, values), conditions);
  Axes direct = std::exchange(node.axes, {});
  for (unsigned i = tensor.reads.size() - gathered.size(); i < tensor.reads.size(); ++i)
    addAxes(node.axes, node.operands.emplace_back(operand(id, i, at)).axes);
  addAxes(node.axes, direct);
  node.over = gathered;
  return node;
}

TensorId carryOf(const Graph &graph, TensorId state) {
  return *llvm::find_if(graph[state].users, [&](TensorId user) {
    return graph[user].kind == Kind::Carry && graph[user].operands[0] == state;
  });
}

/// Each set of indices at which a state is read is a variable of the kernel's loop.
Use Expander::state(TensorId id, const Indices &at) {
  Node node{Node::State, id, widened(graph[id].element), axesOf(at)};
  node.operands = {operand(carryOf(graph, id), 1, at)};
  hasFailed |= program.trip != at[0] ||
               llvm::any_of(node.axes, [](Axis axis) { return roleOf(axis) == Role::Loop; });
  return pending.emplace_back(add(std::move(node)), at).first;
}

Use Expander::leave(TensorId id, const Indices &at) {
  const Tensor &tensor = graph[id];
  Axes none;
  program.trip = freshAxis(Role::Trip, graph[tensor.operands[1]].sizes[0], none);
  hasFailed |= loop && loop != tensor.operands[1];
  loop = tensor.operands[1];
  if (tensor.function == "each") {
    if (at[0].isVariable() && roleOf(at[0]) == Role::Grid && at[0].extent() == tensor.sizes[0])
      stepped.push_back(at[0]);
    hasFailed |= program.trip != at[0];
    return operand(id, 0, at);
  }
  Indices full = at;
  full.insert(full.begin(), *program.trip);
  hasFailed |= program.structure.tripRoot >= 0;
  Node node{Node::Last, id, widened(tensor.element), axesOf(at)};
  node.operands = {evaluate(tensor.operands[0], full)};
  return add(std::move(node));
}

/// A state's next value may read states at other indices, which then need next values too.
void Expander::closeLoop() {
  while (!pending.empty() && !hasFailed) {
    auto [held, at] = pending.pop_back_val();
    TensorId carry = carryOf(graph, held.node->tensor);
    Node node{Node::Carry, carry, held.node->type, held.axes, {held, operand(carry, 2, at)}};
    program.carries.push_back(add(std::move(node)).node);
  }
}

Use Expander::compute(TensorId id, const Indices &at) {
  const Tensor &tensor = graph[id];
  switch (tensor.kind) {
  case Kind::State:
    return state(id, at);
  case Kind::Leave:
    return leave(id, at);
  case Kind::Constant: {
    Node node{Node::Constant, id, widened(tensor.element)};
    node.value = tensor.value;
    return add(std::move(node));
  }
  case Kind::Index: {
    Node node{Node::Index, id, tensor.element};
    node.at = graph::at(tensor.indices, at);
    node.axes = axesOf(node.at);
    return add(std::move(node));
  }
  case Kind::Choose:
    return choose(id, graph::at(tensor.indices, at), at, 0, [&] { return operand(id, 1, at); });
  case Kind::Reduce:
    return reduce(id, at);
  case Kind::Gather:
    return add(indirect(Node::Load, id, at));
  case Kind::Scan: {
    Axis axis = at[tensor.scanned()];
    bool isOwnAxis = axis.isVariable() && axis.extent() == tensor.sizes[tensor.scanned()] &&
                     llvm::count_if(at, [&](Index index) { return index.uses(axis); }) == 1;
    if (isOwnAxis && roleOf(axis) == Role::Grid)
      scanned.push_back(axis);
    hasFailed |= !isOwnAxis || roleOf(axis) != Role::Whole;
    Node node{Node::Scan, id, widened(tensor.element), {}, {operand(id, 0, at)}};
    node.combiner = findCombiner(tensor.function);
    node.axes = node.operands[0].axes;
    addAxes(node.axes, node.over = axesOf(axis));
    return add(std::move(node));
  }
  case Kind::Map: {
    SmallVector<Use, 3> operands;
    for (auto [i, source] : llvm::enumerate(tensor.operands)) {
      Use &use = operands.emplace_back(operand(id, i, at));
      bool jumps = findFunction(tensor.function)->jumps ||
                   (tensor.isMap("cast") && !isa<FloatType>(tensor.element));
      if (Type type = graph[source].element;
          jumps && use.node->type != type && use.node->kind != Node::Constant)
        use = apply(source, "cast", type, use);
    }
    if ((tensor.isMap("convert") && widened(operands[0].node->type) == widened(tensor.element)) ||
        (tensor.isMap("cast") && operands[0].node->type == tensor.element))
      return operands[0];
    return apply(id, tensor.function,
                 tensor.isMap("cast") ? tensor.element : widened(tensor.element), operands);
  }
  default:
    llvm_unreachable("it is in memory, or has no elements");
  }
}

void Expander::store(TensorId id, const Indices &at) {
  const Tensor &tensor = graph[id];
  bool scatters = tensor.kind == Kind::Scatter;
  Node node = scatters ? indirect(Node::Store, id, at) : access(Node::Store, id, at, {});
  node.operands.insert(node.operands.begin(),
                       tensor.kind >= Kind::Output ? operand(id, scatters, at) : evaluate(id, at));
  if (scatters && tensor.function == "sum")
    node.combiner = findCombiner("sum");
  // The value keeps its order if it has every axis.
  Axes axes = node.operands[0].axes;
  addAxes(node.axes, axesOf(at));
  if (axes.size() == node.axes.size())
    node.axes = axes;
  program.stores.push_back(add(std::move(node)).node);
}

void Expander::run() {
  // The roots share the axes of their leading dimensions. A program has all of their others.
  const Tensor &first = graph[roots[0]];
  unsigned shared = first.sizes.size();
  for (TensorId root : roots)
    shared = std::min<unsigned>(shared, llvm::mismatch(first.sizes, graph[root].sizes).first -
                                            first.sizes.begin());
  auto joins = [&](TensorId root, unsigned dimension) {
    return goTogether(root, dimension) && lieTogether(root, dimension);
  };
  Indices common;
  bind(
      first, 0, shared,
      [&](unsigned d) {
        return llvm::all_of(roots, [&](TensorId root) { return joins(root, d); });
      },
      [&](Index extent) {
        bool isWhole = program.structure.wholeRoots >> program.rootAxes.size() & 1;
        bool isTrip = program.structure.tripRoot == int(program.rootAxes.size());
        return freshAxis(isTrip    ? Role::Trip
                         : isWhole ? Role::Whole
                                   : Role::Grid,
                         extent, program.rootAxes);
      },
      common);
  for (TensorId root : roots) {
    const Tensor &tensor = graph[root];
    std::optional<int64_t> own = product(ArrayRef(tensor.sizes).drop_front(shared)).constant();
    hasFailed |= !own || *own > kOwnElements;
    Indices at = common;
    Axes taken = program.rootAxes;
    bind(
        tensor, shared, tensor.sizes.size(), [&](unsigned d) { return joins(root, d); },
        [&](Index extent) { return freshAxis(Role::Whole, extent, taken); }, at);
    store(root, at);
  }
  closeLoop();
}

} // namespace

std::unique_ptr<Program> Program::expand(const Graph &graph, ArrayRef<TensorId> roots,
                                         Structure structure) {
  auto program = std::make_unique<Program>(structure);
  Expander expander(graph, roots, *program);
  expander.run();
  if (!expander.hasFailed) {
    program->sequence();
    return program;
  }
  auto positionOf = [&](Axis axis) {
    return llvm::find(program->rootAxes, axis) - program->rootAxes.begin();
  };
  if (!expander.scanned.empty())
    structure.wholeRoots |= 1ULL << positionOf(expander.scanned[0]);
  else if (!expander.stepped.empty() && structure.tripRoot < 0)
    structure.tripRoot = positionOf(expander.stepped[0]);
  else
    return nullptr;
  return expand(graph, roots, structure);
}

} // namespace despina::graph
