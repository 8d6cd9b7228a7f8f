#include "codegen/LineInfo.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace despina;

/// ptxas ends a string at the first double quote, even an escaped one.
static llvm::DIFile *fileNamed(llvm::DIBuilder &builder, StringRef path) {
  std::string name = path.str();
  std::ranges::replace(name, '"', '\'');
  return builder.createFile(name, "");
}

LineInfo::LineInfo(llvm::Module &module, StringRef name, Location kernel)
    : builder(std::make_unique<llvm::DIBuilder>(module)) {
  auto place = kernel->findInstanceOf<FileLineColRange>();
  StringRef path = place ? place.getFilename().strref() : "unknown";
  unsigned line = place ? place.getStartLine() : 0;
  llvm::DIFile *file = fileNamed(*builder, path);
  builder->createCompileUnit(llvm::dwarf::DW_LANG_C, file, "despina", /*isOptimized=*/true, "", 0,
                             "", llvm::DICompileUnit::DebugDirectivesOnly);
  subprogram = builder->createFunction(
      file, name, name, file, line,
      builder->createSubroutineType(builder->getOrCreateTypeArray({})), line,
      llvm::DINode::FlagZero,
      llvm::DISubprogram::SPFlagDefinition | llvm::DISubprogram::SPFlagOptimized);
  files[path] = subprogram;
  module.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
}

LineInfo::~LineInfo() = default;

llvm::DebugLoc LineInfo::locate(Location location) {
  llvm::DILocation *&known = places[location];
  if (known)
    return known;
  auto place = location->findInstanceOf<FileLineColRange>();
  if (!place)
    return known = llvm::DILocation::get(subprogram->getContext(), 0, 0, subprogram);
  llvm::DIScope *&scope = files[place.getFilename()];
  if (!scope)
    scope = builder->createLexicalBlockFile(subprogram, fileNamed(*builder, place.getFilename()));
  return known = llvm::DILocation::get(scope->getContext(), place.getStartLine(),
                                       place.getStartColumn(), scope);
}

void LineInfo::finish(llvm::Function &entry) {
  entry.setSubprogram(subprogram);
  builder->finalize();
}
