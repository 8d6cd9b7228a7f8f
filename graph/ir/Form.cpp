#include "graph/ir/Form.h"

#include "graph/ir/Dialect.h"

using namespace mlir;

namespace despina::graph {
namespace {

/// Indexed by `Kind`.
constexpr StringLiteral kOpNames[] = {
    "graph.input",  "graph.constant", "graph.index",   "graph.state",  "graph.map",
    "graph.choose", "graph.reduce",   "graph.scan",    "graph.gather", "graph.carry",
    "graph.leave",  "graph.output",   "graph.scatter", "graph.call"};

Index toIndex(AffineExpr expression, ArrayRef<Index> variables) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return constant.getValue();
  if (auto variable = dyn_cast<AffineDimExpr>(expression))
    return variables[variable.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return Index::symbol(symbol.getPosition());
  auto binary = cast<AffineBinaryOpExpr>(expression);
  Index a = toIndex(binary.getLHS(), variables), b = toIndex(binary.getRHS(), variables);
  switch (expression.getKind()) {
  case AffineExprKind::Add:
    return a + b;
  case AffineExprKind::Mul:
    return a * b;
  case AffineExprKind::Mod:
    return a % b;
  case AffineExprKind::CeilDiv:
    return (a + b - 1) / b;
  default:
    return a / b;
  }
}

Indices toIndices(Attribute list, ArrayRef<Index> variables = {}) {
  Indices indices;
  if (list)
    for (AffineExpr expression : cast<IndicesAttr>(list).getExpressions())
      indices.push_back(toIndex(expression, variables));
  return indices;
}

AffineExpr toAffine(Index index, MLIRContext *context) {
  AffineExpr total = getAffineConstantExpr(0, context);
  for (const Term &term : index.terms()) {
    AffineExpr value = getAffineConstantExpr(1, context);
    for (const Atom *atom : term.atoms) {
      if (atom->kind < Atom::Quotient) {
        value = value * (atom->kind == Atom::Symbol ? getAffineSymbolExpr(atom->number, context)
                                                    : getAffineDimExpr(atom->number, context));
        continue;
      }
      AffineExpr top = toAffine(atom->numerator, context), by = toAffine(atom->divisor, context);
      value = value * (atom->kind == Atom::Quotient ? top.floorDiv(by) : top % by);
    }
    total = total + value * term.coefficient;
  }
  return total;
}

Attribute toAttribute(ArrayRef<Index> indices, MLIRContext *context) {
  return IndicesAttr::get(
      context, llvm::map_to_vector(indices, [&](Index index) { return toAffine(index, context); }));
}

} // namespace

bool Read::uses(Index variable) const {
  return llvm::any_of(at, [&](Index index) { return index.uses(variable); });
}

Form Form::of(Operation *op) {
  Form form{.kind = Kind(llvm::find(kOpNames, op->getName().getStringRef()) - kOpNames),
            .sizes = toIndices(op->getAttr("sizes")),
            .location = op->getLoc(),
            .over = toIndices(op->getAttr("over")),
            .strides = toIndices(op->getAttr("strides")),
            .value = op->getAttr("value"),
            .tf32 = op->getAttr("tf32") != nullptr,
            .peaked = op->getAttr("peaked") != nullptr};
  if (auto name = op->getAttrOfType<StringAttr>(op->hasAttr("buffer") ? "buffer" : "function"))
    form.function = name;
  if (form.kind != Kind::Call)
    form.element = elementOf(op->getResult(0));
  Indices variables = form.variables();
  form.indices = toIndices(op->getAttr("indices"), variables);
  auto maps = op->getAttrOfType<ArrayAttr>("maps");
  for (auto [i, operand] : llvm::enumerate(op->getOperands()))
    form.reads.push_back({operand, toIndices(maps ? maps[i] : nullptr, variables)});
  return form;
}

Value Form::create(OpBuilder &builder) const {
  MLIRContext *context = builder.getContext();
  OperationState state(location, kOpNames[int(kind)]);
  state.addTypes(ResultType::get(context));
  auto addList = [&](StringRef name, ArrayRef<Index> list) {
    state.addAttribute(name, toAttribute(list, context));
  };
  SmallVector<Attribute> maps;
  for (const Read &read : reads) {
    state.addOperands(read.tensor);
    maps.push_back(toAttribute(read.at, context));
  }
  if (kind >= Kind::Map && kind != Kind::Call)
    state.addAttribute("maps", builder.getArrayAttr(maps));
  if (kind != Kind::Call) {
    addList("sizes", sizes);
    state.addAttribute("element", TypeAttr::get(element));
  }
  if (kind == Kind::Input || kind == Kind::Output) {
    state.addAttribute("buffer", builder.getStringAttr(function));
    addList("strides", strides);
  } else if (!function.empty()) {
    state.addAttribute("function", builder.getStringAttr(function));
  }
  if (kind == Kind::Reduce || kind == Kind::Gather || kind == Kind::Scatter)
    addList("over", over);
  if (kind == Kind::Choose || !indices.empty())
    addList("indices", indices);
  if (value)
    state.addAttribute("value", value);
  if (tf32)
    state.addAttribute("tf32", builder.getUnitAttr());
  if (peaked)
    state.addAttribute("peaked", builder.getUnitAttr());
  return builder.create(state)->getResult(0);
}

Indices Form::variables() const {
  Indices all;
  for (Index extent : llvm::concat<const Index>(sizes, over))
    all.push_back(Index::variable(all.size(), extent));
  return all;
}

bool Form::uses(Index variable) const {
  return llvm::any_of(reads, [&](const Read &read) { return read.uses(variable); }) ||
         llvm::any_of(indices, [&](Index index) { return index.uses(variable); });
}

void Form::substitute(ArrayRef<Index> values) {
  for (Read &read : reads)
    read.at = at(read.at, values);
  indices = at(indices, values);
}

Type elementOf(Value tensor) {
  return tensor.getDefiningOp()->getAttrOfType<TypeAttr>("element").getValue();
}

Type widened(Type type) { return isHalf(type) ? Float32Type::get(type.getContext()) : type; }

std::vector<IndexPool::Symbol> symbolsOf(ModuleOp module) {
  std::vector<IndexPool::Symbol> symbols;
  if (auto list = module->getAttrOfType<ArrayAttr>(kSymbolsAttr))
    for (auto pair : list.getAsRange<ArrayAttr>())
      symbols.push_back({cast<IntegerAttr>(pair[0]).getInt(), cast<IntegerAttr>(pair[1]).getInt()});
  return symbols;
}

void eraseUnused(ModuleOp module) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*module.getBody())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

} // namespace despina::graph
