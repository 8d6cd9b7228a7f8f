// Kernel source or IR in, any passes, any stage out. This is what the lit tests run.
//
//   despina-opt add.py --signature "*fp32:16, *fp32:16, i32, 1024" --emit ptx
//   despina-opt loop.mlir --passes hoist,cse

#include "codegen/Codegen.h"
#include "frontend/Frontend.h"
#include "graph/Compile.h"
#include "ir/Dialect.h"
#include "passes/Passes.h"
#include "passes/Pipeline.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Support/ToolUtilities.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace despina;
namespace cl = llvm::cl;

namespace {

enum class Stage : uint8_t { Tile, Scheduled, Llvm, Ptx, Plan };

cl::OptionCategory category("Options of despina-opt");
const cl::cat ours(category);

cl::opt<std::string> inputPath(cl::Positional, cl::desc("<kernel.py or IR>"), cl::init("-"), ours);
cl::opt<std::string> kernelName("kernel", cl::desc("The kernel; the last by default"), ours);
cl::opt<bool> eachKernel("each-kernel", cl::desc("Take each kernel not named _*, in turn"), ours);
cl::opt<std::string> signature("signature", cl::desc("The kernel's arguments"), ours);
cl::opt<bool> overlap("overlap", cl::desc("Pointer arguments may overlap"), ours);
cl::opt<std::string> passList("passes", cl::desc("Run these in place of the pipeline"), ours);
cl::opt<Stage> stage("emit", cl::desc("The stage to print"), ours,
                     cl::values(clEnumValN(Stage::Tile, "tile", "the IR after --passes (default)"),
                                clEnumValN(Stage::Scheduled, "scheduled", "after the pipeline"),
                                clEnumValN(Stage::Llvm, "llvm", "optimized LLVM IR"),
                                clEnumValN(Stage::Ptx, "ptx", "PTX"),
                                clEnumValN(Stage::Plan, "plan", "the kernels of a graph")));
cl::opt<std::string> arch("arch", cl::desc("The target, such as sm_80 or sm_90a"), ours);
cl::opt<unsigned> numWarps("num-warps", ours);
cl::opt<unsigned> numStages("num-stages", ours);
cl::list<std::string> disabled("disable", cl::desc("Passes to leave out"), cl::CommaSeparated,
                               ours);
cl::opt<bool> wideOffsets("wide-offsets", cl::desc("An array is past 2^30 elements"), ours);
cl::opt<bool> flatGrid("flat-grid", cl::desc("The grid is past the hardware's limits"), ours);
cl::opt<std::string> crowding("crowding", cl::desc("alone, sparse, ordinary or crowded"), ours);
cl::opt<bool> noSpeculation("no-speculation", cl::desc("Require nothing of the launch"), ours);
cl::opt<bool> tf32("tf32", cl::desc("A float32 dot is tf32 by default"), ours);
cl::opt<bool> checkAssertions("check-assertions", cl::desc("The GPU checks assertions"), ours);
cl::opt<bool> showRemarks("remarks", cl::desc("Print the passes' remarks"), ours);
cl::opt<bool> splitInput("split-input-file", cl::desc("Take each `// -----` part alone"), ours);
cl::opt<bool> verifyDiagnostics("verify-diagnostics", cl::desc("Check expected-* lines"), ours);

/// Flags override what the IR states.
KernelOptions applyFlags(KernelOptions options) {
  options.target = Target::parse(arch).value_or(options.target);
  if (numWarps)
    options.numWarps = numWarps;
  if (numStages)
    options.numStages = numStages;
  llvm::append_range(options.disabled, disabled);
  options.wideOffsets |= wideOffsets;
  options.flatGrid |= flatGrid;
  options.crowding = parseCrowding(crowding).value_or(options.crowding);
  options.speculate &= !noSpeculation;
  options.tf32ByDefault |= tf32;
  options.debug |= checkAssertions;
  return options;
}

llvm::Expected<OwningOpRef<ModuleOp>> compileSource(StringRef text, MLIRContext &context) {
  auto file = KernelFile::parse(text, inputPath);
  if (!file)
    return file.takeError();
  auto arguments = parseSignature(signature, overlap);
  if (!arguments)
    return arguments.takeError();
  return (*file)->compile(context, kernelName, *arguments, applyFlags({}));
}

OwningOpRef<ModuleOp> read(llvm::SourceMgr &sources, MLIRContext &context) {
  if (!StringRef(inputPath).ends_with_insensitive(".py")) {
    OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
    if (module)
      applyFlags(KernelOptions::of(*module)).attachTo(*module);
    return module;
  }
  auto module = compileSource(sources.getMemoryBuffer(1)->getBuffer(), context);
  if (module)
    return failed(verify(**module)) ? nullptr : std::move(*module);
  llvm::errs() << llvm::toString(module.takeError()) << "\n";
  return nullptr;
}

LogicalResult run(llvm::SourceMgr &sources, MLIRContext &context, raw_ostream &os) {
  ScopedDiagnosticHandler quiet(&context, [](Diagnostic &diagnostic) {
    return success(diagnostic.getSeverity() == DiagnosticSeverity::Remark && !showRemarks);
  });
  OwningOpRef<ModuleOp> module = read(sources, context);
  if (!module)
    return failure();
  if (stage == Stage::Plan) {
    FailureOr<graph::Plan> plan = graph::compile(*module);
    if (succeeded(plan))
      graph::print(*plan, os);
    return plan;
  }

  PassManager passes(&context, ModuleOp::getOperationName());
  if (failed(applyPassManagerCLOptions(passes)))
    return failure();
  if (passList.getNumOccurrences()) {
    if (failed(parsePassPipeline(passList, passes)))
      return failure();
  } else if (stage != Stage::Tile) {
    buildPipeline(passes, KernelOptions::of(*module));
    passes.addPass(createReport());
  }
  if (failed(passes.run(*module)))
    return failure();

  if (stage == Stage::Tile || stage == Stage::Scheduled) {
    module->print(os);
    return success();
  }
  FailureOr<GeneratedCode> code = generateCode(*module, stage == Stage::Llvm);
  if (failed(code))
    return failure();
  os << (stage == Stage::Llvm ? code->llvm : code->ptx);
  return success();
}

LogicalResult processPart(std::unique_ptr<llvm::MemoryBuffer> part, raw_ostream &os) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<tile::TileDialect>();
  graph::loadDialect(context);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(part->getBuffer(), part->getBufferIdentifier()), {});
  if (!verifyDiagnostics) {
    SourceMgrDiagnosticHandler handler(sources, &context);
    return run(sources, context, os);
  }
  SourceMgrDiagnosticVerifierHandler handler(sources, &context);
  (void)run(sources, context, os);
  return handler.verify();
}

LogicalResult processEachKernel(const llvm::MemoryBuffer &input) {
  auto file = KernelFile::parse(input.getBuffer(), inputPath);
  if (!file) {
    llvm::errs() << llvm::toString(file.takeError()) << "\n";
    return failure();
  }
  bool isFine = true;
  for (const std::string &name : (*file)->kernels()) {
    kernelName = name;
    if (!name.starts_with("_"))
      isFine &= succeeded(processPart(llvm::MemoryBuffer::getMemBuffer(input), llvm::outs()));
  }
  return success(isFine);
}

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  registerTilePasses();
  graph::registerPasses();
  registerPass([] { return createCSEPass(); });
  registerPass([] { return createCanonicalizerPass(); });
  registerAsmPrinterCLOptions();
  registerPassManagerCLOptions();
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, "Runs any part of the Despina compiler\n");

  if (!crowding.empty() && !parseCrowding(crowding)) {
    llvm::errs() << "error: unknown crowding '" << crowding << "'; the targets are "
                 << Target::choices() << "\n";
    return 1;
  }
  if (!arch.empty() && !Target::parse(arch)) {
    llvm::errs() << "error: unknown target '" << arch << "'; see --help\n";
    return 1;
  }
  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> input = openInputFile(inputPath, &problem);
  if (!input) {
    llvm::errs() << "error: " << problem << "\n";
    return 1;
  }
  if (eachKernel)
    return failed(processEachKernel(*input));
  StringRef marker = splitInput ? kDefaultSplitMarker : "";
  return failed(splitAndProcessBuffer(std::move(input), processPart, llvm::outs(), marker, marker));
}
