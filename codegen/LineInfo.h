// Carries source locations into the PTX's `.file` and `.loc` directives, which the simulator and
// profilers read. It adds no other debug information, since that would slow the machine code.

#pragma once

#include "mlir/IR/Location.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/IR/DebugLoc.h"

#include <memory>

namespace llvm {
class DIBuilder;
class DIScope;
class DISubprogram;
class Function;
class Module;
} // namespace llvm

namespace despina {

class LineInfo {
public:
  LineInfo(llvm::Module &module, llvm::StringRef name, mlir::Location kernel);
  ~LineInfo();

  /// Of inlined code, the innermost place.
  llvm::DebugLoc locate(mlir::Location location);
  void finish(llvm::Function &entry);

private:
  std::unique_ptr<llvm::DIBuilder> builder;
  llvm::DISubprogram *subprogram = nullptr;
  llvm::StringMap<llvm::DIScope *> files;
  llvm::DenseMap<mlir::Location, llvm::DILocation *> places;
};

} // namespace despina
