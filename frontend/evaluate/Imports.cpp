// What a kernel file's imports name: a part of the language, or of a file beside it.

#include "frontend/Neighbours.h"
#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"

#include "llvm/ADT/StringExtras.h"

namespace despina::frontend {

using Found = std::optional<Val>;

FailureOr<Found> Evaluator::findImport(const SyntaxTree &importer, const Binding &statement) {
  if (const Val *value = library.findPath(statement.path))
    return Found(*value);
  Visit visit(*this, builder.span);
  TRY(visit.checkLimits());

  StringRef path = statement.path;
  Found found = FileModule{save(neighbours->folderFor(importer, path))};
  bool isInPackage = path != statement.path;
  openImports.push_back(&statement);
  while (!path.empty() && found) {
    StringRef name;
    std::tie(name, path) = path.split('.');
    FileModule module = *found->as<FileModule>();
    found = TRY(path.empty() && isInPackage ? moduleAttribute(module, name)
                                            : findSubmodule(module.stem, name));
    isInPackage = true;
  }
  openImports.pop_back();
  return found;
}

FailureOr<Found> Evaluator::findSubmodule(StringRef stem, StringRef name) {
  const auto *module = neighbours->find(stem + "/" + name);
  if (module && !module->second.fault.empty())
    return builder.error() << "cannot import '" << name << "'" << note << module->second.fault;
  return module ? Found(FileModule{module->first()}) : std::nullopt;
}

FailureOr<Found> Evaluator::moduleAttribute(FileModule module, StringRef name) {
  if (const auto *own = neighbours->find(module.stem); own && own->second.tree)
    if (Found value = TRY(findInFile(*own->second.tree, name)))
      return value;
  return findSubmodule(module.stem, name);
}

FailureOr<Found> Evaluator::findExported(FileModule module, StringRef name) {
  const auto *own = neighbours->find(module.stem);
  if (!own || !own->second.tree)
    return Found();
  const SyntaxTree &file = *own->second.tree;
  bool isExported = !name.starts_with("_");
  if (auto all = file.bindings.find("__all__"); all != file.bindings.end()) {
    Val names = TRY(resolve(file, "__all__", all->second.back()));
    TRY(checkUndisturbed(file, "__all__", names));
    isExported = isTruthy(TRY(foldBinary(builder, Operator::In, Val::string(name.str()), names)));
  }
  return isExported ? findInFile(file, name) : Found();
}

/// The other files are not run either, and may change this one's globals from outside.
LogicalResult Evaluator::checkImported(const SyntaxTree &file, StringRef name, const Val &value) {
  for (const SyntaxTree *other : neighbours->files())
    for (StringRef key : {name, StringRef()})
      if (auto write = other->assignedAttributes.find(key);
          write != other->assignedAttributes.end() && !value.is<Namespace>())
        return builder.error()
               << "'" << name << "' of " << file.source.path() << " may be set by line "
               << other->source.position(write->second.begin).line << " of " << other->source.path()
               << note << "a kernel file is read and never run; pass the value as an argument";
  if (value.anyPart([](const Val &part) { return part.isMutable(); }))
    return builder.error() << "'" << name << "' of " << file.source.path()
                           << " holds a list or a dictionary, which another file may change" << note
                           << "a kernel file is read and never run; write it as a tuple";
  return success();
}

} // namespace despina::frontend
