// The frontend's host, when kernels are Python functions. The answers come from `Host` in
// despina/_host.py; this carries them across, and takes the GIL for each question.

#pragma once

#include "frontend/Host.h"
#include "jit/Compiler.h"
#include "python/native/Errors.h"

namespace despina {

class PythonHost final : public Host {
public:
  explicit PythonHost(py::object host) : host(std::move(host)) {}

  /// The caller holds the GIL.
  HostValue encode(py::handle object) const;

  llvm::Expected<FunctionSource> source(HostHandle function) override;
  llvm::Expected<std::optional<HostValue>> lookup(HostHandle function,
                                                  llvm::StringRef name) override;
  llvm::Expected<std::optional<HostValue>> attribute(HostHandle object,
                                                     llvm::StringRef name) override;
  llvm::Expected<HostValue> call(const HostValue &function, llvm::ArrayRef<HostValue> arguments,
                                 llvm::ArrayRef<std::string> keywords) override;
  std::vector<std::string> visibleNames(HostHandle function) override;
  void print(llvm::StringRef line) override;

  /// Files the guards of the answers so far, once the frontend has made IR from them.
  llvm::Error finish();
  bool hasFinished = false;

  /// Throws a KeyboardInterrupt or the like that arrived during a question. The caller holds the
  /// GIL.
  void rethrowInterruption();

private:
  template <typename Question>
  auto ask(Question question) -> llvm::Expected<decltype(question())>;

  py::object host;
  std::optional<py::error_already_set> interruption;
};

/// A list of (file, line, text).
py::list toPython(llvm::ArrayRef<Remark> remarks);
/// As despina/_explain/outline.py reads it.
py::tuple toPython(const Outline &outline);

/// A @jit function. Without a host, it only gives lines for messages.
class PythonSource final : public Source {
public:
  explicit PythonSource(PythonHost *host = nullptr, HostHandle function = 0)
      : host(host), function(function) {}

  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
  translate(mlir::MLIRContext &context, llvm::ArrayRef<KernelArgument> arguments,
            const KernelOptions &options) override;
  std::string line(llvm::StringRef file, unsigned number) override;

private:
  PythonHost *host;
  HostHandle function;
};

} // namespace despina
