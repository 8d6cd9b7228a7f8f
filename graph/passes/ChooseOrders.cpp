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

struct Access {
  const Node *node;
  const Kernel *kernel;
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

} // namespace

void chooseOrders(ModuleOp module) {
  Graph graph(module);
  std::deque<Kernel> kernels;
  std::map<TensorId, SmallVector<Access>> accesses;
  for (ArrayRef<TensorId> roots : graph.kernels()) {
    const Kernel &kernel = kernels.emplace_back(Kernel::design(graph, roots));
    for (const Step &step : kernel.program->steps)
      if (step.node->kind == Node::Load || step.node->kind == Node::Store)
        accesses[step.node->tensor].push_back({step.node, &kernel});
  }
  for (const auto &[id, list] : accesses) {
    Tensor &tensor = graph[id];
    if (!tensor.isTemporary())
      continue;
    Order best;
    double least = INFINITY, natural = INFINITY; // Leaving that order also costs its writer a turn.
    for (const Order &order : ordersOf(tensor.sizes.size())) {
      tensor.setOrder(order);
      double cost = llvm::sum_of(
          llvm::map_range(list, [&](Access access) { return costOf(tensor, access); }));
      natural = best.empty() ? cost : natural;
      if (cost < least * (least == natural ? 0.8 : 0.95))
        std::tie(least, best) = std::tie(cost, order);
    }
    tensor.op->setAttr("order", DenseI64ArrayAttr::get(module.getContext(), best));
  }
}

} // namespace despina::graph
