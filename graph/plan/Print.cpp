#include "graph/plan/Print.h"

using namespace mlir;

namespace despina::graph {
namespace {

/// An expression that is longer gets a name, even if it is used once.
constexpr size_t kLongestInline = 44;
/// Registers of each thread for loads that are written first, so that they wait together.
constexpr int64_t kEarlyRegisters = 96;

Expression call(StringRef function, Type type, ArrayRef<Expression> operands) {
  return Expression::apply(*findFunction(function), type, operands);
}

class Printer {
public:
  Printer(const Kernel &kernel, Writer &writer)
      : program(*kernel.program), tiling(kernel.tiling), writer(writer),
        values(program.steps.size()), users(values.size()) {
    for (auto [number, step] : llvm::enumerate(program.steps))
      for (unsigned operand : step.operands)
        users[operand].push_back(number);
  }

  void run(StringRef number) {
    auto isOfGrid = [](Axis axis) { return roleOf(axis) == Role::Grid; };
    defineAxes(Axes(llvm::make_filter_range(program.rootAxes, isOfGrid)), number, "ijmnpq");
    for (const Step &step : program.steps)
      for (Index index : llvm::concat<const Index>(step.node->at, step.node->conditions))
        for (Axis axis : index.variables())
          if (roleOf(axis) == Role::Whole && !wholeNames.contains(tiling.blockOf(axis))) {
            std::string extent = llvm::itostr(tiling.blockOf(axis));
            wholeNames[tiling.blockOf(axis)] =
                writer.define("c" + extent, {"tl.arange(0, " + extent + ")"}).text;
          }
    printSteps(-1, 0, program.steps.size());
  }

private:
  /// A reduction while its loop runs.
  struct Accumulator {
    Expression total, decay;
    Axes dimensions;
  };

  SmallVector<int64_t> sizesOf(ArrayRef<Axis> dimensions) const {
    return llvm::map_to_vector(dimensions, [&](Axis axis) { return tiling.blockOf(axis); });
  }
  int64_t sizeOf(ArrayRef<Axis> dimensions) const { return llvm::product_of(sizesOf(dimensions)); }
  Axes dimensionsOf(const Node &node) const { return tiling.dimensions(node.axes); }
  bool isRescaling(unsigned number) const {
    return llvm::any_of(program.steps, [&](const Step &step) { return step.peak == number; });
  }

  std::string nameFor(const Node &node) const {
    std::string name = writer.nameFor(node.tensor);
    if (node.kind != Node::Reduce || node.operands.size() == 2 || !writer.isDescriptive)
      return name;
    StringRef kind = node.combiner->name.ltrim('f');
    return StringRef(name).ends_with(kind) ? name : name + "_" + kind.str();
  }

  void defineAxes(ArrayRef<Axis> axes, StringRef counter, StringRef letters);
  std::string index(Index index, ArrayRef<Axis> dimensions, bool isWide = false);
  SmallVector<std::string> tests(ArrayRef<Index> conditions, ArrayRef<Axis> bounded,
                                 ArrayRef<Axis> dimensions);
  Expression operand(const Step &step, unsigned number, ArrayRef<Axis> dimensions);
  Expression filled(const Expression &value, ArrayRef<Axis> has, ArrayRef<Axis> dimensions);
  Expression masked(const Expression &value, const Node &reduction, ArrayRef<Axis> dimensions);

  Expression access(const Step &step);
  Axes termDimensions(const Node &node) const;
  Expression terms(const Step &step);
  Expression combine(const Node &node, Expression terms);
  Expression dot(const Step &step, const DotAxes &axes, std::optional<Expression> total);
  Expression value(const Step &step);
  void accumulate(unsigned number);
  void printStep(unsigned number);
  void printLoop(int number);
  void printTrips();
  void printSteps(int loop, unsigned first, unsigned end);

  const Program &program;
  const Tiling &tiling;
  Writer &writer;
  std::vector<Expression> values; ///< Of each step.
  std::vector<SmallVector<unsigned, 2>> users;
  std::map<const Polynomial *, std::string> axisNames;
  std::map<int64_t, std::string> wholeNames;
  std::map<unsigned, Accumulator> accumulators;
  /// What the block that is being printed has to assert.
  SmallVector<std::string> checks;
};

Expression allOf(ArrayRef<std::string> tests) {
  if (tests.size() == 1)
    return {tests[0], {}, Precedence::Compare};
  return {"(" + llvm::join(tests, ") & (") + ")", {}, Precedence::And};
}

/// Names the blocks of some axes that one counter runs through, the last axis fastest.
void Printer::defineAxes(ArrayRef<Axis> axes, StringRef counter, StringRef letters) {
  Indices counts(llvm::map_range(axes, [&](Axis axis) { return tiling.countOf(axis); }));
  auto operandOf = [&](Index size) {
    std::string text = writer.size(size);
    return StringRef(text).contains(' ') ? "(" + text + ")" : text;
  };
  for (auto [i, axis] : llvm::enumerate(axes)) {
    Index later = product(ArrayRef(counts).drop_front(i + 1));
    std::string text = counter.str(), block = llvm::itostr(tiling.blockOf(axis));
    text += later == 1 ? "" : " // " + operandOf(later);
    text += product(ArrayRef(counts).take_front(i)) == 1 ? "" : " % " + operandOf(counts[i]);
    if (block != "1")
      text = (counts[i] == 1 ? "" : text + " * " + block + " + ") + "tl.arange(0, " + block + ")";
    axisNames[axis.identity()] = writer.define(letters.substr(i % letters.size(), 1), {text}).text;
  }
}

std::string Printer::index(Index index, ArrayRef<Axis> dimensions, bool isWide) {
  return index.print([&](const Atom &atom) {
    Axis axis = atom.self;
    Expression name{atom.kind == Atom::Symbol     ? writer.symbol(atom.number)
                    : roleOf(axis) == Role::Whole ? wholeNames.at(tiling.blockOf(axis))
                                                  : axisNames.at(axis.identity())};
    if (llvm::is_contained(dimensions, axis))
      name = name.arranged(axis, dimensions);
    return isWide ? "tl.cast(" + name.text + ", tl.int64)" : name.text;
  });
}

/// That no condition is negative, and that no block of a `bounded` axis is past its end.
SmallVector<std::string> Printer::tests(ArrayRef<Index> conditions, ArrayRef<Axis> bounded,
                                        ArrayRef<Axis> dimensions) {
  SmallVector<std::string> found;
  for (Axis axis : bounded)
    if (tiling.overhangs(axis))
      found.push_back(index(axis, dimensions) + " < " + writer.size(axis.extent()));
  for (Index condition : conditions) {
    Index fixed = condition.substitute([](Axis) { return Index(); }), moving = condition - fixed;
    bool falls = !moving.terms().empty() && moving.terms()[0].coefficient < 0;
    found.push_back(falls ? index(moving * -1, dimensions) + " < " + writer.size(fixed + 1)
                          : index(moving, dimensions) + " >= " + writer.size(fixed * -1));
  }
  return found;
}

Expression Printer::operand(const Step &step, unsigned number, ArrayRef<Axis> dimensions) {
  return values[step.operands[number]].arranged(tiling.dimensions(step.node->operands[number].axes),
                                                dimensions);
}

/// An arranged value, repeated along the dimensions that it lacks.
Expression Printer::filled(const Expression &value, ArrayRef<Axis> has, ArrayRef<Axis> dimensions) {
  if (llvm::all_of(dimensions, [&](Axis axis) { return llvm::is_contained(has, axis); }))
    return value.typed();
  return {"tl.broadcast_to(" + value.typed().text + ", " + tupleOf(sizesOf(dimensions)) + ")",
          value.type};
}

/// With the reduction's identity past the ends of its axes.
Expression Printer::masked(const Expression &value, const Node &reduction,
                           ArrayRef<Axis> dimensions) {
  SmallVector<std::string> inside = tests({}, reduction.over, dimensions);
  return inside.empty() ? value
                        : call("where", value.type,
                               {allOf(inside), value,
                                Expression::identityOf(*reduction.combiner, value.type)});
}

Expression Printer::access(const Step &step) {
  const Node &node = *step.node;
  Axes dimensions = dimensionsOf(node);
  SmallVector<std::string> mask = tests({}, node.axes, dimensions), inRange;
  Indices direct, indirect;
  for (Index condition : node.conditions)
    (llvm::any_of(node.over, [&](Axis axis) { return condition.uses(axis); }) ? indirect : direct)
        .push_back(condition);
  llvm::append_range(mask, tests(direct, {}, dimensions));

  Index address = writer.graph[node.tensor].address(node.at);
  Axes has(address.variables());
  for (auto [i, axis] : llvm::enumerate(node.over)) {
    unsigned position = i + (node.kind == Node::Store);
    std::string at = operand(step, position, dimensions).typed().within(Precedence::Primary);
    inRange.push_back(at + " >= 0");
    inRange.push_back(at + " < " + (axis.isVariable() ? writer.size(axis.extent()) : "1"));
    if (address.uses(axis))
      llvm::append_range(has, node.operands[position].axes);
    axisNames[axis.identity()] = at;
  }
  if (!inRange.empty()) {
    std::string valid = writer.define("valid", allOf(inRange)).text;
    checks.push_back(mask.empty() ? valid : valid + " | ~(" + allOf(mask).text + ")");
    mask.push_back(valid);
    llvm::append_range(mask, tests(indirect, {}, dimensions));
  }

  std::string pointer = writer.pointer(node.tensor), offset = index(address, dimensions);
  if (address != 0)
    pointer += offset[0] == '-' ? " + (" + offset + ")" : " + " + offset;
  std::string arguments = filled({pointer}, has, dimensions).text;
  if (node.kind == Node::Store)
    arguments += ", " + operand(step, 0, dimensions).to(node.type).typed().text;
  if (!mask.empty())
    arguments += ", mask=" + allOf(mask).text;
  if (node.value && !mask.empty())
    if (Expression fill = Expression::number(node.value, widened(node.type)); fill.text != "0.0")
      arguments += ", other=" + fill.text;
  if (node.kind == Node::Load)
    return {"tl.load(" + arguments + ")", node.type};
  if (node.over.empty())
    return {"tl.store(" + arguments + ")"};
  // Indices that are data may repeat.
  return {(node.combiner ? "tl.atomic_add(" : "tl.atomic_store(") + arguments +
          ", sem=\"relaxed\")"};
}

/// Those of a reduction's terms, in the order of its largest operand.
Axes Printer::termDimensions(const Node &node) const {
  Axes all = llvm::max_element(node.operands, [&](const Use &a, const Use &b) {
               return sizeOf(a.axes) < sizeOf(b.axes);
             })->axes;
  for (Axis axis : llvm::reverse(node.axes))
    if (!llvm::is_contained(all, axis))
      all.insert(all.begin(), axis);
  for (Axis axis : node.over)
    if (!llvm::is_contained(all, axis))
      all.push_back(axis);
  return tiling.dimensions(all);
}

Expression Printer::terms(const Step &step) {
  const Node &node = *step.node;
  Axes dimensions = termDimensions(node), has = node.operands[0].axes;
  Expression term = operand(step, 0, dimensions).to(node.type);
  if (node.operands.size() == 2) {
    term = call("mul", node.type, {term, operand(step, 1, dimensions).to(node.type)});
    llvm::append_range(has, node.operands[1].axes);
  }
  return masked(filled(term, has, dimensions), node, dimensions);
}

Expression Printer::combine(const Node &node, Expression terms) {
  Axes dimensions = termDimensions(node);
  const Combiner &combiner = *node.combiner;
  for (size_t i = dimensions.size(); i-- > 0;) {
    if (!llvm::is_contained(node.over, dimensions[i]))
      continue;
    if (combiner.reduction.empty())
      writer.combiners.insert(&combiner);
    terms = {combiner.reduction.empty()
                 ? llvm::formatv("tl.reduce({0}, {1}, _{2})", terms.text, i, combiner.name).str()
                 : llvm::formatv("{0}({1}, {2})", combiner.reduction, terms.text, i).str(),
             node.type};
    dimensions.erase(dimensions.begin() + i);
  }
  return terms.arranged(dimensions, dimensionsOf(node));
}

Expression Printer::dot(const Step &step, const DotAxes &axes, std::optional<Expression> total) {
  const Node &node = *step.node;
  // A matrix, or a batch of them, has one dimension for each group of axes.
  auto merge = [&](const Expression &value, ArrayRef<Axis> rows, ArrayRef<Axis> columns) {
    SmallVector<int64_t> shape{sizeOf(rows), sizeOf(columns)};
    if (!axes.batch.empty())
      shape.insert(shape.begin(), sizeOf(axes.batch));
    bool isMerged = axes.batch.size() + rows.size() + columns.size() == shape.size();
    return isMerged ? value : value.then(".reshape" + tupleOf(shape));
  };
  auto factor = [&](unsigned number, ArrayRef<Axis> rows, ArrayRef<Axis> columns) {
    Axes dimensions = llvm::to_vector<4>(llvm::concat<const Axis>(axes.batch, rows, columns));
    Expression value = operand(step, number, dimensions);
    const Node &source = *node.operands[number].node;
    if (source.kind != Node::Load || source.value) // A load is already zero there.
      value = masked(value, node, dimensions);
    return merge(value.to(node.factorType), rows, columns).text;
  };
  std::string text =
      "tl.dot(" + factor(0, axes.rows, axes.depth) + ", " + factor(1, axes.depth, axes.columns);
  if (total)
    text += ", " + merge(*total, axes.rows, axes.columns).text;
  Expression product{
      text + (node.tf32 && node.factorType.isF32() ? ", input_precision=\"tf32\")" : ")"),
      node.type};
  Axes dimensions = dimensionsOf(node);
  return dimensions.size() == 2U + !axes.batch.empty()
             ? product
             : product.then(".reshape" + tupleOf(sizesOf(dimensions)));
}

Expression Printer::value(const Step &step) {
  const Node &node = *step.node;
  Axes dimensions = dimensionsOf(node);
  switch (node.kind) {
  case Node::Constant:
    return node.value ? Expression::number(node.value, node.type)
                      : Expression::identityOf(*node.combiner, node.type);
  case Node::Index: {
    if (std::optional<int64_t> known = node.at[0].constant())
      return Expression::number(IntegerAttr::get(node.type, *known), node.type);
    auto fits = [](Index bound) { return llvm::isInt<31>(bound.constant().value_or(INT64_MAX)); };
    bool isWide = node.type.isInteger(64) &&
                  !(fits(node.at[0].greatest()) && fits((node.at[0] * -1).greatest()));
    Type type = IntegerType::get(node.type.getContext(), isWide ? 64 : 32);
    return Expression{index(node.at[0], dimensions, isWide), type,
                      node.at[0].isVariable() ? Precedence::Primary : Precedence::Add}
        .to(node.type);
  }
  case Node::Test: {
    Expression all = allOf(tests(node.conditions, {}, dimensions));
    all.type = node.type;
    return all;
  }
  case Node::State:
  case Node::Carry: {
    unsigned last = node.operands.size() - 1;
    return filled(operand(step, last, dimensions).to(node.type), node.operands[last].axes,
                  dimensions);
  }
  case Node::Last:
    return operand(step, 0, dimensions);
  case Node::Load:
  case Node::Store:
    return access(step);
  case Node::Map: {
    if (node.function->name == "cast" || node.function->name == "convert")
      return operand(step, 0, dimensions).to(node.type);
    SmallVector<Expression, 3> operands;
    for (unsigned i : llvm::seq(node.operands.size())) {
      Expression next = operand(step, i, dimensions);
      operands.push_back(next.to(widened(next.type)));
    }
    return Expression::apply(*node.function, node.type, operands);
  }
  case Node::Reduce:
    if (std::optional<DotAxes> axes = tiling.asDot(node))
      return dot(step, *axes, std::nullopt);
    return combine(node, terms(step));
  case Node::Scan: {
    Expression source =
        filled(operand(step, 0, dimensions).to(node.type), node.operands[0].axes, dimensions);
    size_t along = llvm::find(dimensions, node.over[0]) - dimensions.begin();
    if (!node.combiner->scan.empty())
      return {llvm::formatv("{0}({1}, {2})", node.combiner->scan, source.text, along), node.type};
    writer.combiners.insert(node.combiner);
    return {llvm::formatv("tl.associative_scan({0}, {1}, _{2})", source.text, along,
                          node.combiner->name),
            node.type};
  }
  }
}

/// One trip's share of a looped reduction.
void Printer::accumulate(unsigned number) {
  const Step &step = program.steps[number];
  const Node &node = *step.node;
  Accumulator &own = accumulators.at(number);
  Expression total = own.total;
  if (step.peak)
    total = call("mul", node.type,
                 {total, accumulators.at(*step.peak)
                             .decay.arranged(tiling.dimensions(node.peak.axes), own.dimensions)
                             .to(node.type)});
  if (std::optional<DotAxes> axes = tiling.asDot(node))
    return writer.line(own.total.text + " = " + dot(step, *axes, total).text);
  bool isOnline = step.peak || isRescaling(number);
  Expression next = call(node.combiner->function, node.type,
                         {total, isOnline ? combine(node, terms(step)) : terms(step)});
  if (isRescaling(number)) {
    // While every term has been minus infinity, any finite reference gives the right zeros.
    next = writer.define(own.total.text + "_new", next);
    values[number] = writer.define(
        own.total.text + "_now",
        {llvm::formatv("tl.where({0} == float(\"-inf\"), 0.0, {0})", next.text), node.type});
    own.decay = writer.define(
        "decay", call("exp", node.type, {call("sub", node.type, {total, values[number]})}));
  }
  writer.line(own.total.text + " = " + next.text);
}

void Printer::printStep(unsigned number) {
  const Step &step = program.steps[number];
  const Node &node = *step.node;
  if (node.isLooped())
    return accumulate(number);
  Expression result = value(step);
  if (node.kind == Node::Store)
    return writer.line(result.text);
  if (node.kind == Node::Carry) {
    values[number] = writer.define(values[step.operands[0]].text + "_next", result);
    return;
  }
  ArrayRef<unsigned> readers = users[number];
  if (node.kind == Node::Load && llvm::none_of(readers, [&](unsigned reader) {
        const Node &user = *program.steps[reader].node;
        return user.kind == Node::Store || tiling.asDot(user);
      }))
    result = result.to(widened(node.type));
  const Step &reader = program.steps[readers[0]];
  bool isInline = readers.size() == 1 && reader.loop == step.loop && node.kind != Node::Load &&
                  reader.node->kind != Node::Load &&
                  (reader.node->kind != Node::Store || reader.node->over.empty()) &&
                  result.text.size() <= (writer.isDescriptive ? kLongestInline : 0);
  values[number] = isInline || node.kind == Node::Constant || result.isLiteral
                       ? result
                       : writer.define(nameFor(node), result);
}

void Printer::printLoop(int number) {
  const Loop &loop = program.loops[number];
  SmallVector<unsigned> reductions;
  for (unsigned i = loop.first; i <= loop.last; ++i) {
    const Step &step = program.steps[i];
    const Node &node = *step.node;
    if (step.loop != number || !node.isLooped())
      continue;
    reductions.push_back(i);
    // Where nothing needs them sooner, threads combine their terms once, after the loop.
    bool isCombined = step.peak || isRescaling(i) || tiling.asDot(node);
    Axes dimensions = isCombined ? dimensionsOf(node) : termDimensions(node);
    Expression start = Expression::identityOf(*node.combiner, node.type);
    start = {llvm::formatv("tl.full({0}, {1}, {2})", tupleOf(sizesOf(dimensions)), start.text,
                           nameOf(node.type)),
             node.type};
    accumulators[i] = {writer.define(nameFor(node), start), {}, dimensions};
  }

  Index trips = 1;
  for (Axis axis : loop.axes)
    trips = trips * tiling.countOf(axis);
  std::string counter = writer.names.fresh("trip");
  writer.line("for " + counter + " in range(" + writer.size(trips) + "):");
  ++writer.indent;
  auto outerNames = axisNames;
  defineAxes(loop.axes, counter, "kl");
  printSteps(number, loop.first, loop.last + 1);
  axisNames = std::move(outerNames);
  --writer.indent;

  for (unsigned i : reductions) {
    const Step &step = program.steps[i];
    const Accumulator &own = accumulators.at(i);
    Expression result = own.total;
    if (step.peak) {
      // The sum as written would have subtracted minus infinity from itself.
      Expression peak =
          accumulators.at(*step.peak)
              .total.arranged(tiling.dimensions(step.node->peak.axes), own.dimensions);
      result.text = llvm::formatv(R"(tl.where({0} == float("-inf"), float("nan"), {1}))", peak.text,
                                  result.text);
    } else if (!isRescaling(i) && !tiling.asDot(*step.node)) {
      result = combine(*step.node, result);
    }
    values[i] = result.text == own.total.text ? result : writer.define(own.total.text, result);
  }
}

void Printer::printTrips() {
  const Loop &loop = program.loops[0];
  auto stepsOf = [&](Node::Kind kind) {
    return llvm::make_filter_range(llvm::seq(loop.first, loop.last + 1), [this, kind](unsigned i) {
      return program.steps[i].node->kind == kind;
    });
  };
  for (unsigned i : stepsOf(Node::State))
    values[i] = writer.define("state", value(program.steps[i]));
  std::string counter = axisNames[program.trip->identity()] = writer.names.fresh("step");
  writer.line("for " + counter + " in range(" + writer.size(program.trip->extent()) + "):");
  ++writer.indent;
  printSteps(0, loop.first, loop.last + 1);
  for (unsigned i : stepsOf(Node::Carry))
    writer.line(values[program.steps[i].operands[0]].text + " = " + values[i].text);
  --writer.indent;
}

void Printer::printSteps(int loop, unsigned first, unsigned end) {
  SmallVector<std::string> outerChecks = std::exchange(checks, {});
  int64_t room = kEarlyRegisters * 4 * 32 * tiling.warps;
  for (unsigned i = first; i < end; ++i)
    if (const Step &step = program.steps[i];
        step.loop == loop && step.node->kind == Node::Load && step.operands.empty() &&
        (room -= std::max<int64_t>(sizeOf(step.node->axes) * bytesOf(step.node->type),
                                   512 * tiling.warps)) >= 0)
      printStep(i);
  for (unsigned i = first; i < end; ++i) {
    int inner = program.steps[i].loop;
    if (inner == loop) {
      if (values[i].text.empty())
        printStep(i);
      continue;
    }
    while (program.loops[inner].parent != loop)
      inner = program.loops[inner].parent;
    program.trip &&inner == 0 ? printTrips() : printLoop(inner);
    i = program.loops[inner].last;
  }
  // Masks keep the accesses safe. The assertions come last, since no load moves across one.
  for (const std::string &check : std::exchange(checks, std::move(outerChecks))) {
    writer.line("tl.device_assert(" + check + ", \"an index is out of range\")");
    writer.asserts = true;
  }
}

} // namespace

void print(const Kernel &kernel, StringRef program, Writer &writer) {
  Printer(kernel, writer).run(program);
}

} // namespace despina::graph
