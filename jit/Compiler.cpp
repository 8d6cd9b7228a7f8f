#include "jit/Compiler.h"

#include "codegen/Codegen.h"
#include "frontend/Frontend.h"
#include "ir/Dialect.h"
#include "ir/Remarks.h"
#include "jit/CrashGuard.h"
#include "passes/Passes.h"
#include "passes/Pipeline.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/BuryPointer.h"

using namespace mlir;
using llvm::Error;
using llvm::Expected;

namespace despina {
namespace {

/// A place in the user's code.
struct Frame {
  std::string file;
  unsigned line;
  unsigned column;
  std::string text;

  /// A message about this place, with the line and a caret.
  std::string render(const Twine &message) const {
    size_t indent = text.size() - StringRef(text).ltrim().size();
    return llvm::formatv("{0}:{1}:{2}: {3}\n    {4}\n    {5}^", file, line, column, message.str(),
                         StringRef(text).trim(),
                         std::string(column > indent ? column - indent - 1 : 0, ' '));
  }
};

/// The chain of calls that leads to `loc`, innermost first, without the prelude's part of it.
void collectFrames(Location loc, Source &source, std::vector<Frame> &frames) {
  if (auto call = dyn_cast<CallSiteLoc>(loc)) {
    collectFrames(call.getCallee(), source, frames);
    collectFrames(call.getCaller(), source, frames);
  } else if (auto name = dyn_cast<NameLoc>(loc)) {
    collectFrames(name.getChildLoc(), source, frames);
  } else if (auto fused = dyn_cast<FusedLoc>(loc); fused && !fused.getLocations().empty()) {
    collectFrames(fused.getLocations().front(), source, frames);
  } else if (auto place = dyn_cast<FileLineColRange>(loc)) {
    std::string text = source.line(place.getFilename(), place.getStartLine());
    if (!text.empty())
      frames.push_back({place.getFilename().str(), place.getStartLine(), place.getStartColumn(),
                        std::move(text)});
  }
}

/// MLIR words its complaints about invalid IR this way; a message for the user names no op.
bool isAboutIR(StringRef message) { return message.starts_with("'") && message.contains("' op "); }

std::string print(ModuleOp module, bool withLocations) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os, OpPrintingFlags().assumeVerified().enableDebugInfo(withLocations));
  return text;
}

} // namespace

Compilation::Compilation(Source &source, bool verify)
    : source(source), verify(verify),
      context(std::make_unique<MLIRContext>(MLIRContext::Threading::DISABLED)) {
  context->printOpOnDiagnostic(false);
  context->loadDialect<tile::TileDialect>();
  context->registerActionHandler([this](function_ref<void()> run, const tracing::Action &action) {
    if (!isCancelled || !isa<PassExecutionAction>(action))
      run();
  });
}

Compilation::~Compilation() = default;

Error Compilation::guarded(function_ref<Error()> work) {
  std::optional<Error> outcome;
  std::optional<std::string> crash = runGuarded([&] { outcome = work(); });
  if (outcome)
    return std::move(*outcome);
  // The IR may be in any state, so it is not even destroyed.
  llvm::BuryPointer(module.release().getOperation());
  llvm::BuryPointer(std::move(context));
  return llvm::make_error<InternalError>(crash.value_or(""), translated.text);
}

Error Compilation::diagnosed(Stages *stages, function_ref<LogicalResult()> work) {
  std::optional<Error> firstError;
  ScopedDiagnosticHandler handler(context.get(), [&](Diagnostic &diagnostic) {
    bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error;
    if (isError ? firstError.has_value() : !stages)
      return;
    std::vector<Frame> frames;
    collectFrames(diagnostic.getLocation(), source, frames);
    std::string message = diagnostic.str();
    if (!isError) {
      stages->remarks.push_back(
          frames.empty() ? Remark{"", 0, message, kindOf(diagnostic)}
                         : Remark{frames[0].file, frames[0].line, message, kindOf(diagnostic)});
      return;
    }
    std::string text = frames.empty() ? message : frames[0].render("error: " + message);
    for (Diagnostic &note : diagnostic.getNotes())
      text += "\nnote: " + note.str();
    for (size_t i = 1; i < frames.size(); ++i)
      text += "\n" + frames[i].render("note: called from here");
    if (isAboutIR(message))
      firstError = llvm::make_error<InternalError>(text, translated.text);
    else if (frames.empty())
      firstError = llvm::make_error<SourceError>("error: " + text, "", 0, 0);
    else
      firstError =
          llvm::make_error<SourceError>(text, frames[0].file, frames[0].line, frames[0].column);
  });
  bool ok = succeeded(work());
  if (firstError)
    return std::move(*firstError);
  return ok ? Error::success()
            : llvm::make_error<InternalError>("a pass failed and gave no reason", translated.text);
}

Error Compilation::translate(ArrayRef<KernelArgument> arguments, const KernelOptions &options) {
  return guarded([&]() -> Error {
    if (Error error = source.translate(*context, arguments, options).moveInto(module))
      return error;
    options.attachTo(*module);
    if (verify)
      if (Error error = diagnosed(nullptr, [&] { return mlir::verify(*module); }))
        return error;
    translated = {print(*module, /*withLocations=*/true), options};
    return Error::success();
  });
}

Error Compilation::resume(const TileProgram &earlier) {
  translated = earlier;
  return guarded([&] {
    return diagnosed(nullptr, [&] {
      module = parseSourceString<ModuleOp>(earlier.text, context.get());
      return success(static_cast<bool>(module));
    });
  });
}

Expected<Artifact> Compilation::lower(Stages *stages) {
  Artifact artifact;
  auto work = [&]() -> LogicalResult {
    PassManager passes(context.get(), ModuleOp::getOperationName(), PassManager::Nesting::Implicit);
    passes.enableVerifier(verify);
    buildPipeline(passes, translated.options);
    if (stages)
      passes.addPass(createReport());
    if (failed(passes.run(*module)) || isCancelled)
      return failure();
    if (stages) {
      stages->scheduled = print(*module, /*withLocations=*/false);
      stages->outline = Outline::of(*module);
    }
    FailureOr<GeneratedCode> code = generateCode(*module, /*keepLlvm=*/stages != nullptr);
    if (failed(code))
      return failure();
    if (stages)
      stages->llvm = std::move(code->llvm);
    auto asked = attr::kCrowdingQuestions.of((*module));
    artifact = {std::move(code->ptx), std::move(code->info), unsigned(asked.value_or(0))};
    return success();
  };
  if (Error error = guarded([&] { return diagnosed(stages, work); }))
    return error;
  return artifact;
}

} // namespace despina
