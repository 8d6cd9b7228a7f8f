#include "python/native/AheadOfTime.h"

#include "jit/CHeader.h"
#include "jit/FileSource.h"
#include "jit/Kernel.h"
#include "jit/Settings.h"
#include "python/native/PythonHost.h"
#include "runtime/cuda/Gpu.h"

#include <pybind11/stl.h>

using namespace llvm;

namespace despina {
namespace {

/// The first variant speculates. There is a second only if some launches cannot use the first.
class Standalone {
public:
  Standalone(std::string text, std::string path, std::string kernel, const std::string &signature,
             const std::string &arch, uint16_t numWarps, uint16_t numStages, bool overlap,
             bool wideOffsets, bool flatGrid)
      : file(unwrap(SourceFile::parse(std::move(text), std::move(path)))),
        kernel(std::move(kernel)), arguments(unwrap(parseSignature(signature, overlap))) {
    Settings settings = unwrap(Settings::read());
    Target target = Target::parse(arch).value_or(settings.target.value_or(Target()));
    options =
        unwrap(resolveOptions({.numWarps = numWarps, .numStages = numStages}, settings, target));
    options.wideOffsets = wideOffsets;
    options.flatGrid = flatGrid;
    verify = settings.verify;
  }

  std::string arch() const { return options.target.name(); }
  size_t variantCount() { return needsFallback(variant(0).artifact.info) ? 2 : 1; }

  py::object stage(const std::string &name, size_t index) {
    if (name == "tile") {
      FileSource source(file, kernel);
      Compilation compilation(source, verify);
      check(compilation.translate(arguments, options));
      return toPython(compilation.program().text);
    }
    const Variant &chosen = variant(index);
    return toPython(name == "ptx"    ? chosen.artifact.ptx
                    : name == "llvm" ? chosen.stages.llvm
                                     : chosen.stages.scheduled);
  }

  py::list remarks() { return toPython(variant(0).stages.remarks); }
  py::tuple outline() { return toPython(variant(0).stages.outline); }

  py::tuple describe() {
    const KernelInfo &info = variant(0).artifact.info;
    return py::make_tuple(toPython(info.sourceName), info.threads, info.sharedBytes);
  }

  py::object header(const std::string &prefix, const std::vector<std::string> &cubins) {
    std::vector<HeaderVariant> parts;
    for (auto [index, cubin] : enumerate(cubins))
      parts.push_back({&variant(index).artifact.info, cubin});
    return toPython(unwrap(writeCHeader(prefix, arguments, parts)));
  }

private:
  struct Variant {
    Artifact artifact;
    Stages stages;
  };

  const Variant &variant(size_t index) {
    std::optional<Variant> &slot = variants.at(index);
    if (slot)
      return *slot;
    KernelOptions chosen = options;
    chosen.speculate = index == 0;
    FileSource source(file, kernel);
    Compilation compilation(source, verify);
    check(compilation.translate(arguments, chosen));
    Stages stages;
    Artifact artifact = unwrap(compilation.lower(&stages));
    return slot.emplace(Variant{std::move(artifact), std::move(stages)});
  }

  SourceFile file;
  std::string kernel;
  std::vector<KernelArgument> arguments;
  KernelOptions options;
  bool verify = false;
  std::array<std::optional<Variant>, 2> variants;
};

} // namespace

void defineAheadOfTime(py::module_ &module) {
  using namespace py::literals;
  py::class_<Standalone>(module, "Standalone")
      .def(py::init<std::string, std::string, std::string, std::string, std::string, uint16_t,
                    uint16_t, bool, bool, bool>(),
           "text"_a, "path"_a, "kernel"_a, "signature"_a, "arch"_a, "num_warps"_a, "num_stages"_a,
           "overlap"_a, "wide_offsets"_a, "flat_grid"_a)
      .def_property_readonly("arch", &Standalone::arch)
      .def_property_readonly("variants", &Standalone::variantCount)
      .def("stage", &Standalone::stage, "name"_a, "variant"_a = 0)
      .def("remarks", &Standalone::remarks)
      .def("outline", &Standalone::outline)
      .def("describe", &Standalone::describe)
      .def("header", &Standalone::header);
}

} // namespace despina
