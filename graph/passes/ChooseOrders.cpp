// The pass `graph-choose-orders`.

#include "graph/kernel/Tiling.h"
#include "graph/passes/Passes.h"

using namespace mlir;

namespace despina::graph {
namespace {

using Order = SmallVector<int64_t>;

/// The natural order first. Rotations keep most neighbours together, so kernels can still join
/// them; the rest move one dimension innermost.
std::vector<Order> ordersOf(size_t rank) {
  Order natural = llvm::to_vector(llvm::seq<int64_t>(rank));
  std::vector<Order> orders{natural};
  for (size_t end = 1; end < rank; ++end) {
    Order &rotated = orders.emplace_back(natural);
    std::ranges::rotate(rotated, rotated.end() - end);
  }
  for (size_t moved = 1; moved + 1 < rank; ++moved) {
    Order &order = orders.emplace_back(natural);
    std::rotate(order.begin() + moved, order.begin() + moved + 1, order.end());
  }
  return orders;
}

/// Kernels that take this many microseconds together are designed again for each order.
constexpr double kWorthDesigning = 40;

struct Access {
  const Node *node;
  const Kernel *kernel;
  ArrayRef<TensorId> roots;
};

double costOf(const Tensor &tensor, Access access) {
  const Tiling &tiling = access.kernel->tiling;
  double bytes = bytesOf(tensor.element), moved = bytes;
  for (Axis axis : access.node->axes)
    moved *= double(axis.extent().likely());
  for (Axis axis : access.kernel->program->rootAxes)
    if (!llvm::is_contained(access.node->axes, axis))
      moved *= double(tiling.countOf(axis).likely());
  // An order that takes apart what the kernel joined costs it divisions, or smaller tiles.
  Index address = tensor.address(access.node->at);
  bool divides =
      llvm::any_of(address.variables(), [&](Axis axis) { return !address.coefficientOf(axis); });
  return moved *
         wasteOf(bytes * double(runOf(stridesOf(tensor, *access.node, tiling.axes), tiling.blocks,
                                      false))) *
         (divides ? 1.15 : 1);
}

/// The order that suits the tiles which were chosen before any order was.
Order suit(Tensor &tensor, ArrayRef<Access> accesses) {
  Order best;
  double least = INFINITY, natural = INFINITY; // Leaving that order also costs its writer a turn.
  for (const Order &order : ordersOf(tensor.sizes.size())) {
    tensor.setOrder(order);
    double cost = llvm::sum_of(
        llvm::map_range(accesses, [&](Access access) { return costOf(tensor, access); }));
    natural = best.empty() ? cost : natural;
    if (cost < least * (least == natural ? 0.8 : 0.95))
      std::tie(least, best) = std::tie(cost, order);
  }
  return best;
}

/// Each kernel had its tiles as if the order would be its own, so others may do better for them
/// all.
Order improve(const Graph &graph, Tensor &tensor, ArrayRef<Access> accesses, Order best) {
  llvm::SmallMapVector<const Kernel *, ArrayRef<TensorId>, 4> kernels;
  double hoped = 0;
  for (const Access &access : accesses)
    if (kernels.insert({access.kernel, access.roots}).second)
      hoped += access.kernel->microseconds;
  auto timeWith = [&](const Order &order) {
    tensor.setOrder(order);
    return llvm::sum_of(llvm::map_range(llvm::make_second_range(kernels), [&](auto roots) {
      return Kernel::design(graph, roots).microseconds;
    }));
  };
  if (double least = hoped < kWorthDesigning ? 0 : timeWith(best); least > 1.08 * hoped)
    for (const Order &order : ordersOf(tensor.sizes.size()))
      if (double time = timeWith(order); time < 0.96 * least)
        std::tie(least, best) = std::tie(time, order);
  return best;
}

} // namespace

void chooseOrders(ModuleOp module) {
  Graph graph(module);
  std::deque<Kernel> kernels;
  std::map<TensorId, SmallVector<Access>> accesses;
  std::vector<SmallVector<TensorId>> partition = graph.kernels();
  for (ArrayRef<TensorId> roots : partition) {
    const Kernel &kernel = kernels.emplace_back(Kernel::design(graph, roots));
    for (const Step &step : kernel.program->steps)
      if (step.node->kind == Node::Load || step.node->kind == Node::Store)
        accesses[step.node->tensor].push_back({step.node, &kernel, roots});
  }
  for (const auto &[id, list] : accesses) {
    Tensor &tensor = graph[id];
    if (!tensor.isTemporary())
      continue;
    Order best = improve(graph, tensor, list, suit(tensor, list));
    tensor.setOrder(best);
    tensor.op->setAttr("order", DenseI64ArrayAttr::get(module.getContext(), best));
  }
}

} // namespace despina::graph
