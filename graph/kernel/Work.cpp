#include "graph/kernel/Work.h"

#include "graph/kernel/Tiling.h"

#include <numeric>

using namespace mlir;

namespace despina::graph {

int64_t runOf(ArrayRef<Stride> strides, ArrayRef<int64_t> blocks, bool mayReorder) {
  int64_t run = 1;
  for (Stride stride : strides) {
    int64_t block = stride.sized < 0 ? stride.whole : blocks[stride.sized];
    if (mayReorder)
      run = std::max(run, block);
    else if (stride.elements <= run)
      run = std::max(run, stride.elements * block);
  }
  return run;
}

SmallVector<Stride> stridesOf(const Tensor &tensor, const Node &access, ArrayRef<Axis> sized) {
  SmallVector<Stride> strides;
  Indices addresses = tensor.hasStrides() ? Indices{tensor.address(access.at)} : access.at;
  for (Axis axis : access.axes)
    for (Index address : addresses) {
      int64_t step = address.uses(axis) ? std::abs(address.likely(axis) - address.likely()) : 0;
      const Axis *found = llvm::find(sized, axis);
      if (step == 1 || (step && tensor.hasStrides()))
        strides.push_back(
            {step, axis.extent().likely(), found == sized.end() ? -1 : int(found - sized.begin())});
    }
  llvm::sort(strides, [](Stride a, Stride b) { return a.elements < b.elements; });
  return strides;
}

double padded(int64_t extent) {
  return double(
      llvm::alignTo(extent, std::clamp<uint64_t>(llvm::bit_ceil(uint64_t(extent)), 1, 32)));
}

Span Work::spanOf(ArrayRef<Axis> some) const {
  Span span;
  for (Axis axis : some)
    if (roleOf(axis) == Role::Whole) {
      span.fixed *= double(axis.extent().likely());
      ++span.wholes;
      span.raggedWholes += !llvm::isPowerOf2_64(axis.extent().likely());
      span.padded *= padded(axis.extent().likely());
    } else {
      span.sized |= 1U << (llvm::find(axes, axis) - axes.begin());
    }
  return span;
}

void Work::describeProduct(Item &item) const {
  const Node &node = *item.node;
  Axes batch, own[2];
  for (Axis axis : node.axes) {
    bool left = llvm::is_contained(node.operands[0].axes, axis);
    bool right = llvm::is_contained(node.operands[1].axes, axis);
    (left && right ? batch : own[right]).push_back(axis);
  }
  item.batch = spanOf(batch);
  item.rows = spanOf(own[0]);
  item.columns = spanOf(own[1]);
  item.depth = spanOf(node.over);
  Tiling largest{axes, SmallVector<int64_t, 8>(axes.size(), 16)};
  item.mayBeDot = largest.asDot(node).has_value();
}

void Work::describeAccess(Item &item, const Tensor &tensor, double &touched) {
  const Node &node = *item.node;
  item.strides = stridesOf(tensor, node, axes);
  item.mayReorder = !tensor.hasStrides();
  double reached = item.bytes;
  for (Axis axis : node.axes)
    reached *= double(axis.extent().likely());
  item.newBytes = std::min(reached, item.bytes * double(product(tensor.sizes).likely()) - touched);
  touched += item.newBytes;
  footprint += item.newBytes;
  loadChain = std::max(loadChain, 1.0 + (node.kind == Node::Load && !node.over.empty()));
  item.isCached = llvm::any_of(ArrayRef(items).take_back(64), [&](const Item &other) {
    return other.node->kind == Node::Load && other.node->tensor == node.tensor &&
           other.step->loop == item.step->loop && node.over.empty() &&
           llvm::all_of_zip(other.node->at, node.at, [](Index a, Index b) {
             return a == b || std::abs((a - b).constant().value_or(99)) <= 16;
           });
  });

  // A vector must start at a multiple of its length, and be inside or outside as a whole.
  Indices addresses = tensor.hasStrides() ? Indices{tensor.address(node.at)} : node.at;
  auto align = [&](Index index, Axis unit) {
    for (const Term &term : index.terms())
      if (term.atoms.size() != 1 || term.atoms[0]->self != unit)
        item.alignment = std::gcd(item.alignment, term.coefficient);
  };
  for (Index address : addresses) {
    for (const Term &term : address.terms())
      for (const Atom *atom : term.atoms)
        item.divisions += atom->kind >= Atom::Quotient && !atom->self.variables().empty();
    for (Axis axis : address.variables())
      if (std::optional<Index> step = address.coefficientOf(axis); step && *step == 1) {
        align(address, axis);
        for (Index condition : node.conditions)
          if (condition.uses(axis))
            align(condition + (condition.coefficientOf(axis) == Index(-1)), axis);
      }
  }
}

Work::Work(const Graph &graph, const Program &program)
    : program(program), prefersDots(graph.prefersDots) {
  for (Axis axis : program.rootAxes)
    if (roleOf(axis) == Role::Grid)
      axes.push_back(axis);
  grid = (1U << axes.size()) - 1;
  for (const Loop &loop : program.loops)
    for (Axis axis : loop.axes)
      if (!llvm::is_contained(axes, axis))
        axes.push_back(axis);
  for (Axis axis : axes)
    extents.push_back(std::max<int64_t>(axis.extent().likely(), 1));

  llvm::SmallDenseMap<TensorId, double> touched;
  for (auto [number, step] : llvm::enumerate(program.steps)) {
    const Node &node = *step.node;
    Item item{&node, &step, spanOf(node.axes)};
    item.born = node.isLooped() ? program.loops[step.loop].first : number;
    item.dies = node.kind == Node::State ? program.loops[step.loop].last : number;
    item.bytes = bytesOf(node.type);
    for (int loop = step.loop; loop >= 0; loop = program.loops[loop].parent)
      item.trips |= spanOf(program.loops[loop].axes).sized;
    if (node.kind == Node::Reduce) {
      Axes all = node.axes;
      llvm::append_range(all, node.over);
      item.terms = spanOf(all);
      if (node.operands.size() == 2)
        describeProduct(item);
      hasProducts |= item.mayBeDot;
    }
    if (node.kind == Node::Load || node.kind == Node::Store)
      describeAccess(item, graph[node.tensor], touched[node.tensor]);
    if (node.kind == Node::Map || node.kind == Node::Store) {
      Axis innermost = node.axes.empty() ? Axis() : node.axes.back();
      if (node.kind == Node::Store && !item.mayReorder)
        for (Axis axis : node.axes)
          if (graph[node.tensor].address(node.at).coefficientOf(axis) == Index(1))
            innermost = axis;
      for (const Use &use : node.operands)
        if (llvm::is_contained(use.axes, innermost) && use.axes.back() != innermost)
          item.turned.push_back(spanOf(use.axes));
    }
    for (unsigned operand : step.operands) {
      // What a loop reads from outside lives until the loop ends.
      unsigned until = number;
      for (int loop = step.loop; loop >= 0 && program.loops[loop].first > operand;
           loop = program.loops[loop].parent)
        until = program.loops[loop].last;
      items[operand].dies = std::max(items[operand].dies, until);
      if (node.kind == Node::Map && node.axes.size() > items[operand].node->axes.size())
        items[operand].widest = item.tile;
      items[operand].feedsOnlyProducts &= item.mayBeDot;
    }
    items.push_back(std::move(item));
  }
}

} // namespace despina::graph
