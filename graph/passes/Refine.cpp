// The pass `graph-refine`.

#include "graph/ir/Form.h"
#include "graph/passes/Passes.h"

using namespace mlir;

namespace despina::graph {
namespace {

void forEachDivision(Index index, function_ref<void(const Atom &)> visit) {
  for (const Term &term : index.terms())
    for (const Atom *atom : term.atoms)
      if (atom->kind >= Atom::Quotient && !atom->self.variables().empty()) {
        forEachDivision(atom->numerator, visit);
        visit(*atom);
      }
}

SmallVector<const Atom *> divisionsOf(const Form &form) {
  SmallVector<const Atom *> divisions;
  auto collect = [&](ArrayRef<Index> indices) {
    for (Index index : indices)
      forEachDivision(index, [&](const Atom &atom) { divisions.push_back(&atom); });
  };
  for (const Read &read : form.reads)
    collect(read.at);
  collect(form.indices);
  return divisions;
}

/// The same op with one variable as two, of which the second has the extent `inner`.
Form split(Form form, unsigned number, Index outer, Index inner) {
  bool isDimension = number < form.sizes.size();
  Indices &extents = isDimension ? form.sizes : form.over;
  unsigned position = isDimension ? number : number - form.sizes.size();
  extents[position] = inner;
  extents.insert(extents.begin() + position, outer);
  if (!form.strides.empty())
    form.strides.insert(form.strides.begin() + position, form.strides[position] * inner);
  if (form.kind == Kind::Scan && number < form.scanned())
    form.value = IntegerAttr::get(cast<IntegerAttr>(form.value).getType(), form.scanned() + 1);
  Indices values = form.variables();
  values[number + 1] = values[number] * inner + values[number + 1];
  values.erase(values.begin() + number);
  form.substitute(values);
  return form;
}

/// Splits one variable if that leaves fewer divisions, and returns its number.
std::optional<unsigned> splitOne(Form &form) {
  if (form.kind == Kind::Carry || form.kind == Kind::Leave)
    return std::nullopt;
  SmallVector<const Atom *> divisions = divisionsOf(form);
  for (const Atom *division : divisions)
    for (Index variable : division->numerator.variables()) {
      unsigned number = variable.number();
      bool isFixed = form.kind == Kind::Scan
                         ? number == form.scanned()
                         : form.kind != Kind::Reduce && number >= form.sizes.size();
      std::optional<Index> step = division->numerator.coefficientOf(variable);
      if (isFixed || !step)
        continue;
      std::optional<Index> inner =
          division->divisor.dividedExactly(step->isNegative() ? *step * -1 : *step);
      std::optional<Index> outer = inner ? variable.extent().dividedExactly(*inner) : std::nullopt;
      if (!outer || *inner == 1 || *outer == 1)
        continue;
      if (Form finer = split(form, number, *outer, *inner);
          divisionsOf(finer).size() < divisions.size()) {
        form = std::move(finer);
        return number;
      }
    }
  return std::nullopt;
}

/// A refined tensor, with the number of its dimensions that each of the original's became.
struct Refined {
  Value tensor;
  Indices sizes;
  SmallVector<unsigned> parts;

  Read read(ArrayRef<Index> original) const {
    Read finer{tensor};
    for (auto [index, count] : llvm::zip(original, parts))
      llvm::append_range(finer.at, unflatten(index, ArrayRef(sizes).slice(finer.at.size(), count)));
    return finer;
  }
};

} // namespace

void refine(ModuleOp module) {
  SmallVector<Operation *> originals(llvm::make_pointer_range(*module.getBody()));
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  DenseMap<Value, Refined> refined;
  for (Operation *op : originals) {
    Form form = Form::of(op);
    for (Read &read : form.reads)
      read = refined.at(read.tensor).read(read.at);
    SmallVector<unsigned> parts(form.sizes.size(), 1);
    while (std::optional<unsigned> number = splitOne(form))
      for (unsigned passed = 0; unsigned &count : parts)
        if ((passed += count) > *number) {
          ++count;
          break;
        }
    refined[op->getResult(0)] = {form.create(builder), form.sizes, parts};
  }
  for (Operation *op : llvm::reverse(originals))
    op->erase();
}

} // namespace despina::graph
