// The pass `graph-split-reductions`.

#include "graph/ir/Form.h"
#include "graph/kernel/Machine.h"
#include "graph/passes/Passes.h"

using namespace mlir;

namespace despina::graph {
namespace {

/// Into how many parts the terms should be cut.
int64_t partsFor(const Form &form, const Machine &machine) {
  ArrayRef<Read> factors = form.factors();
  auto hasOwnDimension = [&](unsigned side) {
    return llvm::any_of(form.identity(), [&](Index variable) {
      return factors[side].uses(variable) && !factors[1 - side].uses(variable);
    });
  };
  bool isProduct = factors.size() == 2 && hasOwnDimension(0) && hasOwnDimension(1);
  bool isAlongRows = llvm::any_of(form.overVariables(), [&](Index variable) {
    return !factors[0].at.empty() && factors[0].at.back().uses(variable);
  });
  // The fewest results that a program should have, and the fewest terms that are worth a program.
  int64_t results = product(form.sizes).likely(), terms = product(form.over).likely();
  int64_t together = std::min<int64_t>(results, isProduct ? 32 * 32 : isAlongRows ? 1 : 8);
  int64_t leastTerms = isProduct ? 256 : 4096 / together;
  int64_t programs = results / together, wanted = machine.multiprocessors * (isProduct ? 2 : 4);
  int64_t parts = std::min(wanted / programs, terms / leastTerms);
  if (parts < 4) // Too few to pay for another launch.
    parts = 1;
  // Small tiles of a wide product would each read its factors again, and wait for the L2 cache.
  // Large ones fill the GPU with more parts, while those are long enough to pay for their sums.
  // An online sum is left whole, since its parts would need the maximum first.
  int64_t large = results / (128 * 128);
  if (isProduct && !form.peaked && large >= 4 && terms >= 8192)
    parts = std::max(parts, std::min<int64_t>(machine.multiprocessors / large, terms / 1024));
  return parts;
}

void split(Operation *op, const Machine &machine) {
  Form whole = Form::of(op);
  int64_t wanted = whole.kind == Kind::Reduce ? partsFor(whole, machine) : 0;
  if (wanted < 2)
    return;
  Index terms = product(whole.over), parts = wanted;
  Index length = (terms + parts * 64 - 1) / (parts * 64) * 64;
  if (std::optional<int64_t> known = terms.constant()) {
    length = int64_t(llvm::bit_ceil(uint64_t(llvm::divideCeil(*known, wanted))));
    parts = (terms + length - 1) / length;
  }

  Form partial = whole;
  partial.reads.assign(whole.factors());
  partial.peaked = false;
  partial.element = widened(whole.element);
  partial.sizes.insert(partial.sizes.begin(), parts);
  partial.over = {length};
  Indices variables = partial.variables();
  Index position = variables.front() * length + variables.back();
  Indices values(ArrayRef(variables).drop_front().drop_back());
  llvm::append_range(values, unflatten(position, whole.over));
  partial.substitute(values);
  partial.indices.push_back(terms - 1 - position);

  OpBuilder builder(op);
  Form total{Kind::Reduce, whole.function, whole.sizes, whole.element, {}, whole.location, {parts}};
  Indices at = total.identity();
  at.insert(at.begin(), total.variables().back());
  total.reads = {{partial.create(builder), at}};
  op->getResult(0).replaceAllUsesWith(total.create(builder));
}

} // namespace

void splitReductions(ModuleOp module) {
  Machine machine = Machine::of(module);
  for (Operation &op : *module.getBody())
    split(&op, machine);
  eraseUnused(module);
}

} // namespace despina::graph
