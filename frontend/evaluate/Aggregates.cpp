// `@aggregate` classes. An instance is a Record, so it costs nothing at run time and passes through
// branches and loops as a tuple does. Its class is the host's, or a kernel file's.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"

namespace despina::frontend {

static Record emptyInstance(const Val &aggregateClass) {
  const auto *hosted = aggregateClass.as<HostObject>();
  return {Record::Kind::Aggregate,
          {aggregateClass},
          {"__class__"},
          hosted ? hosted->name : aggregateClass.as<FileFunction>()->definition->name};
}

FailureOr<std::optional<Val>> Evaluator::baseOf(const FileFunction &aggregateClass) {
  const FunctionDef &definition = *aggregateClass.definition;
  if (!definition.base)
    return std::optional<Val>();
  Val base =
      TRY(evaluateOutside({.file = aggregateClass.file}, *definition.base, definition.span.begin));
  if (!base.isAggregateClass())
    return builder.error(definition.base->span)
           << "an aggregate can inherit only from another, but this is " << base;
  return std::optional(base);
}

FailureOr<bool> Evaluator::derivesFrom(Val aggregateClass, const Val &base) {
  if (aggregateClass.is<HostObject>())
    return isTruthy(TRY(askPython("builtins.issubclass", {aggregateClass, base})));
  while (!aggregateClass.isIdentical(base)) {
    std::optional<Val> next = TRY(baseOf(*aggregateClass.as<FileFunction>()));
    if (!next)
      return false;
    aggregateClass = *next;
  }
  return true;
}

FailureOr<std::vector<Evaluator::Field>> Evaluator::fieldsOf(const Val &aggregateClass) {
  std::vector<Field> fields;
  if (const auto *hosted = aggregateClass.as<HostObject>()) {
    Val table =
        TRY(attribute(HostObject{hosted->handle, false, hosted->name}, "__despina_fields__"));
    for (const Val &row : table.asTuple()->items)
      fields.push_back({save(row.asTuple()->items[0].str()), save(row.asTuple()->items[1].str())});
    return fields;
  }
  Visit visit(*this, builder.span);
  TRY(visit.checkLimits());
  const FileFunction &inFile = *aggregateClass.as<FileFunction>();
  if (std::optional<Val> base = TRY(baseOf(inFile)))
    fields = TRY(fieldsOf(*base));
  for (const Parameter &own : inFile.definition->parameters) {
    auto place = llvm::find_if(fields, [&](const Field &each) { return each.name == own.name; });
    StringRef annotation =
        isConstexprAnnotation(own.annotation) ? "constexpr" : own.annotation->text;
    (place == fields.end() ? fields.emplace_back() : *place) = {own.name, annotation};
  }
  return fields;
}

FailureOr<std::optional<Evaluator::Member>> Evaluator::memberOf(const Val &aggregateClass,
                                                                StringRef name) {
  using Found = std::optional<Member>;
  if (const auto *hosted = aggregateClass.as<HostObject>()) {
    HostObject plain{hosted->handle, false, hosted->name};
    std::optional<Val> row =
        TRY(findAttribute(TRY(attribute(plain, "__despina_members__")), ("of_" + name).str()));
    return row ? Found({row->asTuple()->items[0], save(row->asTuple()->items[1].str())}) : Found();
  }

  Visit visit(*this, builder.span);
  TRY(visit.checkLimits());
  auto [file, definition] = *aggregateClass.as<FileFunction>();
  for (const FunctionDef *method : llvm::reverse(definition->methods)) {
    if (method->name != name)
      continue;
    for (StringRef decorator : {"staticmethod", "classmethod", "property"})
      if (method->hasDecorator(decorator))
        return Found({FileFunction{file, method}, decorator});
    return Found({FileFunction{file, method}, ""});
  }
  for (const Parameter &constant : llvm::reverse(definition->constants))
    if (constant.name == name)
      return Found(
          {TRY(evaluateOutside({.file = file}, *constant.defaultValue, definition->span.begin)),
           ""});
  std::optional<Val> base = TRY(baseOf({file, definition}));
  return base ? memberOf(*base, name) : Found();
}

FailureOr<std::optional<Val>> Evaluator::aggregateAttribute(const Val &object, StringRef name) {
  using Found = std::optional<Val>;
  const Record *instance = object.asRecord();
  if (instance)
    if (auto field = llvm::find(instance->fields, name); field != instance->fields.end())
      return Found(instance->items[field - instance->fields.begin()]);
  const Val &aggregateClass = instance ? instance->items.front() : object;
  std::optional<Member> member = TRY(memberOf(aggregateClass, name));
  if (!member)
    return Found();

  const Val &value = member->value;
  if (member->decorator == "classmethod")
    return Found(Record{Record::Kind::Method, {value, aggregateClass}});
  if (!instance || !value.hasDefinition() || member->decorator == "staticmethod")
    return Found(value);
  if (member->decorator == "property")
    return Found(TRY(callWith(value, object)));
  return Found(Record{Record::Kind::Method, {value, object}});
}

FailureOr<Val> Evaluator::completeAggregate(const Record &partial) {
  std::vector<Field> fields = TRY(fieldsOf(partial.items.front()));
  for (StringRef name : llvm::drop_begin(partial.fields))
    if (llvm::none_of(fields, [&](const Field &field) { return field.name == name; }))
      return builder.error() << "'" << partial.name << "' has no field '" << name << "'";

  Record whole = emptyInstance(partial.items.front());
  for (auto [name, annotation] : fields) {
    Val value;
    if (auto place = llvm::find(partial.fields, name); place != partial.fields.end())
      value = partial.items[place - partial.fields.begin()];
    else if (std::optional<Member> standard = TRY(memberOf(whole.items.front(), name)))
      value = standard->value;
    else
      return builder.error() << "'" << whole.name << "' needs a value for '" << name << "'";

    Argument argument(builder, whole.name, {value, builder.span, name});
    if (annotation == "tensor" && !value.asRecord(Record::Kind::BlockPointer))
      value = TRY(argument.tensor());
    if (annotation == "constexpr") {
      value = value.mapLeaves([&](const Val &leaf) { return builder.folded(leaf); });
      if (value.anyPart([](const Val &part) { return part.is<Tensor>(); }))
        return argument.mustBe("known at compile time");
    }
    whole.fields.push_back(name);
    whole.items.push_back(value);
  }
  return checkSize(builder, std::move(whole));
}

FailureOr<Val> Evaluator::constructAggregate(const Val &aggregateClass,
                                             ArrayRef<Passed> arguments) {
  Record instance = emptyInstance(aggregateClass);
  // As in Triton, a class inherits no `__init__`, which could not know of its new fields.
  std::optional<Member> initializer = TRY(memberOf(aggregateClass, "__init__"));
  if (const auto *inFile = aggregateClass.as<FileFunction>();
      inFile && llvm::none_of(inFile->definition->methods,
                              [](const FunctionDef *each) { return each->name == "__init__"; }))
    initializer.reset();

  if (initializer) {
    Callee callee = TRY(load(initializer->value));
    callee.constructs = true;
    std::vector<Passed> all{{instance, builder.span}};
    llvm::append_range(all, arguments);
    Val self = TRY(inlineCall(callee, all));
    if (!self.asRecord(Record::Kind::Aggregate))
      return builder.error() << "'__init__' of '" << instance.name << "' replaces 'self'";
    return completeAggregate(*self.asRecord());
  }

  auto parameters = llvm::map_to_vector(TRY(fieldsOf(aggregateClass)),
                                        [](Field field) { return Parameter{.name = field.name}; });
  for (std::vector<Passed> bound = TRY(match(instance.name, parameters, arguments));
       const Passed &given : bound) {
    if (!given.name.empty()) {
      instance.fields.push_back(given.name);
      instance.items.push_back(given.value);
    }
  }
  return completeAggregate(instance);
}

FailureOr<Val> Evaluator::readAggregate(HostObject instance) {
  Visit visit(*this, builder.span);
  TRY(visit.checkLimits());
  Record record = emptyInstance(TRY(attribute(instance, "__class__")));
  for (std::vector<Field> fields = TRY(fieldsOf(record.items.front())); Field field : fields) {
    record.fields.push_back(field.name);
    record.items.push_back(TRY(attribute(instance, field.name)));
  }
  return checkSize(builder, std::move(record));
}

FailureOr<std::optional<Val>> Evaluator::callSpecial(const Val &object, const llvm::Twine &name,
                                                     ArrayRef<Val> arguments) {
  std::optional<Val> method;
  if (object.asRecord(Record::Kind::Aggregate))
    method = TRY(aggregateAttribute(object, name.str()));
  if (!method)
    return method;
  Val result = TRY(callWith(*method, arguments));
  return result.isIdentical(*library.find("py", "NotImplemented")) ? std::nullopt
                                                                   : std::optional(result);
}

FailureOr<Val> Evaluator::applyOverloaded(Operator op, const Val &left, const Val &right) {
  const Record *a = left.asRecord(Record::Kind::Aggregate);
  const Record *b = right.asRecord(Record::Kind::Aggregate);
  // A subclass on the right is asked first.
  bool rightFirst =
      a && b && !a->items[0].isIdentical(b->items[0]) && TRY(derivesFrom(b->items[0], a->items[0]));
  for (bool isReflected : {rightFirst, !rightFirst})
    if (std::optional<Val> result = TRY(callSpecial(
            isReflected ? right : left, specialName(op, isReflected), isReflected ? left : right)))
      return *result;
  return builder.error() << "cannot apply '" << spelling(op) << "' to " << left << " and " << right
                         << note << "an aggregate takes it through the method '" << specialName(op)
                         << "'";
}

} // namespace despina::frontend
