// What a name means: a variable, then a global of the host or of the kernel file, then one of
// Python's builtins.

#include "frontend/evaluate/Evaluator.h"

#include "llvm/Support/SaveAndRestore.h"

namespace despina::frontend {

FailureOr<Val> Evaluator::lookup(StringRef name) {
  for (auto &[own, value] : llvm::reverse(frame->comprehended))
    if (own == name)
      return value;
  if (const Val *value = frame->flow.find(name)) {
    if (const auto *conflict = value->as<Unusable>())
      return builder.error() << "'" << name << "' has no one type and value here" << note << "line "
                             << conflict->cause.source->position(conflict->cause.begin).line << ": "
                             << *conflict->reason << note
                             << "give it one type and shape on every path, for example by "
                                "starting it with tl.zeros";
    return demand(*value);
  }
  bool isLocal = frame->callee.definition && frame->callee.definition->locals.contains(name);
  if (std::optional<Val> value = isLocal ? std::nullopt : TRY(findGlobal(name)))
    return *value;
  // Triton allows `max = max(a, b)`, and no variable's value can be mistaken for that function.
  if (const Val *value = library.find("py", name))
    return *value;

  if (isLocal)
    return builder.error() << "'" << name << "' is read before it is assigned" << note
                           << "a name that a function assigns anywhere is local to all of it";
  std::vector<std::string> names;
  if (frame->callee.file)
    llvm::append_range(names, llvm::map_range(frame->callee.file->bindings.keys(),
                                              [](StringRef key) { return key.str(); }));
  else
    names = host->visibleNames(frame->callee.handle);
  frame->flow.appendNames(names);
  library.appendNames("py", names);
  Complaint complaint = builder.error() << "'" << name << "' is not defined";
  if (library.find("tl", name))
    return complaint << note << "did you mean 'tl." << name << "'?";
  return complaint.suggest(name, names);
}

FailureOr<std::optional<Val>> Evaluator::findGlobal(StringRef name) {
  auto optional = [](const Val *value) { return value ? std::optional(*value) : std::nullopt; };
  if (frame->isPrelude) {
    const Val *own = library.find("tl", name);
    return optional(
        own && name != "math" ? own : library.findPath(name == "tl" ? "despina.language" : name));
  }

  const SyntaxTree *file = frame->callee.file;
  if (!file) {
    llvm::StringMap<std::optional<Val>> &globals = hostFunctions[frame->callee.handle].globals;
    if (!globals.contains(name))
      globals[name] = TRY(fromHost(host->lookup(frame->callee.handle, name)));
    return globals[name];
  }

  return findInFile(*file, name, frame->visibleBefore);
}

FailureOr<std::optional<Val>> Evaluator::findInFile(const SyntaxTree &file, StringRef name,
                                                    uint32_t visibleBefore) {
  const Binding *latest = nullptr;
  auto isVisible = [&](const Binding &each) { return each.span.begin < visibleBefore; };
  if (auto entry = file.bindings.find(name); entry != file.bindings.end())
    if (const Binding *after = llvm::partition_point(entry->second, isVisible);
        after != entry->second.begin() && !llvm::is_contained(openImports, after - 1))
      latest = after - 1;

  std::optional<Val> value;
  for (const Binding &star : llvm::reverse(file.starImports)) {
    if (value || !isVisible(star) || (latest && star.span.begin < latest->span.begin) ||
        llvm::is_contained(openImports, &star))
      continue;
    std::optional<Val> module = TRY(findImport(file, star));
    if (!module && latest && latest->kind == Binding::Kind::Constant)
      TRY(resolve(file, name, {Binding::Kind::Skipped, star.span}));
    if (module && module->is<FileModule>()) {
      openImports.push_back(&star);
      value = TRY(findExported(*module->as<FileModule>(), name));
      openImports.pop_back();
    } else if (const Val *own = library.findPath((star.path + "." + name).str())) {
      value = *own;
    }
  }
  if (!value && !latest)
    return value;
  if (!value)
    value = TRY(resolve(file, name, *latest));
  TRY(checkUndisturbed(file, name, *value));
  if (file.opaqueCode && latest && latest->kind == Binding::Kind::Constant)
    TRY(resolve(file, name, {Binding::Kind::Skipped, *file.opaqueCode}));
  if (file.isImported)
    TRY(checkImported(file, name, *value));
  return value;
}

LogicalResult Evaluator::checkUndisturbed(const SyntaxTree &file, StringRef name,
                                          const Val &value) {
  using enum Disturbance::Reach;
  auto [reach, span] = file.disturbances.lookup(name);
  if (reach == Name)
    return resolve(file, name, {Binding::Kind::Skipped, span});
  if (reach == None)
    return success();
  builder.spend(value.asRecord() ? value.asRecord()->weight / 16 : 0);
  Disturbance::Reach how = reach;
  if (!value.anyPart([&](const Val &part) {
        return part.isMutable() && (how == Contents || &part != &value);
      }))
    return success();
  return builder.error() << "'" << name << "' holds a "
                         << (value.asRecord(Record::Kind::Dict) ? "dictionary" : "list")
                         << " that line " << file.source.position(span.begin).line << " may change"
                         << note
                         << "a kernel file is read and never run; if nothing changes it, "
                            "write it as a tuple";
}

FailureOr<Val> Evaluator::resolve(const SyntaxTree &file, StringRef name, const Binding &binding) {
  unsigned line = file.source.position(binding.span.begin).line;
  Callee scope{.file = &file};
  switch (binding.kind) {
  case Binding::Kind::Function:
    return Val(FileFunction{&file, binding.function});
  case Binding::Kind::Import:
    if (std::optional<Val> value = TRY(findImport(file, binding)))
      return *value;
    return builder.error() << "'" << name << "' stands for '" << binding.path
                           << "', which is not part of the language" << note
                           << "a kernel file is read and never run, so it can import only from "
                              "despina, triton, math and the files beside it";
  case Binding::Kind::Constant:
    if (!fileConstants.contains(&binding)) {
      Val value = TRY(evaluateOutside(scope, *binding.value, binding.span.begin));
      fileConstants[&binding] = value;
    }
    return fileConstants[&binding];
  case Binding::Kind::TupleClass: {
    Record tupleClass{.kind = Record::Kind::TupleClass, .name = name};
    for (const Parameter &field : binding.function->parameters) {
      tupleClass.fields.push_back(field.name);
      if (field.defaultValue)
        tupleClass.items.push_back(
            TRY(evaluateOutside(scope, *field.defaultValue, binding.span.begin)));
    }
    return Val(std::move(tupleClass));
  }
  case Binding::Kind::Skipped:
    break;
  }
  return builder.error() << "'" << name << "' is set on line " << line
                         << (file.isImported ? " of " + file.source.path().str() : "")
                         << " by a statement that would have to be run" << note
                         << "a kernel file is read and never run; it understands imports, "
                            "top-level constants and @jit functions";
}

FailureOr<Val> Evaluator::evaluateOutside(const Callee &scope, const Expr &expr,
                                          uint32_t visibleBefore) {
  auto own = std::make_unique<Frame>(Callee{nullptr, scope.file, scope.handle}, builder);
  own->isConstexpr = true;
  own->isPrelude = scope.file == &library.prelude();
  own->visibleBefore = visibleBefore;
  llvm::SaveAndRestore outside(frame, own.get());
  Val value = TRY(evaluate(expr));

  llvm::SmallVector<Tensor> tensors;
  value = value.mapLeaves([&](const Val &leaf) { return builder.folded(leaf); });
  value.flatten(tensors);
  if (!tensors.empty())
    return builder.error(expr.span)
           << "outside a kernel only constants can be computed, but this is " << value;
  return value;
}

} // namespace despina::frontend
