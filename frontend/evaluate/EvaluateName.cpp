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
    return *value;
  }
  if (std::optional<Val> value = TRY(findGlobal(name)))
    return *value;
  if (const Val *value = library.find("py", name))
    return *value;

  if (frame->callee.definition && frame->callee.definition->locals.contains(name))
    return builder.error() << "'" << name << "' is read before it is assigned";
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

  if (auto entry = file->bindings.find(name); entry != file->bindings.end()) {
    const Binding *after = llvm::partition_point(
        entry->second, [&](const Binding &each) { return each.span.begin < frame->visibleBefore; });
    if (after != entry->second.begin())
      return std::optional(TRY(resolve(*file, name, after[-1])));
  }
  for (StringRef package : llvm::reverse(file->starImports))
    if (const Val *value = library.findPath((package + "." + name).str()))
      return optional(value);
  return optional(nullptr);
}

FailureOr<Val> Evaluator::resolve(const SyntaxTree &file, StringRef name, const Binding &binding) {
  unsigned line = file.source.position(binding.span.begin).line;
  Callee scope{.file = &file};
  switch (binding.kind) {
  case Binding::Kind::Function:
    return Val(FileFunction{&file, binding.function});
  case Binding::Kind::Import:
    if (const Val *value = library.findPath(binding.path))
      return *value;
    return builder.error() << "'" << name << "' stands for '" << binding.path
                           << "', which is not part of the language" << note
                           << "a kernel file is read and never run, so it can import only from "
                              "despina, triton and math";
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
