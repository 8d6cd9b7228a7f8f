#include "graph/kernel/Graph.h"

using namespace mlir;

namespace despina::graph {

void Tensor::setOrder(ArrayRef<int64_t> order) {
  strides.resize(sizes.size());
  Index stride = 1;
  for (int64_t dimension : llvm::reverse(order))
    stride = (strides[dimension] = stride) * sizes[dimension];
}

Index Tensor::address(ArrayRef<Index> at) const {
  Index total = 0;
  for (auto [index, stride] : llvm::zip(at, strides))
    total = total + index * stride;
  return total;
}

Graph::Graph(ModuleOp module)
    : machine(Machine::of(module)), prefersDots(module->hasAttr("graph.readable")) {
  DenseMap<Value, TensorId> numbers;
  for (Operation &op : *module.getBody()) {
    TensorId id = numbers[op.getResult(0)] = tensors.size();
    Tensor tensor{Form::of(&op), &op};
    for (Value operand : op.getOperands()) {
      tensor.operands.push_back(numbers.at(operand));
      tensors[tensor.operands.back()].users.push_back(id);
      tensor.isInside |= tensors[tensor.operands.back()].isInside && tensor.kind != Kind::Leave;
    }
    tensor.isInside |= tensor.kind == Kind::State;
    if (tensor.kind == Kind::Input || tensor.kind == Kind::Output)
      tensor.buffer = tensor.function;
    tensor.isStored = tensor.kind >= Kind::Output || op.hasAttr("kernel");
    if (auto order = op.getAttrOfType<DenseI64ArrayAttr>("order"))
      tensor.setOrder(order);
    tensors.push_back(std::move(tensor));
  }
  for (Tensor &tensor : tensors)
    if (tensor.kind == Kind::Output)
      claim(tensor);
}

/// If an output is just its operand in some order, other kernels can read that from its buffer.
void Graph::claim(Tensor &output) {
  Tensor &source = tensors[output.operands[0]];
  bool isOverwritten = llvm::any_of(
      output.users, [&](TensorId user) { return tensors[user].kind == Kind::Scatter; });
  if (isOverwritten || source.kind < Kind::Map || !source.buffer.empty() ||
      source.element != output.element || product(source.sizes) != product(output.sizes))
    return;
  // Each of the output's dimensions must be one of the source's, or a digit of one.
  Indices strides;
  Index address = output.address(output.identity()), matched = 0;
  for (auto [index, size] : llvm::zip(output.reads[0].at, source.sizes)) {
    const Index *unit = llvm::find_if(
        index.variables(), [&](Index variable) { return index.coefficientOf(variable) == 1; });
    if (unit == index.variables().end() || !index.isNonNegative() || index.greatest() != size - 1)
      return;
    strides.push_back(output.strides[unit->number()]);
    matched = matched + index * strides.back();
  }
  if (matched != address)
    return;
  source.strides = strides;
  source.buffer = output.buffer;
  source.isStored = true;
  output.claimed = output.operands[0];
  output.isStored = false;
}

std::optional<TensorId> Graph::producerOf(TensorId id) const {
  const Tensor &tensor = tensors[id];
  if (tensor.kind != Kind::Input)
    return tensor.claimed.value_or(id);
  return tensor.operands.empty() ? std::nullopt : producerOf(tensor.operands[0]);
}

SmallVector<TensorId> Graph::sourcesOf(ArrayRef<TensorId> roots) const {
  SmallVector<TensorId> sources;
  llvm::SmallSetVector<TensorId, 32> reached(roots.begin(), roots.end());
  for (size_t i = 0; i < reached.size(); ++i) {
    const Tensor &tensor = tensors[reached[i]];
    if (i >= roots.size() && (tensor.kind == Kind::Input || tensor.isStored || tensor.claimed))
      sources.push_back(reached[i]);
    else
      reached.insert_range(tensor.operands);
  }
  llvm::sort(sources);
  return sources;
}

std::vector<SmallVector<TensorId>> Graph::kernels() const {
  llvm::MapVector<Attribute, SmallVector<TensorId>> roots;
  for (TensorId id : ids())
    if (Attribute number = tensors[id].op->getAttr("kernel"))
      roots[number].push_back(id);
  auto lists = llvm::make_second_range(roots);
  return {lists.begin(), lists.end()};
}

StringRef Graph::nameOf(TensorId id) const {
  auto named = dyn_cast<NameLoc>(tensors[id].location);
  return named                             ? named.getName().getValue()
         : tensors[id].kind == Kind::Input ? tensors[id].buffer
                                           : "t";
}

} // namespace despina::graph
