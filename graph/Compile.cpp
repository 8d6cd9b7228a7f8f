#include "graph/Compile.h"

#include "graph/ir/Dialect.h"
#include "graph/passes/Passes.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace despina::graph {

void loadDialect(MLIRContext &context) { context.loadDialect<GraphDialect>(); }

FailureOr<Plan> compile(ModuleOp module) {
  PassManager passes(module.getContext(), ModuleOp::getOperationName());
  buildPipeline(passes);
  if (failed(passes.run(module)))
    return failure();
  return Plan::of(module);
}

llvm::Expected<Plan> compile(StringRef text) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  loadDialect(context);
  std::string problems;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    llvm::raw_string_ostream(problems)
        << diagnostic.getLocation() << ": error: " << diagnostic << "\n";
  });
  if (OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text, &context))
    if (FailureOr<Plan> plan = compile(*module); succeeded(plan))
      return std::move(*plan);
  return llvm::createStringError(problems);
}

void print(const Plan &plan, raw_ostream &os) {
  os << plan.source << "\n";
  for (const Plan::Step &step : plan.steps)
    if (step.call)
      os << "# call " << *step.call << "\n";
    else
      os << llvm::formatv("# {0}[{1}]({2}), {3} warps, {4:f1} us\n", step.kernel, step.grid,
                          llvm::join(step.buffers, ", "), step.warps, step.microseconds);
}

} // namespace despina::graph
