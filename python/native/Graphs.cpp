#include "python/native/Graphs.h"

#include "graph/Compile.h"
#include "jit/CrashGuard.h"
#include "python/native/Replay.h"

#include <pybind11/stl.h>

namespace despina {

static llvm::Expected<graph::Plan> compileGuarded(llvm::StringRef text) {
  std::optional<llvm::Expected<graph::Plan>> plan;
  if (std::optional<std::string> crash = runGuarded([&] { plan.emplace(graph::compile(text)); }))
    return llvm::createStringError("the graph compiler failed: " + *crash);
  return std::move(*plan);
}

void defineGraphs(py::module_ &module) {
  using graph::Plan;
  py::class_<Plan::Temporary>(module, "Temporary")
      .def_readonly("buffer", &Plan::Temporary::buffer)
      .def_readonly("type", &Plan::Temporary::type)
      .def_readonly("size", &Plan::Temporary::size)
      .def_readonly("name", &Plan::Temporary::name)
      .def_readonly("reason", &Plan::Temporary::reason);
  py::class_<Plan::Step>(module, "Step")
      .def_readonly("call", &Plan::Step::call)
      .def_readonly("kernel", &Plan::Step::kernel)
      .def_readonly("grid", &Plan::Step::grid)
      .def_readonly("buffers", &Plan::Step::buffers)
      .def_readonly("symbols", &Plan::Step::symbols)
      .def_readonly("warps", &Plan::Step::warps)
      .def_readonly("asserts", &Plan::Step::asserts)
      .def_readonly("starts_early", &Plan::Step::startsEarly)
      .def_readonly("microseconds", &Plan::Step::microseconds)
      .def_readonly("computes", &Plan::Step::computes)
      .def_readonly("rivals", &Plan::Step::rivals);
  py::class_<Plan>(module, "Plan")
      .def(py::init([](const std::string &text) {
        return unwrap(withoutGil([&] { return compileGuarded(text); }));
      }))
      .def_readonly("source", &Plan::source)
      .def_readonly("temporaries", &Plan::temporaries)
      .def_readonly("steps", &Plan::steps);
  py::class_<Replay>(module, "Replay")
      .def(py::init<const py::function &, const py::tuple &, std::vector<std::vector<unsigned>>>())
      .def("run", &Replay::run);
}

} // namespace despina
