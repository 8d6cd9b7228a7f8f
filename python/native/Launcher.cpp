#include "python/native/Launcher.h"

#include "frontend/Frontend.h"
#include "jit/Kernel.h"
#include "python/native/Binding.h"
#include "python/native/Torch.h"
#include "runtime/cuda/Gpu.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <pybind11/stl.h>

using namespace llvm;

namespace despina {
namespace {

/// Called after each launch, if set.
py::handle observer;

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

// clang-format off
enum class Option : uint8_t { NumWarps, NumStages, MaxRegisters, FpFusion, Debug, Cooperative, Dependent, Ignored };

constexpr std::pair<const char *, Option> optionNames[] = {
    {"num_warps", Option::NumWarps}, {"num_stages", Option::NumStages},
    {"maxnreg", Option::MaxRegisters}, {"enable_fp_fusion", Option::FpFusion},
    {"debug", Option::Debug}, {"launch_cooperative_grid", Option::Cooperative},
    {"launch_pdl", Option::Dependent},
    // Triton's tuning options that change no result, and that this compiler decides for itself.
    {"num_ctas", Option::Ignored},
    {"enable_reflect_ftz", Option::Ignored}, {"sanitize_overflow", Option::Ignored},
    {"extern_libs", Option::Ignored}, {"ptx_options", Option::Ignored},
    {"ptx_version", Option::Ignored}, {"max_num_imprecise_acc_default", Option::Ignored},
};
// clang-format on

/// The arguments of a vectorcall, after the grid.
struct Invocation {
  py::handle grid;
  ArrayRef<PyObject *> positional;
  ArrayRef<PyObject *> keywordValues;
  PyObject *keywordNames;
};

/// One value for each of a kernel's parameters.
using Values = SmallVector<PyObject *, 32>;

int64_t asIndex(py::handle value) {
  int64_t index = PyNumber_AsSsize_t(value.ptr(), nullptr); // Too large a value is clamped.
  if (index == -1 && PyErr_Occurred())
    throw py::error_already_set();
  return index;
}

class Launcher {
public:
  using ParameterSpec = std::tuple<py::str, bool, bool, bool, std::string>;

  Launcher(py::object owner, std::string name, const std::vector<ParameterSpec> &specs,
           py::dict defaults, py::dict guards, bool debug, bool tf32ByDefault)
      : owner(std::move(owner)), defaults(std::move(defaults)), guards(std::move(guards)),
        name(std::move(name)), initialOptions{.debug = debug, .tf32ByDefault = tf32ByDefault} {
    for (const auto &[parameter, isConstexpr, onValue, onAlignment, annotation] : specs) {
      StringRef type = annotation;
      bool isPointer = type.consume_front("*");
      std::optional<ScalarType> scalar = parseScalarType(type);
      positions[parameter] = parameters.size();
      parameters.push_back(
          {parameter, isConstexpr, onValue, onAlignment, scalar, isPointer && scalar});
    }
    for (auto [option, code] : optionNames)
      options[option] = static_cast<int>(code);
  }

  py::object launch(const Invocation &invocation) {
    Binding binding(name, constants);
    Values values = bind(invocation, binding);
    if (trial)
      redirect(binding.call, *trial);
    std::shared_ptr<const CompiledKernel> code = select(values, binding.call);
    py::object compiled = wrap(code);
    py::object counters = py::none();
    if (binding.call.gpu == Call::simulator)
      counters = simulate(*code, binding.call);
    else
      check(withoutGil([&] { return runOnGpu(*code, binding); }));
    finish(*code, binding);
    if (observer)
      observer(owner, compiled, binding.call.grid, byName(values), counters);
    return compiled;
  }

  /// Counts a launch on host arrays by simulating some of its blocks, which spoils its results.
  py::object sample(const Invocation &invocation) {
    Binding binding(name, constants);
    Values values = bind(invocation, binding);
    if (binding.call.gpu != Call::simulator)
      raise(PyExc_TypeError, "a sample of " + name + " needs arrays on the host");
    std::shared_ptr<const CompiledKernel> code = select(values, binding.call);
    std::vector<LineCounters> counters;
    Sample taken{.instructions = sampledInstructions};
    auto discard = [](StringRef) {};
    SimulatorOptions simulation{
        .checkRaces = false, .print = discard, .counters = &counters, .sample = &taken};
    check(withoutGil([&] { return code->launch(binding.call, simulation); }));
    return py::make_tuple(std::move(counters), taken.share, taken.leastBytes);
  }

  py::object compileOnly(const Invocation &invocation) {
    Binding binding(name, constants);
    Values values = bind(invocation, binding);
    return wrap(select(values, binding.call));
  }

  /// The device, the streams (the launch's first), and each array by its place among the run-time
  /// arguments.
  py::object locate(const Invocation &invocation) {
    std::vector<std::pair<unsigned, Array>> arrays;
    Binding binding(name, constants);
    binding.arrays = &arrays;
    bind(invocation, binding);
    std::vector streams = {reinterpret_cast<uintptr_t>(binding.call.stream)};
    for (Stream other : binding.otherStreams)
      streams.push_back(reinterpret_cast<uintptr_t>(other));
    return py::make_tuple(binding.call.gpu, streams, py::dict(py::cast(std::move(arrays))));
  }

  void forget() {
    kernel.clear();
    guards.clear();
    wrappers.clear();
  }

  /// The objects through which a launcher can be part of a cycle.
  std::array<py::object *, 4> references() { return {&owner, &defaults, &guards, &constants}; }

private:
  Values match(const Invocation &invocation, CallOptions &chosen) const;
  void setOption(Option option, py::handle keyword, py::handle value, CallOptions &chosen) const;
  Values bind(const Invocation &invocation, Binding &binding) const;
  void readGrid(py::handle grid, const Values &values, Call &call) const;
  py::dict byName(const Values &values) const;
  bool guardsHold() const;
  std::shared_ptr<const CompiledKernel> select(const Values &values, const Call &call);
  py::object wrap(const std::shared_ptr<const CompiledKernel> &code);
  static Error runOnGpu(const CompiledKernel &code, const Binding &binding);
  static void finish(const CompiledKernel &code, const Binding &binding);
  static py::object simulate(const CompiledKernel &code, const Call &call);

  py::object owner; ///< The JITFunction.
  py::dict defaults;
  /// Its values are (namespace, name, object): what the compiled code took each outside name to be.
  py::dict guards;
  py::dict constants;
  py::dict positions; ///< Of the parameters, by name.
  py::dict options;
  std::string name;
  CallOptions initialOptions;
  std::vector<Parameter> parameters;
  Kernel kernel;
  DenseMap<const CompiledKernel *, py::object> wrappers;
};

void Launcher::setOption(Option option, py::handle keyword, py::handle value,
                         CallOptions &chosen) const {
  if (value.is_none())
    return;
  auto count = [&] {
    int64_t number = PyIndex_Check(value.ptr()) ? asIndex(value) : -1;
    if (!isUInt<16>(number))
      raise(PyExc_ValueError, std::string(py::str(keyword)) + " of " + name +
                                  " must be a small whole number, not " +
                                  std::string(py::repr(value)));
    return static_cast<uint16_t>(number);
  };
  auto flag = [&] {
    return static_cast<bool>(py::bool_(py::reinterpret_borrow<py::object>(value)));
  };
  switch (option) {
  case Option::NumWarps:
    chosen.numWarps = count();
    break;
  case Option::NumStages:
    chosen.numStages = count();
    break;
  case Option::MaxRegisters:
    chosen.maxRegisters = count();
    break;
  case Option::FpFusion:
    chosen.fuseMultiplyAdd = flag();
    break;
  case Option::Debug:
    chosen.debug |= flag();
    break;
  case Option::Cooperative:
    chosen.cooperative = flag();
    break;
  case Option::Dependent:
    chosen.dependent = flag();
    break;
  case Option::Ignored:
    break;
  }
}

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
    PyObject *option = PyDict_GetItem(options.ptr(), keyword.ptr());
    if (!position && !option)
      raise(PyExc_TypeError,
            name + " has no parameter or option '" + std::string(py::str(keyword)) + "'");
    if (position && std::exchange(values[PyLong_AsSize_t(position)], value))
      raise(PyExc_TypeError,
            name + " was given two values for '" + std::string(py::str(keyword)) + "'");
    if (option)
      setOption(static_cast<Option>(PyLong_AsLong(option)), keyword, value, chosen);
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

bool Launcher::guardsHold() const {
  PyObject *key = nullptr, *guard = nullptr;
  for (Py_ssize_t next = 0; PyDict_Next(guards.ptr(), &next, &key, &guard);) {
    PyObject *space = PyTuple_GET_ITEM(guard, 0), *name = PyTuple_GET_ITEM(guard, 1);
    PyObject *current = PyDict_CheckExact(space) ? PyDict_GetItem(space, name)
                        : PyCell_Check(space)    ? PyCell_GET(space)
                                                 : nullptr;
    if (current != PyTuple_GET_ITEM(guard, 2))
      return owner.attr("_guards").attr("hold")().cast<bool>();
  }
  return true;
}

std::shared_ptr<const CompiledKernel> Launcher::select(const Values &values, const Call &call) {
  if (!guardsHold())
    forget();
  if (std::shared_ptr<const CompiledKernel> code = kernel.find(call))
    return code;

  PythonHost host(owner.attr("_new_host")());

  Binding described(name, constants, &host);
  std::vector<KernelArgument> shapes(parameters.size());
  for (auto [value, parameter, shape] : zip(values, parameters, shapes))
    described.add(parameter, value, &shape);
  PythonSource source(&host, host.encode(owner).handle);
  auto code =
      withoutGil([&] { return kernel.compile(call, std::move(shapes), source, isInterrupted); });
  host.rethrowInterruption();
  return unwrap(std::move(code));
}

py::object Launcher::wrap(const std::shared_ptr<const CompiledKernel> &code) {
  if (auto found = wrappers.find(code.get()); found != wrappers.end())
    return found->second;
  py::object wrapper = owner.attr("_wrap")(std::const_pointer_cast<CompiledKernel>(code));
  return wrappers.try_emplace(code.get(), wrapper).first->second;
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

py::object Launcher::simulate(const CompiledKernel &code, const Call &call) {
  py::module_ settings = py::module_::import("despina._simulation");
  auto [reachable, checkRaces] =
      settings.attr("begin_launch")(code.program.options.target.name())
          .cast<std::pair<std::vector<std::pair<std::string, Array>>, bool>>();
  std::vector<ArrayExtent> arrays;
  for (const auto &[label, array] : reachable)
    arrays.push_back(
        {label, array.pointer.begin, array.pointer.end, -1, bytesOf(array.pointer.type)});

  auto interrupted = [] {
    py::gil_scoped_acquire gil;
    return PyErr_Occurred() || PyErr_CheckSignals() != 0;
  };
  auto print = [&](StringRef text) {
    py::gil_scoped_acquire gil;
    if (!PyErr_Occurred())
      Py_XDECREF(PyObject_CallMethod(settings.ptr(), "write", "O", toPython(text).ptr()));
  };
  std::vector<LineCounters> counters;
  SimulatorOptions simulation{.arrays = arrays,
                              .checkRaces = checkRaces,
                              .interrupted = interrupted,
                              .print = print,
                              .counters = observer ? &counters : nullptr};
  check(withoutGil([&] { return code.launch(call, simulation); }));
  if (PyErr_Occurred())
    throw py::error_already_set();
  return py::cast(std::move(counters));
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
      return (py::handle(self).cast<Launcher &>().*Method)(invocation).release().ptr();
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
      for (py::object *reference : py::handle(self).cast<Launcher &>().references())
        Py_VISIT(reference->ptr());
    return 0;
  };
}

} // namespace

void defineLauncher(py::module_ &module) {
  py::class_<Launcher> type(module, "Launcher", py::custom_type_setup(supportGarbageCollection));
  type.def(py::init<py::object, std::string, std::vector<Launcher::ParameterSpec>, py::dict,
                    py::dict, bool, bool>());
  defineFastMethod<&Launcher::launch>(type, "launch");
  defineFastMethod<&Launcher::sample>(type, "sample");
  defineFastMethod<&Launcher::compileOnly>(type, "compile");
  defineFastMethod<&Launcher::locate>(type, "locate");

  module.def("run_trial", [](const Copies &copies, const py::function &launch) {
    SaveAndRestore during(trial, &copies);
    launch();
  });
  module.def("set_observer", [](py::object next) {
    std::exchange(observer, next.is_none() ? py::handle() : next.release()).dec_ref();
  });
}

} // namespace despina
