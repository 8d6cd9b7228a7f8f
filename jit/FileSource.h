// One kernel of a kernel file, as a source for the compiler.

#pragma once

#include "frontend/Frontend.h"
#include "jit/Compiler.h"

namespace despina {

/// A parsed kernel file, with its text for messages.
struct SourceFile {
  static llvm::Expected<SourceFile> parse(std::string text, std::string path);

  std::string text;
  std::string path;
  std::unique_ptr<KernelFile> parsed;
};

class FileSource final : public Source {
public:
  FileSource(const SourceFile &file, llvm::StringRef kernel) : file(file), kernel(kernel) {}

  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
  translate(mlir::MLIRContext &context, llvm::ArrayRef<KernelArgument> arguments,
            const KernelOptions &options) override {
    return file.parsed->compile(context, kernel, arguments, options);
  }
  std::string line(llvm::StringRef path, unsigned number) override;

private:
  const SourceFile &file;
  llvm::StringRef kernel;
};

} // namespace despina
