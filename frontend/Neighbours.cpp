#include "frontend/Neighbours.h"

#include "frontend/Limits.h"
#include "frontend/syntax/Parser.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

namespace despina::frontend {

namespace fs = llvm::sys::fs;

static std::string absolute(StringRef path) {
  llvm::SmallString<128> whole(path);
  (void)fs::make_absolute(whole);
  llvm::sys::path::remove_dots(whole, /*remove_dot_dot=*/true);
  return whole.str().str();
}

Neighbours::Neighbours(const SyntaxTree &root) : trees{&root} {
  std::string path = absolute(root.source.path());
  if (StringRef stem = path; stem.consume_back("/__init__.py") || stem.consume_back(".py"))
    modules[stem].tree = &root;
  for (size_t next = 0; next < trees.size(); ++next) {
    for (StringRef dotted : trees[next]->imports) {
      bool isRelative = dotted.starts_with(".");
      std::string stem = folderFor(*trees[next], dotted);
      if (isRelative)
        read(stem);
      for (StringRef name : llvm::split(dotted, '.'))
        if (name.empty() || name == "despina" || name == "triton" ||
            !read(stem += "/" + name.str()))
          break;
    }
  }
}

bool Neighbours::read(const std::string &stem) {
  if (modules.contains(stem))
    return true;
  std::string path = stem + "/__init__.py";
  if (!fs::is_regular_file(path))
    path = stem + ".py";
  if (!fs::is_regular_file(path))
    return fs::is_directory(stem) && modules.try_emplace(stem).second;

  Module &module = modules[stem];
  if (owned.size() == limits::importedFiles) {
    module.fault = "a kernel file may import at most " + llvm::utostr(owned.size()) + " others";
    return true;
  }
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer) {
    module.fault = path + ": " + buffer.getError().message();
    return true;
  }
  SyntaxTree &tree =
      owned.emplace_back((*buffer)->getBuffer().take_front(2 * limits::sourceBytes + 8), path);
  tree.isImported = true;
  if (Diagnostic diagnostic; failed(Parser::parseFile(tree, diagnostic)))
    module.fault = llvm::toString(diagnostic.toError());
  else
    trees.push_back(module.tree = &tree);
  return true;
}

const llvm::StringMapEntry<Neighbours::Module> *Neighbours::find(const llvm::Twine &stem) const {
  auto entry = modules.find(stem.str());
  return entry == modules.end() ? nullptr : &*entry;
}

std::string Neighbours::folderFor(const SyntaxTree &importer, StringRef &path) const {
  size_t dots = path.size() - path.ltrim('.').size();
  path = path.drop_front(dots);
  std::string file = absolute((dots > 0 ? importer : *trees.front()).source.path());
  StringRef folder = file;
  for (size_t level = 0; level < std::max<size_t>(dots, 1); ++level)
    folder = folder.rsplit('/').first;
  return folder.str();
}

} // namespace despina::frontend
