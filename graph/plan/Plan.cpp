#include "graph/plan/Plan.h"

#include "graph/plan/Print.h"

#include "llvm/Support/Path.h"

#include <set>

using namespace mlir;

namespace despina::graph {
namespace {

/// Kernels that are ready together share a launch if each takes less than this many microseconds.
/// Longer ones gain little, and would each have to make room for the registers of the largest.
constexpr double kShort = 10;
constexpr size_t kMostSharedSteps = 700;

/// A kernel or a call, and what it waits for.
struct Task {
  SmallVector<TensorId> roots;
  Kernel kernel;
  unsigned waits = 0;
  SmallVector<unsigned> followers;

  bool isShort() const { return kernel.program && kernel.microseconds < kShort; }
};

/// In the order of their last roots.
std::vector<Task> tasksOf(const Graph &graph) {
  std::vector<Task> tasks;
  for (SmallVector<TensorId> &roots : graph.kernels())
    tasks.push_back({roots, Kernel::design(graph, roots)});
  for (TensorId id : graph.ids())
    if (graph[id].kind == Kind::Call)
      tasks.push_back({{id}});
  llvm::sort(tasks, [](const Task &a, const Task &b) { return a.roots.back() < b.roots.back(); });

  DenseMap<TensorId, unsigned> owner;
  for (auto [number, task] : llvm::enumerate(tasks))
    for (TensorId root : task.roots)
      owner[root] = number;
  std::optional<TensorId> lastCall;
  for (auto [number, task] : llvm::enumerate(tasks)) {
    SmallVector<TensorId> sources = graph.sourcesOf(task.roots);
    if (!task.kernel.program)
      if (std::optional<TensorId> before = std::exchange(lastCall, task.roots[0]))
        sources.push_back(*before);
    for (TensorId source : sources)
      if (std::optional<TensorId> producer = graph.producerOf(source)) {
        tasks[owner.at(*producer)].followers.push_back(number);
        ++task.waits;
      }
  }
  return tasks;
}

/// Gives a short task the warps of the launch that it would join, unless that slows it too much.
bool adopt(const Graph &graph, Task &task, unsigned warps) {
  Kernel &kernel = task.kernel;
  double time = CostModel(graph, *kernel.program).microseconds(kernel.tiling.blocks, warps);
  if (time > kernel.microseconds + graph.machine.launchMicroseconds() / 2)
    return false;
  kernel.tiling.warps = warps;
  kernel.microseconds = time;
  return true;
}

/// The tasks of each step. They keep the module's order where they can, which keeps few
/// temporaries alive at once. A short task that nothing waits for is left until others come.
std::vector<SmallVector<const Task *>> schedule(const Graph &graph, std::vector<Task> &tasks) {
  std::set<unsigned> ready;
  for (auto [number, task] : llvm::enumerate(tasks))
    if (!task.waits)
      ready.insert(number);
  std::vector<SmallVector<const Task *>> steps;
  while (!ready.empty()) {
    auto urgent = llvm::find_if(ready, [&](unsigned number) {
      return !tasks[number].isShort() || !tasks[number].followers.empty();
    });
    const Task &first = tasks[urgent == ready.end() ? *ready.begin() : *urgent];
    SmallVector<const Task *> &step = steps.emplace_back(1, &first);
    if (first.isShort()) {
      size_t length = first.kernel.program->steps.size();
      for (unsigned number : ready) {
        Task &task = tasks[number];
        if (&task == &first || !task.isShort())
          continue;
        if ((length += task.kernel.program->steps.size()) > kMostSharedSteps)
          break;
        if (adopt(graph, task, first.kernel.tiling.warps))
          step.push_back(&task);
      }
    }
    // The longest starts first.
    llvm::sort(step, [](const Task *a, const Task *b) {
      return std::pair(a->kernel.microseconds, b) > std::pair(b->kernel.microseconds, a);
    });
    for (const Task *task : step) {
      ready.erase(task - tasks.data());
      for (unsigned follower : task->followers)
        if (!--tasks[follower].waits)
          ready.insert(follower);
    }
  }
  return steps;
}

std::string hostExpression(Index size) {
  return size.print([](const Atom &atom) { return "s" + llvm::utostr(atom.number); });
}

/// Each part takes its own range of the programs.
void writeBody(ArrayRef<const Task *> parts, bool startsEarly, Writer &writer) {
  std::string program = writer.define("program", {"tl.program_id(0)"}).text;
  if (startsEarly) {
    writer.line("tl.extra.cuda.gdc_wait()");
    writer.line("tl.extra.cuda.gdc_launch_dependents()");
  }
  if (parts.size() == 1)
    return print(parts[0]->kernel, program, writer);
  Index start = 0;
  for (const Task *part : parts) {
    Index end = start + part->kernel.programs();
    writer.line(part == parts.back()
                    ? "else:"
                    : (start == 0 ? "if " : "elif ") + program + " < " + writer.size(end) + ":");
    ++writer.indent;
    print(part->kernel,
          start == 0 ? program
                     : writer.define("own", {program + " - (" + writer.size(start) + ")"}).text,
          writer);
    --writer.indent;
    start = end;
  }
}

class Planner {
public:
  explicit Planner(ModuleOp module) : graph(module) {
    if (auto count = module->getAttrOfType<IntegerAttr>("graph.rivals"))
      rivals = count.getInt();
  }

  Plan run() {
    std::vector<Task> tasks = tasksOf(graph);
    for (ArrayRef<const Task *> parts : schedule(graph, tasks)) {
      if (!parts[0]->kernel.program) {
        plan.steps.push_back({cast<IntegerAttr>(graph[parts[0]->roots[0]].value).getInt()});
        continue;
      }
      plan.steps.push_back(launch(parts));
      if (rivals)
        addRivals(parts, plan.steps.back());
    }
    for (TensorId id : graph.ids())
      if (const Tensor &tensor = graph[id]; tensor.isTemporary())
        plan.temporaries.push_back({bufferOf(graph, id), nameOf(tensor.element),
                                    hostExpression(product(tensor.sizes)), graph.nameOf(id).str(),
                                    tensor.op->getAttrOfType<StringAttr>("reason").str()});

    plan.source = "import despina\nimport despina.language as tl\n";
    if (StringRef(definitions).contains("libdevice."))
      plan.source += "from despina.language.extra import libdevice\n";
    for (const Combiner *combiner : combiners)
      plan.source += llvm::formatv(
          "\n\n@despina.jit\ndef _{0}(a, b):\n    return {1}\n", combiner->name,
          Expression::apply(*findFunction(combiner->function), {}, {{"a"}, {"b"}}).text);
    plan.source += definitions;
    return std::move(plan);
  }

private:
  Plan::Step launch(ArrayRef<const Task *> parts);
  void addRivals(ArrayRef<const Task *> parts, Plan::Step &step);
  std::string describe(ArrayRef<const Task *> parts, Plan::Step &step) const;

  Graph graph;
  size_t rivals = 0; ///< How many each launch should have.
  Plan plan;
  Names names;
  std::string definitions;
  llvm::StringMap<std::string> kernelsByBody;
  llvm::SmallSetVector<const Combiner *, 2> combiners;
};

/// Fills `step.computes`, and returns a comment that gives the lines which it comes from.
std::string Planner::describe(ArrayRef<const Task *> parts, Plan::Step &step) const {
  std::set<TensorId> computed;
  for (const Task *part : parts)
    for (const Step &inner : part->kernel.program->steps)
      if (inner.node->kind >= Node::Map)
        computed.insert(inner.node->tensor);
  std::map<std::string, std::set<unsigned>> lines;
  for (TensorId id : computed) {
    if (!llvm::is_contained(step.computes, graph.nameOf(id)))
      step.computes.push_back(graph.nameOf(id).str());
    if (auto place = graph[id].location->findInstanceOf<FileLineColLoc>()) {
      std::string file;
      llvm::raw_string_ostream stream(file);
      llvm::printEscapedString(llvm::sys::path::filename(place.getFilename()), stream);
      lines[file].insert(place.getLine());
    }
  }
  std::string comment;
  for (const auto &[file, numbers] : lines)
    comment +=
        llvm::formatv("    # From {0}, line{1} {2:$[, ]}.\n", file, numbers.size() > 1 ? "s" : "",
                      llvm::make_range(numbers.begin(), numbers.end()));
  return comment;
}

Plan::Step Planner::launch(ArrayRef<const Task *> parts) {
  Plan::Step step{.warps = parts[0]->kernel.tiling.warps,
                  .microseconds = graph.machine.launchMicroseconds()};
  Index programs = 0;
  for (const Task *part : parts) {
    programs = programs + part->kernel.programs();
    step.microseconds = std::max(step.microseconds, part->kernel.microseconds);
  }
  step.grid = hostExpression(programs);
  // A long kernel gains little, and with products it might lose its producer warp.
  bool multiplies = llvm::any_of(parts[0]->kernel.program->steps, [&](const Step &inner) {
    return parts[0]->kernel.tiling.asDot(*inner.node).has_value();
  });
  step.startsEarly =
      graph.machine.target.has(Feature::DependentLaunch) && (parts[0]->isShort() || !multiplies);
  std::string comment = describe(parts, step);

  // Layers that repeat are compiled once.
  Writer plain(graph, false);
  writeBody(parts, step.startsEarly, plain);
  llvm::append_range(step.buffers, llvm::make_first_range(plain.pointers));
  llvm::append_range(step.symbols, llvm::make_first_range(plain.symbols));
  step.asserts = plain.asserts;
  std::string &name = kernelsByBody[plain.body];
  if (name.empty()) {
    name = names.fresh(graph.nameOf(parts[0]->roots.back()).str() + "_kernel");
    Writer writer(graph, true);
    writeBody(parts, step.startsEarly, writer);
    SmallVector<std::string> parameters;
    for (const std::string &buffer : step.buffers)
      parameters.push_back(writer.pointers[buffer]);
    for (const std::string &symbol : step.symbols)
      parameters.push_back(writer.symbols[symbol]);
    definitions += llvm::formatv("\n\n@despina.jit\ndef {0}({1}):\n{2}{3}", name,
                                 llvm::join(parameters, ", "), comment, writer.body);
    combiners.insert_range(writer.combiners);
  }
  step.kernel = name;
  return step;
}

/// In a shared launch, only the slowest part is varied.
void Planner::addRivals(ArrayRef<const Task *> parts, Plan::Step &step) {
  SmallVector<const Task *> varied(parts);
  const Task *&slowest = *std::ranges::max_element(
      varied, {}, [](const Task *part) { return part->kernel.microseconds; });
  Task other{slowest->roots};
  slowest = &other;
  for (Kernel &kernel : Kernel::rivals(graph, other.roots, rivals))
    if (parts.size() == 1 || kernel.tiling.warps == step.warps) {
      other.kernel = std::move(kernel);
      step.rivals.push_back(launch(varied));
    }
}

} // namespace

Plan Plan::of(ModuleOp module) {
  IndexPool pool(symbolsOf(module));
  return Planner(module).run();
}

} // namespace despina::graph
