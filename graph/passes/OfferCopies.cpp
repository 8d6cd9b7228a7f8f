// The pass `graph-offer-copies`.

#include "graph/ir/Form.h"
#include "graph/passes/Passes.h"

using namespace mlir;

namespace despina::graph {
namespace {

/// A copy can pay only if each element is read this often,
constexpr int64_t kLeastReuse = 16;
/// and its input's innermost dimension is shorter than this, so that tiles may not span it.
constexpr int64_t kShortRun = 8;

bool hasShortRuns(const Form &input) {
  for (auto [size, stride] : llvm::zip(input.sizes, input.strides))
    if (stride == 1 && size != 1)
      return size.likely() < kShortRun && product(input.sizes) != size;
  return false;
}

} // namespace

void offerCopies(ModuleOp module) {
  for (Operation &op : *module.getBody()) {
    Form input = Form::of(&op);
    if (input.kind != Kind::Input || !hasShortRuns(input))
      continue;
    OpBuilder builder(op.getNextNode());
    Value copy;
    for (OpOperand &use : llvm::make_early_inc_range(op.getUses())) {
      Form user = Form::of(use.getOwner());
      if ((user.kind != Kind::Map && user.kind != Kind::Reduce) ||
          (product(user.sizes) * product(user.over)).likely() <
              kLeastReuse * product(input.sizes).likely())
        continue;
      if (!copy)
        copy = Form{Kind::Map,
                    "cast",
                    input.sizes,
                    input.element,
                    {{op.getResult(0), input.identity()}},
                    input.location}
                   .create(builder);
      use.set(copy);
    }
  }
}

} // namespace despina::graph
