#include "python/native/Launcher.h"

#include "frontend/Frontend.h"
#include "jit/Kernel.h"
#include "python/native/Binding.h"
#include "python/native/Guards.h"
#include "python/native/LaunchOptions.h"
#include "python/native/Replay.h"
#include "python/native/Simulation.h"
#include "python/native/Torch.h"
#include "python/native/Versions.h"
#include "runtime/cuda/Gpu.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <pybind11/stl.h>

using namespace llvm;

namespace despina {
namespace {

/// Called after each launch, if set.
py::handle observer;
/// Called before and after each launch, if set.
py::handle launchHook;
/// Offered each launch while PyTorch's dispatcher is watched. True means that a graph has taken it.
py::handle tracer;
/// Overrides the stream of this thread's launches.
thread_local std::optional<Stream> statedStream;

void replace(py::handle &hook, py::object next) {
  std::exchange(hook, next.is_none() ? py::handle() : next.release()).dec_ref();
}
/// If set, makes each launch in the launcher's place.
py::handle watcher;

/// While the autotuner tries a configuration on this thread: each range of bytes [begin, end) that
/// it has copied, with the copy's address. PyTorch is not told of writes that will be undone.
using Copies = std::vector<std::array<uint64_t, 3>>;
thread_local const Copies *trial = nullptr;

void redirect(Call &call, const Copies &copies) {
  for (CallArgument &argument : call.arguments)
    for (auto [begin, end, copy] : copies)
      if (argument.hasExtent() && begin <= argument.begin && argument.end <= end)
        for (uint64_t *address : {&argument.bits, &argument.begin, &argument.end})
          *address += copy - begin;
}

/// A fraction of a second on the simulator.
constexpr uint64_t sampledInstructions = 500'000;

/// The arguments of a vectorcall, after the grid.
struct Invocation {
  py::handle grid;
  ArrayRef<PyObject *> positional;
  ArrayRef<PyObject *> keywordValues;
  PyObject *keywordNames;
};

/// One value for each of a kernel's parameters.
using Values = SmallVector<PyObject *, 32>;

class Launcher {
public:
  using ParameterSpec = std::tuple<py::str, bool, bool, bool, std::string>;

  Launcher(py::object owner, std::string name, const std::vector<ParameterSpec> &specs,
           py::dict defaults, bool debug, bool tf32ByDefault)
      : owner(std::move(owner)), defaults(std::move(defaults)), name(std::move(name)),
        initialOptions{.debug = debug, .tf32ByDefault = tf32ByDefault}, versions(this->name) {
    for (const auto &[parameter, isConstexpr, onValue, onAlignment, annotation] : specs) {
      StringRef type = annotation;
      bool isPointer = type.consume_front("*");
      std::optional<ScalarType> scalar = parseScalarType(type);
      positions[parameter] = parameters.size();
      parameters.push_back(
          {parameter, isConstexpr, onValue, onAlignment, scalar, isPointer && scalar});
    }
  }

  py::object launch(const Invocation &invocation) {
    if (Torch::isWatched() && isTakenByGraph(invocation))
      return py::none();
    if (!watcher || trial)
      return launchUnwatched(invocation);
    Values arguments{owner.ptr(), invocation.grid.ptr()};
    append_range(arguments,
                 concat<PyObject *const>(invocation.positional, invocation.keywordValues));
    auto held = py::reinterpret_borrow<py::object>(watcher);
    // Its launch has an argument that will not outlive it.
    SaveAndRestore<decltype(Replay::recording)> unrecorded(Replay::recording, nullptr);
    return own(PyObject_Vectorcall(held.ptr(), arguments.data(), 2 + invocation.positional.size(),
                                   invocation.keywordNames));
  }

  py::object launchUnwatched(const Invocation &invocation) {
    Binding binding(name);
    Values values = bind(invocation, binding);
    if (trial)
      redirect(binding.call, *trial);
    auto [code, compiled] = select(values, binding);
    if (statedStream) {
      binding.call.stream = *statedStream;
      binding.otherStreams.clear();
    }
    auto announce = [&](bool isDone) {
      if (launchHook)
        launchHook(isDone, owner, compiled, binding.call.grid,
                   reinterpret_cast<uintptr_t>(binding.call.stream), byName(values));
    };
    announce(/*isDone=*/false);
    py::object counters = py::none();
    if (binding.call.gpu == Call::simulator)
      counters =
          simulate(*code, compiled, binding.call, binding.views, static_cast<bool>(observer));
    else
      check(withoutGil([&] { return runOnGpu(*code, binding); }));
    finish(*code, binding);
    announce(/*isDone=*/true);
    if (observer)
      observer(owner, compiled, binding.call.grid, byName(values), counters);
    return compiled;
  }

  /// Counts a launch on host arrays by simulating some of its blocks, which spoils its results.
  py::object sample(const Invocation &invocation) {
    Binding binding(name);
    Values values = bind(invocation, binding);
    if (binding.call.gpu != Call::simulator)
      raise(PyExc_TypeError, "a sample of " + name + " needs arrays on the host");
    std::shared_ptr<const CompiledKernel> code = select(values, binding).code;
    std::vector<LineCounters> counters;
    Sample taken{.instructions = sampledInstructions};
    auto discard = [](StringRef) {};
    SimulatorOptions simulation{
        .checkRaces = false, .print = discard, .counters = &counters, .sample = &taken};
    check(withoutGil([&] { return code->launch(binding.call, simulation); }));
    return py::make_tuple(std::move(counters), taken.share, taken.leastBytes);
  }

  py::object compileOnly(const Invocation &invocation) {
    Binding binding(name);
    Values values = bind(invocation, binding);
    return select(values, binding).wrapper;
  }

  /// The device, the streams (the launch's first), and each array by its place among the run-time
  /// arguments.
  py::object locate(const Invocation &invocation) {
    std::vector<std::pair<unsigned, Array>> arrays;
    Binding binding(name);
    binding.arrays = &arrays;
    bind(invocation, binding);
    std::vector streams = {reinterpret_cast<uintptr_t>(binding.call.stream)};
    for (Stream other : binding.otherStreams)
      streams.push_back(reinterpret_cast<uintptr_t>(other));
    return py::make_tuple(binding.call.gpu, streams, py::dict(py::cast(std::move(arrays))));
  }

  /// The addresses of the arrays that such a launch would write, and whether it may touch memory
  /// to which no argument leads.
  py::object findTargets(const Invocation &invocation) {
    Binding binding(name);
    Values values = bind(invocation, binding);
    PythonHost host(
        py::module_::import("despina._host").attr("Host")(py::list(), toTuple(binding.roots)));
    std::vector<KernelArgument> shapes = describe(values, host);
    PythonSource source(&host, host.encode(owner).handle);
    auto found =
        withoutGil([&] { return Kernel::findTargets(binding.call, std::move(shapes), source); });
    host.rethrowInterruption();
    WriteTargets targets = unwrap(std::move(found));
    py::list addresses;
    for (unsigned place : targets.arguments.set_bits())
      addresses.append(binding.call.arguments[place].bits);
    return py::make_tuple(addresses, targets.includesOthers || targets.readsOthers);
  }

  /// Visits the objects through which a launcher can be part of a cycle.
  int traverse(visitproc visit, void *arg) const {
    Py_VISIT(owner.ptr());
    Py_VISIT(defaults.ptr());
    return versions.traverse(visit, arg);
  }

private:
  Values match(const Invocation &invocation, CallOptions &chosen) const;
  Values bind(const Invocation &invocation, Binding &binding) const;
  void readGrid(py::handle grid, const Values &values, Call &call) const;
  py::dict byName(const Values &values) const;
  bool isTakenByGraph(const Invocation &invocation) const;
  std::vector<KernelArgument> describe(const Values &values, PythonHost &host) const;
  struct Selected {
    std::shared_ptr<const CompiledKernel> code;
    py::object wrapper;
  };
  Selected select(const Values &values, const Binding &binding);
  std::shared_ptr<const CompiledKernel> compile(const Values &values, const Binding &binding,
                                                Version &version) const;
  static Error runOnGpu(const CompiledKernel &code, const Binding &binding);
  static void finish(const CompiledKernel &code, const Binding &binding);

  py::object owner; ///< The JITFunction.
  py::dict defaults;
  py::dict positions; ///< Of the parameters, by name.
  std::string name;
  CallOptions initialOptions;
  std::vector<Parameter> parameters;
  Versions versions;
};

Values Launcher::match(const Invocation &invocation, CallOptions &chosen) const {
  if (invocation.positional.size() > parameters.size())
    raise(PyExc_TypeError, name + " takes " + Twine(parameters.size()) + " arguments, but " +
                               Twine(invocation.positional.size()) + " were given");
  Values values(invocation.positional);
  values.resize(parameters.size());
  for (auto [i, value] : enumerate(invocation.keywordValues)) {
    py::handle keyword = PyTuple_GET_ITEM(invocation.keywordNames, i);
    // A kernel may have a parameter with an option's name, and then the value serves as both.
    PyObject *position = PyDict_GetItem(positions.ptr(), keyword.ptr());
    if (!setOption(keyword, value, name, chosen) && !position)
      raise(PyExc_TypeError,
            name + " has no parameter or option '" + std::string(py::str(keyword)) + "'");
    if (position && std::exchange(values[PyLong_AsSize_t(position)], value))
      raise(PyExc_TypeError,
            name + " was given two values for '" + std::string(py::str(keyword)) + "'");
  }
  for (auto [value, parameter] : zip(values, parameters)) {
    if (!value)
      value = PyDict_GetItem(defaults.ptr(), parameter.name.ptr());
    if (!value)
      raise(PyExc_TypeError,
            name + " is missing its argument '" + std::string(parameter.name) + "'");
  }
  return values;
}

py::dict Launcher::byName(const Values &values) const {
  py::dict named;
  for (auto [value, parameter] : zip(values, parameters))
    named[parameter.name] = py::handle(value);
  return named;
}

void Launcher::readGrid(py::handle given, const Values &values, Call &call) const {
  auto grid = py::reinterpret_borrow<py::object>(given);
  if (!PyTuple_Check(grid.ptr()) && PyCallable_Check(grid.ptr()))
    grid = grid(byName(values));
  if (!PyTuple_Check(grid.ptr()))
    grid = PyList_Check(grid.ptr()) ? py::tuple(grid) : py::tuple(py::make_tuple(grid));
  ArrayRef<PyObject *> extents(PySequence_Fast_ITEMS(grid.ptr()), PyTuple_GET_SIZE(grid.ptr()));
  auto reject = [&](PyObject *type, StringRef why) {
    raise(type, "the grid of " + name + " is " + std::string(py::repr(grid)) + ", but " + why);
  };
  if (extents.empty() || extents.size() > 3 || !all_of(extents, PyIndex_Check))
    reject(PyExc_TypeError, "must be one, two or three integers");
  for (auto [extent, axis] : zip(extents, call.grid)) {
    axis = asIndex(extent);
    if (axis > INT32_MAX)
      reject(PyExc_ValueError, "each extent must be from 0 to 2147483647");
  }
}

Values Launcher::bind(const Invocation &invocation, Binding &binding) const {
  binding.call.options = initialOptions;
  Values values = match(invocation, binding.call.options);
  readGrid(invocation.grid, values, binding.call);
  for (auto [value, parameter] : zip(values, parameters))
    binding.add(parameter, value, nullptr);
  binding.place();
  return values;
}

/// Gives null if another thread has compiled the code, from answers that may not hold for this one.
std::shared_ptr<const CompiledKernel>
Launcher::compile(const Values &values, const Binding &binding, Version &version) const {
  PythonHost host(
      py::module_::import("despina._host").attr("Host")(version.guards, toTuple(binding.roots)));
  std::vector<KernelArgument> shapes = describe(values, host);
  PythonSource source(&host, host.encode(owner).handle);
  auto code = withoutGil([&] {
    return version.kernel.compile(binding.call, std::move(shapes), source, isInterrupted);
  });
  host.rethrowInterruption();
  std::shared_ptr<const CompiledKernel> compiled = unwrap(std::move(code));
  return host.hasFinished ? compiled : nullptr;
}

bool Launcher::isTakenByGraph(const Invocation &invocation) const {
  py::list positional;
  for (py::handle value : invocation.positional)
    positional.append(value);
  py::dict named;
  for (auto [i, value] : enumerate(invocation.keywordValues))
    named[PyTuple_GET_ITEM(invocation.keywordNames, i)] = py::handle(value);
  return tracer(owner, invocation.grid, positional, named).cast<bool>();
}

std::vector<KernelArgument> Launcher::describe(const Values &values, PythonHost &host) const {
  Binding described(name, &host);
  std::vector<KernelArgument> shapes(parameters.size());
  for (auto [value, parameter, shape] : zip(values, parameters, shapes))
    described.add(parameter, value, &shape);
  return shapes;
}

Launcher::Selected Launcher::select(const Values &values, const Binding &binding) {
  while (true) {
    std::shared_ptr<Version> version = versions.select(binding.call.constants, binding.roots);
    std::shared_ptr<const CompiledKernel> code = version->kernel.find(binding.call);
    if (!code)
      code = compile(values, binding, *version);
    if (!code)
      continue;
    if (Replay::recording)
      Replay::recording->push_back({version, binding.call});
    if (auto found = version->wrappers.find(code.get()); found != version->wrappers.end())
      return {std::move(code), found->second};
    py::object wrapper = owner.attr("_wrap")(std::const_pointer_cast<CompiledKernel>(code),
                                             byName(values), toKeywords(binding.call.options));
    return {code, version->wrappers.try_emplace(code.get(), wrapper).first->second};
  }
}

Error Launcher::runOnGpu(const CompiledKernel &code, const Binding &binding) {
  auto &gpu = static_cast<Gpu &>(code.device);
  for (Stream other : binding.otherStreams)
    if (Error error = gpu.waitFor(binding.call.stream, other))
      return error;
  if (Error error = code.launch(binding.call, {}))
    return error;
  for (Stream other : binding.otherStreams)
    if (Error error = gpu.waitFor(other, binding.call.stream))
      return error;
  return Error::success();
}

/// Settles with the arguments' owners, once a launch is under way.
void Launcher::finish(const CompiledKernel &code, const Binding &binding) {
  const Call &call = binding.call;
  if (call.programs() == 0)
    return;
  for (const auto &[place, tensor] : binding.tensors)
    if (code.artifact.info.arguments[place].isTarget && !trial)
      Torch::noteWrite(tensor);
  if (!binding.leases.empty() && call.gpu != Call::simulator)
    py::module_::import("despina._arguments")
        .attr("keep_while_busy")(call.gpu, reinterpret_cast<uintptr_t>(call.stream),
                                 binding.leases);
}

/// Makes `Method` a vectorcall method that takes the grid first. Going through pybind11's dispatch
/// would cost more than the rest of a launch.
template <py::object (Launcher::*Method)(const Invocation &)>
void defineFastMethod(py::handle type, const char *name) {
  auto entry = [](PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                  PyObject *keywords) -> PyObject * {
    try {
      if (count == 0)
        raise(PyExc_TypeError, "a launch needs a grid");
      size_t keywordCount = keywords ? PyTuple_GET_SIZE(keywords) : 0;
      Invocation invocation{arguments[0], ArrayRef(arguments + 1, count - 1),
                            ArrayRef(arguments + count, keywordCount), keywords};
      // Python has checked the type of `self`, which a cast would look up again.
      auto held = reinterpret_cast<py::detail::instance *>(self)->get_value_and_holder();
      if (!held.holder_constructed())
        raise(PyExc_TypeError, "the launcher has not been initialized");
      return (held.value_ptr<Launcher>()->*Method)(invocation).release().ptr();
    } catch (py::error_already_set &error) {
      error.restore();
    } catch (const py::builtin_exception &error) {
      error.set_error();
    } catch (const std::exception &error) {
      PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return nullptr;
  };
  static PyMethodDef method = {name,
                               reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(+entry)),
                               METH_FASTCALL | METH_KEYWORDS, nullptr};
  type.attr(name) = own(PyDescr_NewMethod(reinterpret_cast<PyTypeObject *>(type.ptr()), &method));
}

void supportGarbageCollection(PyHeapTypeObject *heapType) {
  PyTypeObject &type = heapType->ht_type;
  type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  type.tp_traverse = [](PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    if (py::detail::is_holder_constructed(self))
      return py::handle(self).cast<Launcher &>().traverse(visit, arg);
    return 0;
  };
}

} // namespace

bool areLaunchesObserved() { return observer || watcher; }

void defineLauncher(py::module_ &module) {
  py::class_<Launcher> type(module, "Launcher", py::custom_type_setup(supportGarbageCollection));
  type.def(py::init<py::object, std::string, std::vector<Launcher::ParameterSpec>, py::dict, bool,
                    bool>());
  defineFastMethod<&Launcher::launch>(type, "launch");
  defineFastMethod<&Launcher::launchUnwatched>(type, "launch_unwatched");
  defineFastMethod<&Launcher::sample>(type, "sample");
  defineFastMethod<&Launcher::compileOnly>(type, "compile");
  defineFastMethod<&Launcher::locate>(type, "locate");
  defineFastMethod<&Launcher::findTargets>(type, "targets");

  module.def("run_trial", [](const Copies &copies, const py::function &launch) {
    SaveAndRestore during(trial, &copies);
    launch();
  });
  module.def("run_on_stream", [](uintptr_t stream, const py::function &launch) {
    SaveAndRestore during(statedStream, std::optional(reinterpret_cast<Stream>(stream)));
    launch();
  });
  module.def("set_observer", [](py::object next) { replace(observer, std::move(next)); });
  module.def("set_launch_hook", [](py::object next) { replace(launchHook, std::move(next)); });
  module.def("watch_dispatcher", [](std::vector<uint16_t> keys, py::object next) {
    replace(tracer, std::move(next));
    Torch::watch(std::move(keys));
  });
  module.def("is_watched", Torch::isWatched);
  module.def("offer_to_graph", [](const py::args &launch) { return tracer(*launch); });
  module.def("set_watcher", [](py::object next) { replace(watcher, std::move(next)); });
}

} // namespace despina
