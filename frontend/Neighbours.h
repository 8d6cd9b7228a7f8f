// The files that a kernel file imports from its own folder, and from the folders below it. They are
// read with it and, like it, never run.

#pragma once

#include "frontend/syntax/AST.h"

namespace despina::frontend {

class Neighbours {
public:
  /// Reads all that `root` imports, and all that those files do.
  explicit Neighbours(const SyntaxTree &root);

  struct Module {
    const SyntaxTree *tree = nullptr; ///< Null for a folder with no `__init__.py`.
    std::string fault;                ///< Why it cannot be read, which matters only if it is used.
  };
  /// By its path without ".py".
  const llvm::StringMapEntry<Module> *find(const llvm::Twine &stem) const;

  /// The folder from which `importer` looks for a dotted path. Takes the leading dots off it.
  std::string folderFor(const SyntaxTree &importer, StringRef &path) const;

  /// The root first.
  ArrayRef<const SyntaxTree *> files() const { return trees; }

private:
  bool read(const std::string &stem);

  llvm::StringMap<Module> modules;
  std::deque<SyntaxTree> owned;
  std::vector<const SyntaxTree *> trees;
};

} // namespace despina::frontend
