#include "codegen/Codegen.h"

#include "codegen/Backend.h"
#include "codegen/Emitter.h"

using namespace mlir;
using namespace despina;

FailureOr<GeneratedCode> despina::generateCode(ModuleOp module, bool keepLlvm) {
  Backend backend(KernelOptions::of(module).target);
  GeneratedCode code;
  llvm::Function *entry = nullptr;
  {
    Emitter emitter(module, backend.module());
    entry = emitter.emitKernel();
    code.info = std::move(emitter.info());
  }
  if (!entry)
    return failure();
  llvm::Expected<std::string> ptx = backend.compile(*entry, keepLlvm ? &code.llvm : nullptr);
  if (!ptx)
    return emitError(tile::kernelOf(module).getLoc()) << llvm::toString(ptx.takeError());
  code.ptx = std::move(*ptx);
  return code;
}
