// From LLVM IR to PTX.

#pragma once

#include "ir/Options.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <string>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace despina {

/// Compiles one module, which it owns.
class Backend {
public:
  explicit Backend(const Target &target);
  ~Backend();

  /// Empty at first, and set up for the target.
  llvm::Module &module() { return *llvmModule; }

  /// Links, optimizes and returns the PTX. `optimized`, unless null, gets the LLVM IR it came from.
  llvm::Expected<std::string> compile(llvm::Function &entry, std::string *optimized);

private:
  void optimize(llvm::Function &entry);

  Target target;
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::Module> llvmModule;
  std::string errors;
};

} // namespace despina
