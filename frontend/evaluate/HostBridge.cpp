// Asking the host, and converting values on the way there and back.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"
#include "frontend/syntax/Parser.h"

#include "llvm/Support/SaveAndRestore.h"

namespace despina::frontend {

using Kind = HostValue::Kind;

template <typename T>
FailureOr<T> Evaluator::ask(llvm::Expected<T> answer) {
  // A question costs about as much as this many steps of evaluation.
  constexpr unsigned cost = 10;
  builder.spend(cost);
  if (!answer)
    return builder.error() << llvm::toString(answer.takeError());
  return std::move(*answer);
}

void Evaluator::print(StringRef line) {
  if (host)
    host->print(line);
  else
    llvm::errs() << line << '\n';
}

FailureOr<Val> Evaluator::fromHost(const HostValue &value) {
  auto withOrigin = [&](Val plain) {
    plain.origin = host ? value.handle : 0;
    return plain;
  };
  switch (value.kind) {
  case Kind::None:
    return Val();
  case Kind::Bool:
    return Val(!value.integer.isZero());
  case Kind::Int:
    if (value.integer.getSignificantBits() > limits::integerBits)
      return builder.error() << "this integer needs more than " << limits::integerBits << " bits";
    return withOrigin(value.integer);
  case Kind::Float:
    return withOrigin(value.real);
  case Kind::String:
    return withOrigin(Val::string(value.text));
  case Kind::Type:
    if (std::optional<DType> type = DType::parse(value.text))
      return Val(*type);
    return builder.error() << "'" << value.text << "' is not a type";
  case Kind::Builtin:
    if (const Val *builtin = library.findPath(value.text))
      return *builtin;
    return builder.error() << "'" << value.text << "' cannot be used in a kernel";
  case Kind::Function:
  case Kind::Object:
  case Kind::Aggregate:
  case Kind::AggregateClass:
    if (!host)
      return builder.error() << "a kernel file cannot take a host's object as an argument";
    if (value.kind == Kind::Aggregate)
      return readAggregate(HostObject{value.handle, false, save(value.text)});
    return Val(HostObject{value.handle, value.kind == Kind::Function, save(value.text),
                          value.kind == Kind::AggregateClass});
  case Kind::Tuple:
  case Kind::TupleClass:
    break;
  }
  Record record{.kind = value.kind == Kind::Tuple ? Record::Kind::Tuple : Record::Kind::TupleClass,
                .name = save(value.text)};
  for (const HostValue &element : value.elements)
    record.items.push_back(TRY(fromHost(element)));
  for (const std::string &field : value.fields)
    record.fields.push_back(save(field));
  return checkSize(builder, std::move(record));
}

FailureOr<std::optional<Val>> Evaluator::fromHost(llvm::Expected<std::optional<HostValue>> answer) {
  std::optional<HostValue> value = TRY(ask(std::move(answer)));
  return value ? std::optional(TRY(fromHost(*value))) : std::nullopt;
}

FailureOr<HostValue> Evaluator::toHost(const Val &value) {
  Val known = builder.folded(value);
  if (known.origin)
    return HostValue::ofText(Kind::Object, "", known.origin);
  if (known.isNone())
    return HostValue();
  if (const auto *flag = known.as<bool>())
    return HostValue::ofBool(*flag);
  if (const auto *integer = known.as<Integer>())
    return HostValue{.kind = Kind::Int,
                     .integer = integer->trunc(std::max(64U, integer->getSignificantBits()))};
  if (const auto *real = known.as<double>())
    return HostValue::ofFloat(*real);
  if (const std::string *text = known.asString())
    return HostValue::ofText(Kind::String, *text);
  if (const auto *type = known.as<TypeVal>(); type && type->shape.empty())
    return HostValue::ofText(Kind::Type, type->element.signature());
  if (const auto *object = known.as<HostObject>())
    return HostValue::ofText(object->isFunction ? Kind::Function : Kind::Object, object->name,
                             object->handle);
  if (const auto *row = known.as<const Builtin *>())
    return HostValue::ofText(Kind::Builtin, Library::pathOf((*row)->qualifiedName()));
  if (const auto *function = known.as<FileFunction>())
    return HostValue::ofText(Kind::Builtin,
                             Library::pathOf(("tl." + function->definition->name).str()));

  if (const auto *space = known.as<Namespace>())
    return HostValue::ofText(Kind::Builtin, Library::pathOf(space->name));
  if (const Record *slice = known.asRecord(Record::Kind::Slice))
    return toHost(TRY(askPython("builtins.slice", slice->items)));

  const Record *tuple = known.asTuple();
  if (!tuple)
    return builder.error() << "cannot pass " << value << " to Python code" << note
                           << "it runs at compile time; a function of run-time values needs @jit";
  HostValue result = HostValue::ofText(Kind::Tuple, tuple->name);
  for (const Val &item : tuple->items)
    result.elements.push_back(TRY(toHost(item)));
  for (StringRef field : tuple->fields)
    result.fields.push_back(field.str());
  return result;
}

FailureOr<Callee> Evaluator::loadFromHost(HostObject function) {
  HostFunction &loaded = hostFunctions[function.handle];
  if (!loaded.tree) {
    FunctionSource source = TRY(ask(host->source(function.handle)));
    loaded.tree = std::make_unique<SyntaxTree>(source.text, source.file, source.firstLine);
    loaded.defaults = std::move(source.defaults);
    loaded.followsPython = source.followsPython;
    TRY(Parser::parseFunction(*loaded.tree, builder.diagnostic));
  }
  return Callee{&loaded.tree->functions.front(), nullptr, function.handle,
                loaded.defaults ? &*loaded.defaults : nullptr, loaded.followsPython};
}

FailureOr<Val> Evaluator::callHost(const HostValue &function, ArrayRef<Passed> arguments) {
  std::vector<HostValue> values;
  std::vector<std::string> keywords;
  for (bool isKeyword : {false, true}) {
    for (const Passed &argument : arguments) {
      if (argument.name.empty() == isKeyword)
        continue;
      llvm::SaveAndRestore atArgument(builder.span, argument.span);
      values.push_back(TRY(toHost(argument.value)));
      if (isKeyword)
        keywords.push_back(argument.name.str());
    }
  }
  return fromHost(TRY(ask(host->call(function, values, keywords))));
}

FailureOr<Val> Evaluator::askPython(const llvm::Twine &function, ArrayRef<Val> arguments) {
  auto passed =
      llvm::map_to_vector(arguments, [&](const Val &value) { return Passed{value, builder.span}; });
  return callHost(HostValue::ofText(Kind::Builtin, function.str()), passed);
}

FailureOr<Val> Evaluator::applyHostBinary(Operator op, const Val &left, const Val &right) {
  using enum Operator;
  if (op == In || op == NotIn)
    return Val(isTruthy(TRY(askPython("operator.contains", {right, left}))) == (op == In));
  return askPython("operator." + specialName(op), {left, right});
}

} // namespace despina::frontend
