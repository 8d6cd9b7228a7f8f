#include "graph/passes/Estimates.h"

#include "graph/kernel/Tiling.h"

using namespace mlir;

namespace despina::graph {
namespace {

// Compiling a kernel takes more than linear time, so these keep a long graph's time linear.
constexpr size_t kMostSteps = 600, kMostProducts = 14;
/// Microseconds. A launch also takes the host's time, and its time on the GPU is the least certain.
constexpr double kLaunchCharge = 0.4;
/// A product this many times as large as its factors is swollen.
constexpr int64_t kSwelling = 6;
/// The terms of an online sum grow with the square of a sequence's length, and storing them would
/// limit that length. So a kernel that touches them in memory counts as this much slower.
constexpr double kTermsCharge = 3;

/// Whether it jumps at values that are not fixed, or at many, so that the last bit of an operand
/// may decide it. `x > 0` is not counted: it mostly joins two pieces of a continuous function.
bool isDecision(const Graph &graph, const Tensor &tensor) {
  if (tensor.kind != Kind::Map || !isa<FloatType>(graph[tensor.operands[0]].element))
    return false;
  const Function &function = *findFunction(tensor.function);
  if (function.precedence != Precedence::Compare)
    return function.jumps || (tensor.isMap("cast") && !isa<FloatType>(tensor.element));
  return !llvm::all_equal(tensor.operands) && llvm::all_of(tensor.operands, [&](TensorId side) {
    return graph[side].kind != Kind::Constant;
  });
}

/// Two kernels may add a sum's terms in different orders. So a decision that follows from a sum is
/// made once, and so is a tensor in which an extreme is found again by comparing.
std::vector<bool> findDelicate(const Graph &graph) {
  std::vector<bool> followsSum, isDelicate;
  for (TensorId id : graph.ids()) {
    const Tensor &tensor = graph[id];
    auto hasUser = [&](auto matches) {
      return llvm::any_of(tensor.users, [&](TensorId user) { return matches(graph[user]); });
    };
    bool sums = (tensor.kind == Kind::Reduce || tensor.kind == Kind::Scan) &&
                tensor.function == "sum" && isa<FloatType>(tensor.element);
    followsSum.push_back(
        sums || (tensor.kind != Kind::Input && llvm::any_of(tensor.operands, [&](TensorId operand) {
                   return followsSum[operand];
                 })));
    bool isSearched = tensor.kind >= Kind::Map && hasUser([&](const Tensor &user) {
                        return isDecision(graph, user) && user.operands.size() == 2;
                      }) &&
                      hasUser([](const Tensor &user) {
                        return user.kind == Kind::Output || user.function.ends_with("max") ||
                               user.function.ends_with("min");
                      });
    isDelicate.push_back(isSearched || (followsSum.back() && isDecision(graph, tensor)));
  }
  return isDelicate;
}

std::vector<bool> findSwollen(const Graph &graph) {
  std::vector<bool> isSwollen;
  auto sizeOf = [&](TensorId id) { return product(graph[id].sizes).likely(); };
  for (TensorId id : graph.ids()) {
    const Tensor &tensor = graph[id];
    bool swells =
        tensor.kind == Kind::Reduce && tensor.factors().size() == 2 && product(tensor.over) != 1 &&
        sizeOf(id) >= kSwelling * (sizeOf(tensor.operands[0]) + sizeOf(tensor.operands[1]));
    bool follows = (tensor.kind == Kind::Map || tensor.kind == Kind::Choose) &&
                   llvm::any_of(tensor.operands, [&](TensorId operand) {
                     return isSwollen[operand] && sizeOf(id) == sizeOf(operand);
                   });
    isSwollen.push_back(tensor.buffer.empty() && (swells || follows));
  }
  return isSwollen;
}

/// The swollen tensors that are joined, through others, to the terms of an online sum.
std::vector<bool> findOnlineTerms(const Graph &graph, const std::vector<bool> &isSwollen) {
  llvm::SetVector<TensorId> reached;
  for (TensorId id : graph.ids())
    if (graph[id].peaked)
      reached.insert(id);
  std::vector<bool> found(isSwollen.size());
  for (size_t i = 0; i < reached.size(); ++i)
    for (TensorId next :
         llvm::concat<const TensorId>(graph[reached[i]].operands, graph[reached[i]].users))
      if (isSwollen[next] && reached.insert(next))
        found[next] = true;
  return found;
}

} // namespace

Estimates::Estimates(const Graph &graph)
    : isDelicate(findDelicate(graph)), isSwollen(findSwollen(graph)), graph(graph),
      isOnlineTerm(findOnlineTerms(graph, isSwollen)) {}

const Estimates::Estimate &Estimates::of(ArrayRef<TensorId> roots, ArrayRef<TensorId> sources) {
  auto [entry, isNew] = known.try_emplace({Roots(roots), Roots(sources)});
  Estimate &estimate = entry->second;
  if (!isNew)
    return estimate;
  Kernel kernel = Kernel::design(graph, roots);
  estimate = {kernel.microseconds + kLaunchCharge, kernel.program != nullptr};
  if (!kernel.program)
    return estimate;
  if (llvm::any_of(llvm::concat<const TensorId>(roots, sources),
                   [&](TensorId id) { return isOnlineTerm[id]; }))
    estimate.microseconds *= kTermsCharge;
  size_t products = 0;
  for (const Step &step : kernel.program->steps) {
    products += kernel.tiling.asDot(*step.node).has_value();
    TensorId id = step.node->tensor;
    if (isDelicate[id] && kernel.program->results.contains(step.node)) {
      estimate.isSmall &= !llvm::is_contained(estimate.once, id);
      estimate.once.push_back(id);
    }
  }
  estimate.isSmall &= products <= kMostProducts && kernel.program->steps.size() <= kMostSteps;
  return estimate;
}

} // namespace despina::graph
