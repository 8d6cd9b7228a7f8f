// Calls: binding arguments to parameters, and inlining the callee.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"

#include "llvm/Support/SaveAndRestore.h"

namespace despina::frontend {

Val Evaluator::demand(const Val &value) {
  const Record *perhaps = value.asRecord(Record::Kind::Perhaps);
  if (!perhaps)
    return value;
  builder.require(perhaps->items[1], perhaps->name);
  return perhaps->items[0];
}

FailureOr<Val> Evaluator::evaluateCall(const Expr &expr) {
  return demand(TRY(evaluateUnusedCall(expr, /*isStatement=*/false)));
}

FailureOr<Val> Evaluator::evaluateUnusedCall(const Expr &expr, bool isStatement) {
  Val function = TRY(evaluate(*expr.operands[0]));
  const Record *method = function.asRecord(Record::Kind::Method);
  if (const Val &called = method ? method->items[0] : function;
      isStatement && called.hasDefinition() &&
      TRY(load(called)).definition->hasDecorator("must_use_result"))
    return builder.error() << "the result of " << called << " is not used";
  std::vector<Passed> arguments;
  for (const Expr *operand : expr.operands.drop_front()) {
    if (operand->kind == Expr::Kind::Keyword) {
      Val value = TRY(evaluate(*operand->operands[0]));
      Span place = placeOf(operand->span);
      if (!operand->text.empty()) {
        arguments.push_back({value, place, operand->text});
        continue;
      }
      const Record *dict = value.asRecord(Record::Kind::Dict);
      auto isName = [](const Val &key) { return key.asString() && !key.asString()->empty(); };
      if (!dict || !llvm::all_of(dict->keys(), isName))
        return builder.error(place) << "'**' takes a dictionary of names, but this is " << value;
      for (auto [key, item] : llvm::zip_equal(dict->keys(), dict->values()))
        arguments.push_back({item, place, save(*key.asString())});
      continue;
    }
    std::vector<Val> values = TRY(evaluateItems(operand));
    for (Val &value : values)
      arguments.push_back({std::move(value), placeOf(operand->span)});
  }
  return invoke(function, arguments);
}

FailureOr<Val> Evaluator::callWith(const Val &function, ArrayRef<Val> arguments) {
  std::vector<Passed> passed;
  for (const Val &value : arguments)
    passed.push_back({value, builder.span});
  return call(function, passed);
}

FailureOr<Val> Evaluator::call(const Val &function, ArrayRef<Passed> arguments) {
  return demand(TRY(invoke(function, arguments)));
}

FailureOr<Val> Evaluator::invoke(const Val &function, ArrayRef<Passed> arguments) {
  if (const Record *method = function.asRecord(Record::Kind::Method)) {
    std::vector<Passed> all{{method->items[1], builder.span}};
    llvm::append_range(all, arguments);
    return invoke(method->items[0], all);
  }
  if (const auto *row = function.as<const Builtin *>()) {
    Callee callee{&library.signatureOf(**row), &library.prelude()};
    Call call{*this, builder, **row, TRY(bind(callee, arguments))};
    // What a builtin calls, such as a combiner, runs on elements and cannot write to memory.
    llvm::SaveAndRestore<const Record *> unwatched(watcher, nullptr);
    return (*row)->function(call);
  }
  if (const Record *tupleClass = function.asRecord(Record::Kind::TupleClass))
    return construct(*tupleClass, arguments);
  if (function.isAggregateClass())
    return constructAggregate(function, arguments);
  if (function.hasDefinition())
    return inlineCall(TRY(load(function)), arguments);
  if (function.is<HostObject>())
    return callObject(function, arguments);
  if (function.asRecord(Record::Kind::Aggregate))
    if (std::optional<Val> method = TRY(aggregateAttribute(function, "__call__"));
        method && method->asRecord(Record::Kind::Method))
      return invoke(*method, arguments);
  return builder.error() << "cannot call " << function;
}

FailureOr<Val> Evaluator::callObject(const Val &object, ArrayRef<Passed> arguments) {
  auto staysHere = [&](const Val &part) {
    return builder.folded(part).is<Tensor>() || part.asRecord(Record::Kind::Aggregate) ||
           part.asRecord(Record::Kind::Dict);
  };
  std::optional<Val> function;
  if (llvm::any_of(arguments, [&](const Passed &each) { return each.value.anyPart(staysHere); }))
    function = TRY(findAttribute(object, "__despina_inline__"));
  // A wrapper or a bound method shows the attributes of another function.
  if (function && TRY(attribute(*function, "__wrapped__")).isIdentical(object))
    return invoke(*function, arguments);
  return callHost(TRY(toHost(object)), arguments);
}

FailureOr<Val> Evaluator::inlineCall(const Callee &callee, ArrayRef<Passed> arguments) {
  std::vector<Passed> parameters = TRY(bind(callee, arguments));
  if (callDepth >= limits::callDepth)
    return builder.error() << "calls are nested more than " << limits::callDepth << " deep" << note
                           << "every call is inlined, so a recursion must end at compile time";
  FailureOr<Val> result = run(callee, parameters);
  if (failed(result) && callee.file != &library.prelude())
    builder.diagnostic.calls.push_back({builder.span, callee.definition->name.str()});
  return result;
}

FailureOr<Callee> Evaluator::load(const Val &function) {
  if (const auto *inFile = function.as<FileFunction>())
    return Callee{.definition = inFile->definition,
                  .file = inFile->file,
                  .followsPython = !inFile->definition->hasDecorator("jit")};
  return loadFromHost(*function.as<HostObject>());
}

FailureOr<Val> Evaluator::run(const Callee &callee, ArrayRef<Passed> parameters) {
  auto own = std::make_unique<Frame>(callee, builder);
  own->isConstexpr = callee.followsPython;
  own->isPrelude = callee.file == &library.prelude();
  for (const Passed &parameter : parameters)
    own->flow.set(parameter.name, parameter.value);
  llvm::SaveAndRestore inCallee(frame, own.get());
  llvm::SaveAndRestore deeper(callDepth, callDepth + 1);
  return own->flow.runFunction([&]() -> LogicalResult {
    TRY(execute(callee.definition->body));
    if (callee.constructs && TRY(own->flow.proceed()))
      own->flow.doReturn(TRY(lookup(parameters.front().name)));
    return success();
  });
}

FailureOr<std::vector<Passed>> Evaluator::match(StringRef callee, ArrayRef<Parameter> parameters,
                                                ArrayRef<Passed> arguments) {
  std::vector<Passed> bound(parameters.size(), {Val(), builder.span});
  auto fill = [&](size_t index, const Passed &argument) -> LogicalResult {
    if (!bound[index].name.empty())
      return builder.error(argument.span)
             << "'" << callee << "' is given '" << parameters[index].name << "' twice";
    bound[index] = {argument.value, argument.span, parameters[index].name};
    return success();
  };

  size_t plain = llvm::count_if(
      parameters, [](const Parameter &each) { return each.kind == Parameter::Kind::Plain; });
  bool takesRest = plain < parameters.size() && parameters[plain].kind == Parameter::Kind::Rest;
  bool takesKeywords =
      !parameters.empty() && parameters.back().kind == Parameter::Kind::RestOfKeywords;
  std::vector<Val> rest;
  llvm::SmallVector<std::pair<Val, Val>, 0> keywords;
  size_t position = 0;
  for (const Passed &argument : arguments) {
    if (!argument.name.empty()) {
      builder.spend(parameters.size() / 16);
      const auto *parameter = llvm::find_if(parameters, [&](const Parameter &each) {
        return each.name == argument.name &&
               (each.kind == Parameter::Kind::Plain || each.kind == Parameter::Kind::KeywordOnly);
      });
      if (parameter == parameters.end() && isCompilerArgument(argument.name))
        continue;
      if (parameter == parameters.end() && takesKeywords) {
        keywords.emplace_back(Val::string(argument.name.str()), argument.value);
        continue;
      }
      if (parameter == parameters.end()) {
        auto names = llvm::map_to_vector(parameters, [](auto &each) { return each.name.str(); });
        return (builder.error(argument.span)
                << "'" << callee << "' has no parameter named '" << argument.name << "'")
            .suggest(argument.name, names);
      }
      TRY(fill(parameter - parameters.begin(), argument));
      TRY(builder.checkBudget());
    } else if (position < plain) {
      TRY(fill(position++, argument));
    } else if (takesRest) {
      rest.push_back(argument.value);
    } else {
      return builder.error(argument.span) << "'" << callee << "' takes at most " << plain
                                          << " positional argument" << (plain == 1 ? "" : "s");
    }
  }
  if (takesRest)
    TRY(fill(plain, {TRY(checkSize(builder, Val::tuple(std::move(rest)))), builder.span}));
  if (takesKeywords)
    TRY(fill(parameters.size() - 1, {TRY(makeDict(builder, keywords)), builder.span}));
  return bound;
}

FailureOr<std::vector<Passed>> Evaluator::bind(const Callee &callee, ArrayRef<Passed> arguments) {
  const FunctionDef &definition = *callee.definition;
  std::vector<Passed> bound = TRY(match(definition.name, definition.parameters, arguments));
  for (auto [index, parameter] : llvm::enumerate(definition.parameters))
    if (bound[index].name.empty())
      bound[index] = {TRY(defaultFor(callee, index)), builder.span, parameter.name};
  return bound;
}

FailureOr<Val> Evaluator::defaultFor(const Callee &callee, size_t index) {
  ArrayRef<Parameter> parameters = callee.definition->parameters;
  const Parameter &parameter = parameters[index];
  if (!parameter.defaultValue && isCompilerArgument(parameter.name))
    return Val();
  if (!parameter.defaultValue)
    return builder.error() << "'" << callee.definition->name << "' needs a value for '"
                           << parameter.name << "'";
  size_t place = llvm::count_if(parameters.take_front(index),
                                [](const Parameter &each) { return each.defaultValue != nullptr; });
  if (callee.defaults && place < callee.defaults->size())
    return fromHost((*callee.defaults)[place]);
  return evaluateOutside(callee, *parameter.defaultValue, callee.definition->span.begin);
}

FailureOr<Val> Evaluator::construct(const Record &tupleClass, ArrayRef<Passed> arguments) {
  auto fields = llvm::map_to_vector(tupleClass.fields,
                                    [](StringRef name) { return Parameter{.name = name}; });
  std::vector<Passed> bound = TRY(match(tupleClass.name, fields, arguments));
  Record tuple{Record::Kind::Tuple, {}, tupleClass.fields, tupleClass.name};
  for (auto [index, field] : llvm::enumerate(bound)) {
    size_t fromEnd = bound.size() - index;
    if (field.name.empty() && fromEnd > tupleClass.items.size())
      return builder.error() << "'" << tupleClass.name << "' needs a value for '"
                             << fields[index].name << "'";
    tuple.items.push_back(field.name.empty() ? tupleClass.items[tupleClass.items.size() - fromEnd]
                                             : field.value);
  }
  return checkSize(builder, std::move(tuple));
}

} // namespace despina::frontend
