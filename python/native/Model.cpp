#include "python/native/Model.h"

#include "analysis/Forecast.h"
#include "passes/Pipeline.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

#include <pybind11/stl.h>

#include <map>

namespace py = pybind11;
using namespace mlir;
using namespace despina;

static py::dict describe(Target target) {
  using namespace py::literals;
  return py::dict("name"_a = target.name(), "capability"_a = target->capability,
                  "resident_warps"_a = target->limits.warps,
                  "products"_a = target->rates.peakProducts,
                  "multiply_adds"_a = target->rates.multiplyAdds);
}

static py::dict forecast(const std::string &tile, std::array<int64_t, 3> grid,
                         const std::map<std::string, int64_t> &integers, double arrayBytes,
                         unsigned multiprocessors) {
  using namespace py::literals;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<tile::TileDialect>();
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(tile, &context);
  PassManager passes(&context, ModuleOp::getOperationName(), PassManager::Nesting::Implicit);
  if (module)
    buildPipeline(passes, KernelOptions::of(*module));
  if (!module || failed(passes.run(*module)))
    throw py::value_error("the text is not the tile IR of a kernel that compiles");

  LaunchFacts launch{grid, DenseMap<unsigned, int64_t>(), arrayBytes, multiprocessors};
  func::FuncOp kernel = tile::kernelOf(*module);
  for (unsigned number = 0; number < kernel.getNumArguments(); ++number)
    if (auto name = kernel.getArgAttrOfType<StringAttr>(number, attr::kName);
        name && integers.contains(name.str()))
      launch.integers[number] = integers.at(name.str());
  Forecast forecast(*module, &launch);
  const Resources &resources = forecast.resources;
  return py::dict("microseconds"_a = forecast.microseconds,
                  "bound"_a = forecast.program.cause().str(), "shared"_a = resources.sharedBytes,
                  "registers"_a = resources.registers, "spilled"_a = resources.spilled,
                  "blocks"_a = resources.blocks, "warps"_a = resources.warps);
}

void despina::defineModel(py::module_ &module) {
  module.def("targets", [] {
    py::list all;
    for (const Architecture &row : Target::all())
      all.append(describe(*Target::parse(row.name)));
    return all;
  });
  module.def("target_for", [](unsigned capability) {
    return describe(Target::forDevice(capability).value_or(Target()));
  });
  module.def("forecast", forecast);
}
