// The pass `graph-online`.

#include "graph/ir/Form.h"
#include "graph/passes/Passes.h"

using namespace mlir;

namespace despina::graph {
namespace {

/// How far from the sum its exponential is looked for.
constexpr unsigned kMostSteps = 8;

/// The op that `read` reads, with its own reads in the reader's variables.
Form open(const Read &read) {
  Form form = Form::of(read.tensor);
  if (form.kind == Kind::Map)
    form.substitute(read.at);
  return form;
}

Read skipConversions(const Read &read) {
  Form form = open(read);
  return form.isMap("convert") ? skipConversions(form.reads[0]) : read;
}

bool dependsOn(Value tensor, Value source) {
  SetVector<Operation *> reached;
  reached.insert(tensor.getDefiningOp());
  for (size_t i = 0; i < reached.size(); ++i)
    if (source.getDefiningOp()->isBeforeInBlock(reached[i]))
      for (Value operand : reached[i]->getOperands())
        reached.insert(operand.getDefiningOp());
  return reached.contains(source.getDefiningOp());
}

/// A factor of a sum that is proportional to `exp(s - peak)`.
struct Proportional {
  Read term; ///< Without the scales.
  Read peak;
  /// Functions and right operands, to be applied to the finished sum.
  SmallVector<std::pair<StringRef, Read>> scales;
};

class Factoring {
public:
  Factoring(const Form &sum, OpBuilder &builder) : sum(sum), builder(builder) {}

  std::optional<Proportional> find(const Read &read, unsigned steps = 0) {
    Form form = open(read);
    if (form.isMap("exp")) {
      std::optional<Read> peak = peakOf(open(skipConversions(form.reads[0])));
      return peak ? std::optional(Proportional{read, *peak}) : std::nullopt;
    }
    bool isProduct = form.isMap("mul"), isQuotient = form.isMap("div") || form.isMap("quick_div");
    bool isCast = (form.isMap("convert") || form.isMap("cast")) && isa<FloatType>(form.element);
    if (steps == kMostSteps || !(isProduct || isQuotient || isCast))
      return std::nullopt;
    for (unsigned side = 0; side <= unsigned(isProduct); ++side) {
      std::optional<Proportional> found = find(form.reads[side], steps + 1);
      if (!found)
        continue;
      if (!isCast && dependsOn(form.reads[1 - side].tensor, found->peak.tensor)) {
        if (!isInvariant(form.reads[1 - side]))
          return std::nullopt;
        found->scales.emplace_back(form.function, form.reads[1 - side]);
        form.function = "convert";
        form.reads = {found->term};
      } else {
        form.reads[side] = found->term;
      }
      // The copy has a dimension for each of the sum's variables, until it is simplified.
      form.sizes = sum.sizes;
      llvm::append_range(form.sizes, sum.over);
      found->term = found->scales.empty() ? read : Read{form.create(builder), sum.variables()};
      return found;
    }
    return std::nullopt;
  }

private:
  bool isInvariant(const Read &read) const {
    return llvm::none_of(sum.overVariables(), [&](Index variable) { return read.uses(variable); });
  }

  /// The `m` of `s - m`, if that is the maximum of this `s` over the sum's own variables.
  std::optional<Read> peakOf(const Form &difference) const {
    if (!difference.isMap("sub"))
      return std::nullopt;
    Read peak = skipConversions(difference.reads[1]);
    Form maximum = Form::of(peak.tensor);
    if (maximum.kind != Kind::Reduce || !maximum.function.ends_with("max") ||
        maximum.over != sum.over || !maximum.indices.empty() || !isInvariant(peak))
      return std::nullopt;
    Indices values = peak.at;
    llvm::append_range(values, sum.overVariables());
    maximum.substitute(values);
    bool matches = skipConversions(maximum.reads[0]) == skipConversions(difference.reads[0]);
    return matches ? std::optional(peak) : std::nullopt;
  }

  const Form &sum;
  OpBuilder &builder;
};

void makeOnline(Operation *op) {
  Form sum = Form::of(op);
  if (sum.kind != Kind::Reduce || sum.function != "sum" || sum.peaked || !sum.indices.empty())
    return;
  OpBuilder builder(op);
  for (auto [side, factor] : llvm::enumerate(sum.reads)) {
    std::optional<Proportional> found = Factoring(sum, builder).find(factor);
    if (!found ||
        (sum.reads.size() == 2 && dependsOn(sum.reads[1 - side].tensor, found->peak.tensor)))
      continue;
    Form step = sum;
    step.reads[side] = found->term;
    step.reads.push_back(found->peak);
    step.peaked = true;
    for (const auto &[function, scale] : found->scales) {
      step.element = widened(sum.element);
      step = {Kind::Map,
              function,
              sum.sizes,
              sum.element,
              {{step.create(builder), sum.identity()}, scale},
              sum.location};
    }
    op->getResult(0).replaceAllUsesWith(step.create(builder));
    return;
  }
}

/// Whether it only ever scales terms that are summed.
bool feedsOnlySums(Operation *op, unsigned steps = 0) {
  return steps <= kMostSteps + 4 && llvm::all_of(op->getUsers(), [&](Operation *user) {
           Form form = Form::of(user);
           bool passesOn =
               form.kind == Kind::Map &&
               llvm::is_contained({"mul", "convert", "cast", "neg", "add", "sub", "where"},
                                  form.function);
           return (form.kind == Kind::Reduce && form.function == "sum") ||
                  (passesOn && feedsOnlySums(user, steps + 1));
         });
}

/// Adds the `exp(s - m)` that `op` is, but for conversions.
void findTerms(Operation *op, SetVector<Operation *> &found, unsigned steps = 0) {
  Form form = Form::of(op);
  if (form.isMap("exp") && widened(form.element).isF32() &&
      open(skipConversions(form.reads[0])).isMap("sub"))
    found.insert(op);
  else if (form.isMap("convert") && steps < kMostSteps)
    findTerms(form.reads[0].tensor.getDefiningOp(), found, steps + 1);
}

} // namespace

void makeOnline(ModuleOp module) {
  for (Operation &op : *module.getBody())
    makeOnline(&op);
  eraseUnused(module);
  SetVector<Operation *> terms;
  for (Operation &op : *module.getBody())
    if (op.hasAttr("peaked") && op.getNumOperands() == 2)
      findTerms(op.getOperand(0).getDefiningOp(), terms);
  for (Operation *op : terms)
    if (feedsOnlySums(op))
      op->setAttr("function", StringAttr::get(module.getContext(), "quick_exp"));
}

} // namespace despina::graph
