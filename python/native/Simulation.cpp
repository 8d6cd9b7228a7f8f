#include "python/native/Simulation.h"

#include "python/native/Arrays.h"

#include <pybind11/stl.h>

using namespace llvm;

namespace despina {

/// Calls Python from inside the simulator. An exception stays pending, which ends the launch.
static void callBack(function_ref<void()> call) {
  py::gil_scoped_acquire gil;
  try {
    if (!PyErr_Occurred())
      call();
  } catch (py::error_already_set &error) {
    error.restore();
  }
}

py::object simulate(const CompiledKernel &code, py::handle compiled, const Call &call,
                    decltype(SimulatorOptions::views) views, bool counts) {
  py::object launch = py::module_::import("despina._simulation").attr("SimulatedLaunch")(compiled);
  auto reachable = launch.attr("reachable").cast<std::vector<std::pair<std::string, Array>>>();
  std::vector<ArrayExtent> arrays;
  for (const auto &[label, array] : reachable)
    arrays.push_back({label, array.pointer.begin, array.pointer.end, -1,
                      bytesOf(array.pointer.type), exponentBitsOf(array.pointer.type),
                      array.view.get()});

  auto interrupted = [] {
    py::gil_scoped_acquire gil;
    return PyErr_Occurred() || PyErr_CheckSignals() != 0;
  };
  auto progress = [&](double share) { callBack([&] { launch.attr("show_progress")(share); }); };
  auto print = [&](StringRef text) { callBack([&] { launch.attr("write")(toPython(text)); }); };
  auto sourceLine = [&](StringRef file, unsigned number) {
    std::string line;
    callBack(
        [&] { line = launch.attr("source_line")(toPython(file), number).cast<std::string>(); });
    return line;
  };
  std::vector<LineCounters> counters;
  SimulatorOptions simulation{.arrays = arrays,
                              .views = views,
                              .checkRaces = launch.attr("check_races").cast<bool>(),
                              .checkUnwritten = launch.attr("check_unwritten").cast<bool>(),
                              .checkFinite = launch.attr("check_finite").cast<bool>(),
                              .interrupted = interrupted,
                              .progress = progress,
                              .sourceLine = sourceLine,
                              .print = print,
                              .counters = counts ? &counters : nullptr};
  Error outcome = withoutGil([&] { return code.launch(call, simulation); });
  callBack([&] { launch.attr("clear_progress")(); });
  check(std::move(outcome));
  if (PyErr_Occurred())
    throw py::error_already_set();
  return py::cast(std::move(counters));
}

} // namespace despina
