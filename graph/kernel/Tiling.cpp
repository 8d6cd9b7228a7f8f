#include "graph/kernel/Tiling.h"

using namespace mlir;

namespace despina::graph {
namespace {

/// A longer row than this is always cut by a loop.
constexpr int64_t kLongestWhole = 1 << 16;
constexpr int64_t kLargestBlock = 1 << 13;

/// Starts from a climb out of the smallest tiles, and from tiles that suit the tensor cores. Then
/// it moves to any neighbour that is faster.
class Search {
public:
  Search(const Graph &graph, const Program &program)
      : model(graph, program), leastWarps(program.trip ? 1 : 4) {
    for (Axis axis : model.axes()) {
      SmallVector<int64_t> &sizes = choices.emplace_back();
      int64_t extent = roleOf(axis) == Role::Trip ? 1 : axis.extent().likely(), block = 1;
      for (; block < std::min(extent, kLargestBlock); block *= 2)
        sizes.push_back(block);
      sizes.push_back(axis.extent().constant() && extent <= kLargestBlock ? extent : block);
    }
  }

  std::pair<Tiling, double> run() {
    Point best = descend(climb());
    if (model.work.hasProducts)
      for (unsigned warps : {4, 8})
        best = std::min(best, descend(squareTiles(warps)));
    return {{Axes(model.axes()), blocksOf(best), best.warps}, best.time};
  }

  /// Gives each tiling that was weighed, with its time.
  void list(function_ref<void(Tiling, double)> take) const {
    for (const auto &[key, time] : known)
      take({Axes(model.axes()), blocksOf({key.first}), key.second}, time);
  }

private:
  struct Point {
    SmallVector<unsigned, 8> levels; ///< Positions in `choices`.
    unsigned warps = 4;
    double time = INFINITY;

    bool operator<(const Point &other) const { return time < other.time; }
  };

  Point climb() {
    Point point = measure({SmallVector<unsigned, 8>(choices.size(), 0)}), best = point;
    // A `dot` pays only once two axes have grown, so the climb goes on through some losses.
    for (unsigned losses = 0; losses < 3;) {
      Point next;
      for (unsigned axis : llvm::seq(choices.size()))
        next = std::min(next, step(point, axis, -1));
      if (std::isinf(next.time))
        break;
      losses = next.time < best.time ? 0 : losses + 1;
      best = std::min(best, point = next);
    }
    return best;
  }

  /// Only the longest axis of each product's rows, of its columns and of its depth has a block.
  Point squareTiles(unsigned warps) {
    Point best;
    for (auto [side, depth] : {std::pair(4U, 4U), {5, 5}, {6, 4}, {6, 6}, {7, 4}, {7, 6}}) {
      Point point{SmallVector<unsigned, 8>(choices.size(), 0), warps};
      auto grow = [&](const Span &span, unsigned level) {
        std::optional<unsigned> longest;
        for (unsigned axis : llvm::seq(choices.size()))
          if (span.sized >> axis & 1 &&
              (!longest || choices[axis].size() >= choices[*longest].size()))
            longest = axis;
        if (longest && !point.levels[*longest])
          point.levels[*longest] = std::min<size_t>(level, choices[*longest].size() - 1);
      };
      for (const Item &item : llvm::reverse(model.work.items))
        if (item.mayBeDot) {
          grow(item.depth, depth);
          grow(item.rows, side);
          grow(item.columns, side);
        }
      best = std::min(best, measure(point));
    }
    return best;
  }

  Point descend(Point best) {
    for (double before = INFINITY; best.time < before * 0.999;) {
      before = best.time;
      Point point = best;
      for (int up = -1; up < int(choices.size()); ++up)
        for (int down = -1; down < int(choices.size()); ++down)
          if (up != down)
            best = std::min(best, step(point, up, down));
      for (int axis = -1; axis < int(choices.size()); ++axis) {
        if (point.warps < 16)
          best = std::min(best, step({point.levels, point.warps * 2}, axis, -1));
        if (point.warps > leastWarps)
          best = std::min(best, step({point.levels, point.warps / 2}, -1, axis));
      }
    }
    return best;
  }

  SmallVector<int64_t, 8> blocksOf(const Point &point) const {
    SmallVector<int64_t, 8> blocks;
    for (auto [sizes, level] : llvm::zip(choices, point.levels))
      blocks.push_back(sizes[level]);
    return blocks;
  }

  Point measure(Point point) {
    auto [entry, isNew] = known.try_emplace({point.levels, point.warps});
    if (isNew)
      entry->second = model.microseconds(blocksOf(point), point.warps);
    point.time = entry->second;
    return point;
  }

  /// With one axis's block larger and another's smaller. Either may be -1.
  Point step(Point point, int up, int down) {
    if ((up >= 0 && ++point.levels[up] == choices[up].size()) ||
        (down >= 0 && point.levels[down]-- == 0))
      return {};
    return measure(std::move(point));
  }

  CostModel model;
  unsigned leastWarps; ///< A recurrence waits on every trip for barriers among its warps.
  SmallVector<SmallVector<int64_t>> choices;
  std::map<std::pair<SmallVector<unsigned, 8>, unsigned>, double> known;
};

Kernel tile(const Graph &graph, ArrayRef<TensorId> roots, Structure structure,
            std::vector<Kernel> *tried) {
  Kernel kernel{Program::expand(graph, roots, structure)};
  if (!kernel.program)
    return kernel;
  Search search(graph, *kernel.program);
  std::tie(kernel.tiling, kernel.microseconds) = search.run();
  if (tried)
    search.list([&](Tiling tiling, double time) {
      tried->push_back({kernel.program, std::move(tiling), time});
    });

  // An axis that one block covers may be whole, and then shares tiles with the reductions.
  structure = kernel.program->structure;
  for (auto [i, axis] : llvm::enumerate(kernel.program->rootAxes))
    if (roleOf(axis) == Role::Grid && axis.extent().constant() &&
        kernel.tiling.blockOf(axis) * 4 >= axis.extent().likely() &&
        llvm::any_of(kernel.program->nodes, [&](const Node &node) {
          return node.kind == Node::Reduce &&
                 llvm::any_of(node.over,
                              [&](Axis other) {
                                return roleOf(other) == Role::Whole &&
                                       other.extent() == axis.extent();
                              }) &&
                 !llvm::is_contained(node.axes, axis);
        }))
      structure.wholeRoots |= 1ULL << i;
  if (structure.wholeRoots != kernel.program->structure.wholeRoots)
    if (Kernel wider = tile(graph, roots, structure, tried);
        wider.microseconds <= kernel.microseconds)
      return wider;
  return kernel;
}

} // namespace

int64_t Tiling::blockOf(Axis axis) const {
  return roleOf(axis) == Role::Whole ? *axis.extent().constant()
                                     : blocks[llvm::find(axes, axis) - axes.begin()];
}

Axes Tiling::dimensions(ArrayRef<Axis> all) const {
  return Axes(llvm::make_filter_range(all, [&](Axis axis) { return blockOf(axis) > 1; }));
}

std::optional<DotAxes> Tiling::asDot(const Node &node) const {
  if (node.kind != Node::Reduce || node.operands.size() != 2 || !isa<FloatType>(node.factorType))
    return std::nullopt;
  ArrayRef<Axis> left = node.operands[0].axes, right = node.operands[1].axes;
  auto isInBoth = [&](Axis axis) {
    return llvm::is_contained(left, axis) && llvm::is_contained(right, axis);
  };
  if (!llvm::all_of(node.over, isInBoth))
    return std::nullopt;
  DotAxes dot{.depth = dimensions(node.over)};
  for (Axis axis : dimensions(node.axes))
    (isInBoth(axis)                   ? dot.batch
     : llvm::is_contained(left, axis) ? dot.rows
                                      : dot.columns)
        .push_back(axis);
  auto sizeOf = [&](ArrayRef<Axis> some) {
    return llvm::product_of(llvm::map_range(some, [&](Axis axis) { return blockOf(axis); }));
  };
  return isDot(sizeOf(dot.rows), sizeOf(dot.columns), sizeOf(dot.depth)) ? std::optional(dot)
                                                                         : std::nullopt;
}

Kernel Kernel::design(const Graph &graph, ArrayRef<TensorId> roots, std::vector<Kernel> *tried) {
  // Start with every reduction whole, and then loop over the longest, and so on.
  Kernel best = tile(graph, roots, {kLongestWhole}, tried);
  if (!best.program)
    return best;
  SmallVector<int64_t> lengths = best.program->lengths;
  llvm::erase_if(lengths, [](int64_t length) { return length > kLongestWhole; });
  llvm::sort(lengths, std::greater());
  for (int64_t length : ArrayRef(lengths).take_front(3)) {
    Kernel looped = tile(graph, roots, {length - 1}, tried);
    if (looped.microseconds < best.microseconds)
      best = std::move(looped);
    else if (length <= 256)
      break;
  }
  return best;
}

std::vector<Kernel> Kernel::rivals(const Graph &graph, ArrayRef<TensorId> roots, size_t count) {
  std::vector<Kernel> tried, chosen{design(graph, roots, &tried)};
  // The model is least sure between tilings that are far apart, so neighbours count as slower.
  auto distance = [](const Kernel &a, const Kernel &b) {
    if (a.program != b.program)
      return 4.0;
    double sum = std::abs(std::log2(double(a.tiling.warps) / b.tiling.warps));
    for (auto [x, y] : llvm::zip(a.tiling.blocks, b.tiling.blocks))
      sum += std::abs(std::log2(double(x) / double(y)));
    return sum;
  };
  auto score = [&](const Kernel &kernel) {
    double nearest = 4;
    for (const Kernel &other : chosen)
      nearest = std::min(nearest, distance(kernel, other));
    return nearest ? kernel.microseconds * (1 + 0.3 / nearest) : INFINITY;
  };
  while (chosen.size() <= count) {
    const Kernel &next = *std::ranges::min_element(tried, {}, score);
    if (score(next) > 3 * chosen[0].microseconds)
      break;
    chosen.push_back(next);
  }
  chosen.erase(chosen.begin());
  return chosen;
}

Index Kernel::programs() const {
  Index total = 1;
  for (Axis axis : program->rootAxes)
    if (roleOf(axis) == Role::Grid)
      total = total * tiling.countOf(axis);
  return total;
}

} // namespace despina::graph
