// Drives the frontend, the passes and code generation for one kernel. Whatever goes wrong in them,
// a crash included, comes back as an error.

#pragma once

#include "ir/Options.h"
#include "jit/Artifact.h"
#include "jit/Outline.h"

#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"

#include <atomic>

namespace despina {

struct KernelArgument;

/// Where a kernel comes from: a Python function, or a kernel file.
class Source {
public:
  virtual ~Source() = default;

  virtual llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
  translate(mlir::MLIRContext &context, llvm::ArrayRef<KernelArgument> arguments,
            const KernelOptions &options) = 0;
  /// A line of the user's code, for messages; empty for any other file.
  virtual std::string line(llvm::StringRef file, unsigned number) = 0;
};

/// A fault of the compiler's own.
class InternalError : public llvm::ErrorInfo<InternalError> {
public:
  static inline char ID = 0;

  InternalError(std::string text, std::string reproducer)
      : text(std::move(text)), reproducer(std::move(reproducer)) {}

  void log(llvm::raw_ostream &os) const override { os << "internal compiler error: " << text; }
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

  std::string text;
  std::string reproducer; ///< Input for despina-opt; empty if the frontend failed.
};

/// What the frontend made of a kernel. Its text holds everything that shapes the code (callees,
/// captured constants, facts about the arguments, options and target), so it is the cache's key.
struct TileProgram {
  std::string text;
  KernelOptions options;
};

/// What a pass said about a line of the user's code.
struct Remark {
  std::string file;
  unsigned line = 0;
  std::string text;
  llvm::StringRef kind; ///< One of `kRemarkKinds`.
};

/// A compilation's intermediate results, which a launch has no use for.
struct Stages {
  std::string scheduled;
  std::string llvm;
  std::vector<Remark> remarks;
  Outline outline;
};

class Compilation {
public:
  /// With `verify`, the IR is verified after every pass.
  Compilation(Source &source, bool verify);
  ~Compilation();

  llvm::Error translate(llvm::ArrayRef<KernelArgument> arguments, const KernelOptions &options);
  /// Starts from the result of an earlier `translate` instead.
  llvm::Error resume(const TileProgram &earlier);
  const TileProgram &program() const { return translated; }
  mlir::ModuleOp ir() const { return *module; }

  /// Runs the rest of the compiler, once.
  llvm::Expected<Artifact> lower(Stages *stages = nullptr);
  /// From any thread: makes `lower` fail once the pass that is running has ended.
  void cancel() { isCancelled = true; }

private:
  llvm::Error guarded(llvm::function_ref<llvm::Error()> work);
  llvm::Error diagnosed(Stages *stages, llvm::function_ref<mlir::LogicalResult()> work);

  Source &source;
  bool verify;
  std::atomic<bool> isCancelled = false;
  std::unique_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  TileProgram translated;
};

} // namespace despina
