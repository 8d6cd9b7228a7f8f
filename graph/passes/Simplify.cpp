// The pass `graph-simplify`.

#include "graph/ir/Form.h"
#include "graph/passes/Passes.h"

using namespace mlir;

namespace despina::graph {
namespace {

/// Compares ops by all but their locations.
struct SameOp : llvm::DenseMapInfo<Operation *> {
  static unsigned getHashValue(const Operation *op) {
    return OperationEquivalence::computeHash(
        const_cast<Operation *>(op), OperationEquivalence::directHashValue,
        OperationEquivalence::ignoreHashValue, OperationEquivalence::IgnoreLocations);
  }
  static bool isEqual(const Operation *a, const Operation *b) {
    auto isReal = [](const Operation *op) {
      return op != getEmptyKey() && op != getTombstoneKey();
    };
    return a == b || (isReal(a) && isReal(b) &&
                      OperationEquivalence::isEquivalentTo(const_cast<Operation *>(a),
                                                           const_cast<Operation *>(b),
                                                           OperationEquivalence::IgnoreLocations));
  }
};

/// Which operand of a `choose` its conditions always pick.
std::optional<unsigned> decide(ArrayRef<Index> conditions) {
  if (llvm::all_of(conditions, std::mem_fn(&Index::isNonNegative)))
    return 0;
  return llvm::any_of(conditions, std::mem_fn(&Index::isNegative)) ? std::optional(1)
                                                                   : std::nullopt;
}

/// Writes a simpler copy of each op after the last, and then erases the originals.
class Simplifier {
public:
  explicit Simplifier(ModuleOp module) : builder(OpBuilder::atBlockEnd(module.getBody())) {}

  void visit(Operation *op) {
    Form form = Form::of(op);
    for (Read &read : form.reads) {
      const Read &view = replacements.at(read.tensor);
      bool isOrdering = form.kind == Kind::Input || form.kind == Kind::Call;
      read = {view.tensor, isOrdering ? Indices() : at(view.at, read.at)};
    }
    if (form.isMap("mul") && op->hasOneUse())
      products.insert(op->getResult(0));
    Read result = simplify(std::move(form));
    if (products.erase(op->getResult(0)))
      products.insert(result.tensor);
    replacements[op->getResult(0)] = std::move(result);
  }

private:
  Read simplify(Form form);
  void lookThroughChoices(Read &read);
  std::optional<Read> sumOverPieces(const Form &form);
  Read dropUnusedDimensions(Form form);
  Value create(const Form &form);

  OpBuilder builder;
  /// For each original, a new tensor and where it is read, in the original's variables.
  DenseMap<Value, Read> replacements;
  DenseSet<Value> products; ///< Multiplications that had one reader.
  DenseSet<Operation *, SameOp> known;
  DenseMap<Value, Form> forms;
};

Value Simplifier::create(const Form &form) {
  Value made = form.create(builder);
  if (isPure(made.getDefiningOp()))
    if (auto [first, isNew] = known.insert(made.getDefiningOp()); !isNew) {
      made.getDefiningOp()->erase();
      return (*first)->getResult(0);
    }
  forms.try_emplace(made, form);
  return made;
}

void Simplifier::lookThroughChoices(Read &read) {
  while (true) {
    const Form &source = forms.at(read.tensor);
    std::optional<unsigned> picked =
        source.kind == Kind::Choose ? decide(at(source.indices, read.at)) : std::nullopt;
    if (!picked)
      return;
    read = {source.reads[*picked].tensor, at(source.reads[*picked].at, read.at)};
  }
}

std::optional<Read> Simplifier::sumOverPieces(const Form &form) {
  for (const Read &factor : form.reads) {
    const Form &source = forms.at(factor.tensor);
    if (source.kind != Kind::Choose || source.indices.size() != 1)
      continue;
    Index condition = source.indices[0].at(factor.at);
    for (auto [i, variable] : llvm::enumerate(form.overVariables())) {
      Index joint = condition + variable + 1;
      if (!variable.isVariable() || !joint.variables().empty() || !(joint - 1).isNonNegative() ||
          !(form.over[i] - joint - 1).isNonNegative())
        continue;
      Form total{Kind::Map, "add", form.sizes, form.element, {}, form.location};
      for (auto [start, end] : {std::pair<Index, Index>(0, joint), {joint, form.over[i]}}) {
        Form piece = form;
        piece.over[i] = end - start;
        piece.element = widened(form.element);
        Indices values = piece.variables();
        values[variable.number()] = values[variable.number()] + start;
        piece.substitute(values);
        total.reads.push_back(simplify(std::move(piece)));
      }
      return simplify(std::move(total));
    }
  }
  return std::nullopt;
}

Read Simplifier::dropUnusedDimensions(Form form) {
  Read view;
  Indices sizes, values;
  for (auto [size, variable] : llvm::zip(form.sizes, form.identity())) {
    values.push_back(Index::variable(sizes.size(), size));
    if (form.uses(variable)) {
      sizes.push_back(size);
      view.at.push_back(variable);
    }
  }
  form.sizes = sizes;
  llvm::append_range(values, form.overVariables());
  form.substitute(values);
  view.tensor = create(form);
  return view;
}

Read Simplifier::simplify(Form form) {
  if (form.kind != Kind::Input && form.kind != Kind::Call)
    for (Read &read : form.reads)
      lookThroughChoices(read);

  bool changesType = form.isMap("convert") && elementOf(form.reads[0].tensor) != form.element;
  if (form.isMap("copy") || (form.isMap("convert") && !changesType))
    return form.reads[0];
  if (form.isMap("div") && isHalf(form.element))
    form.function = "quick_div"; // Its two units of error in float32 do not show in 16 bits.
  if (form.kind == Kind::Choose)
    if (std::optional<unsigned> picked = decide(form.indices))
      return form.reads[*picked];
  if (form.kind != Kind::Index)
    llvm::erase_if(form.indices, std::mem_fn(&Index::isNonNegative));

  if (form.kind == Kind::Reduce && form.function == "sum" && !form.peaked) {
    if (Read term = form.reads[0]; form.reads.size() == 1 && products.contains(term.tensor))
      if (const Form &product = forms.at(term.tensor);
          product.isMap("mul") && llvm::all_of(product.reads, [&](const Read &factor) {
            return elementOf(factor.tensor) == product.element;
          })) {
        form.reads = product.reads;
        for (Read &factor : form.reads)
          factor.at = at(factor.at, term.at);
      }
    if (form.reads.size() == 2)
      if (std::optional<Read> total = sumOverPieces(form))
        return *total;
  }

  bool keepsSizes = llvm::is_contained({Kind::Input, Kind::State, Kind::Scan}, form.kind) ||
                    form.kind >= Kind::Carry;
  if (!keepsSizes)
    return dropUnusedDimensions(std::move(form));
  // An input that was expanded is the same all along a stride of zero.
  Read whole{create(form), form.identity()};
  if (form.kind == Kind::Input)
    for (auto [stride, index] : llvm::zip(form.strides, whole.at))
      index = stride == Index(int64_t{0}) ? stride : index;
  return whole;
}

} // namespace

void simplify(ModuleOp module) {
  eraseUnused(module);
  SmallVector<Operation *> originals(llvm::make_pointer_range(*module.getBody()));
  Simplifier simplifier(module);
  for (Operation *op : originals)
    simplifier.visit(op);
  for (Operation *op : llvm::reverse(originals))
    op->erase();
  eraseUnused(module);
}

} // namespace despina::graph
