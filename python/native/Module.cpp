// The extension module `despina._native`. Its types are described in despina/_native.pyi.

#include "jit/Kernel.h"
#include "jit/Settings.h"
#include "passes/Pipeline.h"
#include "python/native/AheadOfTime.h"
#include "python/native/Arrays.h"
#include "python/native/Graphs.h"
#include "python/native/Launcher.h"
#include "python/native/Model.h"
#include "python/native/PythonHost.h"
#include "runtime/cuda/Gpu.h"

#include <pybind11/stl.h>

using namespace llvm;

namespace despina {
namespace {

Stream toStream(uintptr_t handle) { return reinterpret_cast<Stream>(handle); }

void defineArray(py::module_ &module) {
  auto setType = [](Array &array, const std::string &name) {
    std::optional<ScalarType> type = parseScalarType(name);
    if (!type)
      raise(PyExc_TypeError, "kernels have no element type " + name);
    array.pointer.type = *type;
  };
  py::class_<Array>(module, "Array")
      .def(py::init([=](uint64_t address, const std::string &type, int device) {
        Array array{.device = device};
        array.pointer.bits = address;
        setType(array, type);
        return array;
      }))
      .def_static("read",
                  [](py::handle object) {
                    Array array;
                    return readArray(object, array) ? std::optional(array) : std::nullopt;
                  })
      .def_static("from_capsule", readDLPackCapsule)
      .def("copy", [](const Array &array) { return array; })
      .def("set_extent",
           [](Array &array, const std::vector<int64_t> &shape,
              const std::optional<std::vector<int64_t>> &strides, int64_t strideBytes,
              int64_t elementBytes) {
             if (strides && strides->size() != shape.size())
               raise(PyExc_TypeError, "its shape and its strides differ in length");
             array.setExtent(shape, strides ? strides->data() : nullptr, strideBytes, elementBytes);
           })
      .def("set_stream", [](Array &array, uintptr_t stream) { array.stream = toStream(stream); })
      .def_property(
          "type", [](const Array &array) { return nameOf(array.pointer.type); }, setType)
      .def_property(
          "read_only", [](const Array &array) { return array.pointer.isReadOnly; },
          [](Array &array, bool value) { array.pointer.isReadOnly = value; })
      .def_property_readonly("element_bytes",
                             [](const Array &a) { return bytesOf(a.pointer.type); })
      .def_property_readonly("extent",
                             [](const Array &array) {
                               const CallArgument &pointer = array.pointer;
                               return pointer.hasExtent()
                                          ? std::optional(std::pair(pointer.begin, pointer.end))
                                          : std::nullopt;
                             })
      .def_readonly("has_gaps", &Array::hasGaps)
      .def_property(
          "tensor", [](const Array &array) { return array.tensor ? array.tensor : py::none(); },
          [](Array &array, py::object tensor) { array.tensor = std::move(tensor); })
      .def_property_readonly("address", [](const Array &array) { return array.pointer.bits; })
      .def_readonly("device", &Array::device);
}

py::dict describe(const CompiledKernel &code) {
  const KernelInfo &info = code.artifact.info;
  const KernelOptions &options = code.program.options;
  const KernelResources &resources = code.loaded->resources();
  py::list written;
  for (const ArgumentInfo &argument : info.arguments)
    written.append(argument.isTarget);
  using namespace py::literals;
  return py::dict("name"_a = toPython(info.sourceName), "entry"_a = info.entry,
                  "hash"_a = code.cacheKey, "from_disk"_a = code.wasCached,
                  "arch"_a = options.target.name(), "device"_a = code.device.properties().name,
                  "simulated"_a = code.device.properties().isSimulator,
                  "num_warps"_a = options.numWarps, "num_stages"_a = options.numStages,
                  "threads"_a = info.threads, "shared"_a = info.sharedBytes,
                  "num_ctas"_a = info.clusterSize, "programs_per_block"_a = info.programsPerBlock,
                  "persistent"_a = info.gridMode == GridMode::Persistent,
                  "registers"_a = resources.registers, "spill_bytes"_a = resources.spillBytes,
                  "blocks_per_multiprocessor"_a = resources.blocksPerMultiprocessor,
                  "written"_a = py::tuple(written), "writes_elsewhere"_a = info.hasOtherTargets);
}

/// Compiles the kernel again, keeping what a launch throws away.
py::tuple recoverStages(const CompiledKernel &code) {
  auto lower = [program = code.program](Compilation &compilation) -> Expected<Stages> {
    Stages stages;
    if (Error error = compilation.resume(program))
      return error;
    if (Error error = compilation.lower(&stages).takeError())
      return error;
    return stages;
  };
  Stages stages = unwrap(withoutGil([&] {
    ForkBarrier barrier;
    PythonSource source;
    return BackgroundCompilation(source, /*verify=*/false).run<Stages>(lower, isInterrupted);
  }));
  return py::make_tuple(toPython(stages.scheduled), toPython(stages.llvm), toPython(stages.remarks),
                        toPython(stages.outline));
}

void defineCode(py::module_ &module) {
  py::class_<CompiledKernel, std::shared_ptr<CompiledKernel>>(module, "Code")
      .def("describe", describe)
      .def("stages", recoverStages)
      .def("tile", [](const CompiledKernel &code) { return toPython(code.program.text); })
      .def("ptx", [](const CompiledKernel &code) { return toPython(code.artifact.ptx); });

  py::class_<LineCounters>(module, "LineCounters")
      .def_readonly("file", &LineCounters::file)
      .def_readonly("line", &LineCounters::line)
      .def_readonly("instructions", &LineCounters::instructions)
      .def_readonly("flops", &LineCounters::flops)
      .def_readonly("tensor_flops", &LineCounters::tensorFlops)
      .def_readonly("global_load_bytes", &LineCounters::globalLoadBytes)
      .def_readonly("global_store_bytes", &LineCounters::globalStoreBytes)
      .def_readonly("global_requests", &LineCounters::globalRequests)
      .def_readonly("global_sectors", &LineCounters::globalSectors)
      .def_readonly("global_ideal_sectors", &LineCounters::globalIdealSectors)
      .def_readonly("shared_requests", &LineCounters::sharedRequests)
      .def_readonly("shared_bank_conflicts", &LineCounters::sharedBankConflicts);
}

/// A mark in a stream's work.
struct Event {
  Event(Gpu &gpu, uintptr_t stream) : gpu(gpu), handle(unwrap(gpu.recordEvent(toStream(stream)))) {}
  Event(const Event &) = delete;
  ~Event() { gpu.destroyEvent(handle); }

  Gpu &gpu;
  CUevent handle;
};

void defineGpu(py::module_ &module) {
  py::class_<Gpu, std::unique_ptr<Gpu, py::nodelete>>(module, "Gpu")
      .def_static(
          "get", [](int ordinal) { return &unwrap(Gpu::get(ordinal)); },
          py::return_value_policy::reference)
      .def_static("name_of", [](int ordinal) { return unwrap(Gpu::nameOf(ordinal)); })
      .def_static("count", [] { return unwrap(Gpu::count()); })
      .def_static("current", [] { return unwrap(Gpu::currentOrdinal()); })
      .def_property_readonly("name", [](const Gpu &gpu) { return gpu.properties().name; })
      .def_property_readonly("capability",
                             [](const Gpu &gpu) { return gpu.properties().computeCapability; })
      .def_property_readonly("driver_version", &Gpu::driverVersion)
      .def("attribute",
           [](const Gpu &gpu, int which) {
             return unwrap(gpu.attribute(static_cast<CUdevice_attribute>(which)));
           })
      .def("allocate", [](Gpu &gpu, uint64_t bytes) { return unwrap(gpu.allocate(bytes)); })
      .def("release",
           [](Gpu &gpu, uint64_t address) {
             check(withoutGil([&] { return gpu.release(address); }));
           })
      .def("copy",
           [](Gpu &gpu, uint64_t to, uint64_t from, uint64_t bytes, uintptr_t stream) {
             check(withoutGil([&] { return gpu.copy(to, from, bytes, toStream(stream)); }));
           })
      .def("clear",
           [](Gpu &gpu, uint64_t address, uint64_t bytes, uintptr_t stream) {
             check(withoutGil([&] { return gpu.clear(address, bytes, toStream(stream)); }));
           })
      .def("synchronize",
           [](Gpu &gpu, uintptr_t stream) {
             check(withoutGil([&] { return gpu.synchronize(toStream(stream)); }));
           })
      .def("is_capturing",
           [](Gpu &gpu, uintptr_t stream) { return unwrap(gpu.isCapturing(toStream(stream))); });

  module.attr("unwritten_word") = unwrittenWord;
  module.def("optional_passes", [] {
    return std::vector<std::string>(optionalPasses().begin(), optionalPasses().end());
  });
  module.def("describe_simulator", [] {
    Target target = unwrap(Settings::read()).target.value_or(Target());
    const DeviceProperties &device = simulatorFor(target).properties();
    return std::tuple(device.computeCapability, device.multiprocessors, device.sharedBytesPerBlock);
  });

  py::class_<Event>(module, "Event")
      .def(py::init<Gpu &, uintptr_t>())
      .def("milliseconds_since", [](const Event &stop, const Event &start) {
        return unwrap(
            withoutGil([&] { return stop.gpu.millisecondsBetween(start.handle, stop.handle); }));
      });
}

void registerForkHandlers() {
  using namespace py::literals;
  // A compilation that is in progress may need the GIL to end.
  auto pause = [] {
    withoutGil([] {
      pauseCompilations();
      return true;
    });
  };
  py::module_::import("os").attr("register_at_fork")(
      "before"_a = py::cpp_function(pause),
      "after_in_parent"_a = py::cpp_function([] { resumeCompilations(/*isChild=*/false); }),
      "after_in_child"_a = py::cpp_function([] { resumeCompilations(/*isChild=*/true); }));
}

void defineCache(py::module_ &module) {
  module.def("cache_directory", [] { return toPython(unwrap(Settings::read()).cache.directory); });
  module.def("cache_read", [](const std::string &description) {
    return unwrap(Settings::read()).cache.read(DiskCache::keyFor(description));
  });
  module.def("cache_write", [](const std::string &description, const std::string &contents) {
    unwrap(Settings::read()).cache.write(DiskCache::keyFor(description), contents);
  });
}

} // namespace
} // namespace despina

PYBIND11_MODULE(_native, module) {
  module.attr("version") = DESPINA_VERSION;
  despina::defineArray(module);
  despina::defineCode(module);
  despina::defineGpu(module);
  despina::defineCache(module);
  despina::defineModel(module);
  despina::defineLauncher(module);
  despina::defineAheadOfTime(module);
  despina::defineGraphs(module);
  despina::registerForkHandlers();
}
