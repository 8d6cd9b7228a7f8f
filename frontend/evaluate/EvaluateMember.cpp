// Attributes and subscripts.

#include "frontend/Indexing.h"
#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"

#include <numeric>

namespace despina::frontend {

FailureOr<Val> Evaluator::evaluateMember(const Expr &expr) {
  Val object = TRY(evaluate(*expr.operands[0]));
  if (object.isNone() && isCompilerArgument(expr.operands[0]->text))
    return builder.error() << "'" << expr.operands[0]->text << "' is a part of Triton's compiler"
                           << note << "here a builtin can only call the functions of the language";
  if (expr.kind == Expr::Kind::Attribute)
    return attribute(object, expr.text);
  return subscript(object, TRY(evaluate(*expr.operands[1])));
}

std::optional<Val> Evaluator::methodOf(StringRef space, const Val &receiver, StringRef name) const {
  const Val *function = library.find(space, name);
  if (!function || (space == "tl" && !library.isMethod(name)))
    return std::nullopt;
  return Record{Record::Kind::Method, {*function, receiver}};
}

std::optional<Val> Evaluator::tensorAttribute(Tensor tensor, StringRef name) {
  if (name == "dtype")
    return tensor.dtype;
  if (name == "type")
    return TypeVal{tensor.dtype, Shape(tensor.shape())};
  if (name == "shape")
    return Val::tupleOf(tensor.shape());
  if (name == "numel")
    return Val::integer(tensor.size());
  if (name == "T" && tensor.rank() == 2)
    return builder.permute(tensor, {1, 0});
  // In Triton an integer argument that equals 1 is a constexpr, and a constexpr may wrap a tensor.
  if (name == "value")
    return builder.folded(tensor);
  if (std::optional<Val> method = methodOf("tensor", tensor, name))
    return method;
  return methodOf("tl", tensor, name);
}

std::optional<Val> Evaluator::typeAttribute(const TypeVal &type, StringRef name) const {
  DType element = type.element;
  bool isTile = !type.shape.empty();
  if (name == "name")
    return Val::string(Val(type).str());
  if (name == "scalar")
    return type.isBlockPointer ? Val(type) : Val(element);
  if (name == "element_ty" && type.isBlockPointer)
    return TypeVal{element, type.shape};
  if (name == "element_ty" && (isTile || element.isPointer()))
    return isTile ? element : element.pointee();

  std::optional<Val> method = methodOf("dtype", type, name);
  auto integerIf = [&](bool applies, int64_t value) {
    return applies ? Val::integer(value) : method;
  };
  int64_t size = std::reduce(type.shape.begin(), type.shape.end(), int64_t{1}, std::multiplies());
  bool isNumber = !isTile && !element.isPointer();
  if (name == "shape" && isTile)
    return Val::tupleOf(type.shape);
  return llvm::StringSwitch<std::optional<Val>>(name)
      .Case("numel", integerIf(isTile, size))
      .Case("nbytes", integerIf(isTile, size * (element.bits() / 8)))
      .Case("primitive_bitwidth", integerIf(isNumber, element.bits()))
      .Case("itemsize", integerIf(isNumber, element.bits() / 8))
      .Case("int_bitwidth", integerIf(isNumber && element.isInteger(), element.bits()))
      .Case("fp_mantissa_width", integerIf(element.isFloat(), element.traits().mantissaBits))
      .Case("exponent_bias", integerIf(element.isFloat(), element.traits().exponentBias))
      .Case("address_space", element.isPointer() ? Val::string("global") : method)
      .Default(method);
}

/// Triton's `.type` of what may be a constant or a tuple.
static Val typeOf(const Val &value) {
  if (const auto *tensor = value.as<Tensor>())
    return TypeVal{tensor->dtype, Shape(tensor->shape())};
  if (!value.asTuple())
    return typeOfConstant(value);
  Record type{.kind = Record::Kind::TypeOf, .name = "tuple_type"};
  llvm::append_range(type.items, llvm::map_range(value.asTuple()->items, typeOf));
  return type;
}

std::optional<Val> Evaluator::recordAttribute(const Val &value, StringRef name) const {
  const Record &record = *value.asRecord();
  if (record.kind == Record::Kind::Tuple) {
    auto field = llvm::find(record.fields, name);
    if (field != record.fields.end())
      return record.items[field - record.fields.begin()];
    if (name == "type")
      return typeOf(value);
    return name == "values" ? std::optional(value) : std::nullopt;
  }
  if (record.kind == Record::Kind::Dict)
    return methodOf("dict", value, name);
  if (record.kind == Record::Kind::TypeOf) {
    bool isTuple = record.name == "tuple_type";
    if (name != (isTuple ? "types" : "value"))
      return std::nullopt;
    return isTuple ? Val::tuple(record.items) : record.items.front();
  }
  if (record.kind != Record::Kind::BlockPointer && record.kind != Record::Kind::Descriptor)
    return std::nullopt;

  TypeVal block{record.items[0].as<Tensor>()->dtype.pointee()};
  for (const Val &extent : record.items[3].asTuple()->items)
    block.shape.push_back(extent.toInt64().value_or(0));
  if (record.kind == Record::Kind::BlockPointer) {
    block.isBlockPointer = true;
    return name == "dtype" || name == "type" ? block : methodOf("tl", value, name);
  }
  return llvm::StringSwitch<std::optional<Val>>(name)
      .Case("shape", record.items[1])
      .Case("strides", record.items[2])
      .Case("block_shape", record.items[3])
      .Case("block_type", block)
      .Case("dtype", block.element)
      .Default(methodOf("descriptor", value, name));
}

FailureOr<std::optional<Val>> Evaluator::findAttribute(const Val &object, StringRef name) {
  std::optional<Val> found;
  if (object.origin && (found = TRY(fromHost(host->attribute(object.origin, name)))))
    return found;
  if (object.asRecord(Record::Kind::Aggregate) || object.isAggregateClass())
    return aggregateAttribute(object, name);
  if (const auto *module = object.as<FileModule>())
    return moduleAttribute(*module, name);
  if (name == "type" && (object.isNumber() || object.isNone() || object.asString()))
    return std::optional(typeOf(object));
  if (const auto *space = object.as<Namespace>()) {
    if (const Val *value = library.find(space->name, name))
      found = *value;
  } else if (const auto *tensor = object.as<Tensor>()) {
    found = tensorAttribute(*tensor, name);
  } else if (const auto *type = object.as<TypeVal>()) {
    found = typeAttribute(*type, name);
  } else if (object.asRecord()) {
    found = recordAttribute(object, name);
  } else if (object.asString()) {
    found = methodOf("str", object, name);
  } else if (const auto *hosted = object.as<HostObject>()) {
    found = TRY(fromHost(host->attribute(hosted->handle, name)));
  } else if (object.isNumber()) {
    found = methodOf("number", object, name);
    // Whether an integer is a constant may depend on the caller, as with a stride of 1.
    if (!found && name != "value" && Builder::typeOfLiteral(object))
      found = tensorAttribute(TRY(builder.toTensor(object)), name);
  }
  // A constexpr is its own value.
  return !found && name == "value" ? object : found;
}

FailureOr<Val> Evaluator::attribute(const Val &object, StringRef name) {
  if (std::optional<Val> found = TRY(findAttribute(object, name)))
    return *found;

  Complaint complaint = builder.error() << object << " has no attribute '" << name << "'";
  std::vector<std::string> names;
  if (const auto *space = object.as<Namespace>()) {
    if (space->name == "tl" && library.find("libdevice", name))
      return complaint << note << "it is in tl.extra.libdevice";
    library.appendNames(space->name, names);
  } else if (object.is<Tensor>()) {
    if (library.find("tl", name))
      return complaint << note << "did you mean the function 'tl." << name << "'?";
    library.appendNames("tl", names);
    llvm::erase_if(names, [&](StringRef each) { return !library.isMethod(each); });
    llvm::append_values(names, "dtype", "type", "shape", "numel", "to");
  } else if (object.is<TypeVal>()) {
    library.appendNames("dtype", names);
    llvm::append_values(names, "element_ty", "primitive_bitwidth");
  } else if (const Record *record = object.asRecord()) {
    for (StringRef field : record->fields)
      names.push_back(field.str());
  }
  return complaint.suggest(name, names);
}

FailureOr<Val> Evaluator::subscript(const Val &object, const Val &index) {
  if (object.is<Tensor>() || object.isNumber())
    return Val(TRY(selectItems(builder, TRY(builder.toTensor(object)), index)));
  if (std::optional<Val> item = TRY(callSpecial(object, "__getitem__", index)))
    return *item;
  if (const Record *dict = object.asRecord(Record::Kind::Dict)) {
    if (const Val *value = TRY(findEntry(builder, *dict, index)))
      return *value;
    return builder.error() << "this dictionary has no key " << index.repr() << note
                           << "its keys are " << dict->items[0].repr();
  }
  if (object.is<HostObject>())
    return askPython("operator.getitem", {object, index});

  const Record *tuple = object.asTuple();
  const std::string *text = object.asString();
  if (!tuple && !text)
    return builder.error() << "cannot index " << object;
  if (text)
    TRY(checkAscii(builder, *text));
  int64_t length = tuple ? std::ssize(tuple->items) : std::ssize(*text);
  const Record *slice = index.asRecord(Record::Kind::Slice);
  Progression picked = slice ? TRY(resolveSlice(builder, *slice, length))
                             : Progression{TRY(resolveIndex(builder, index, length)), 1, 1};
  builder.spend(picked.count);
  auto pick = [&](const auto &sequence) {
    std::remove_cvref_t<decltype(sequence)> result;
    for (int64_t i = 0; i < picked.count; ++i)
      result.push_back(sequence[picked.start + i * picked.step]);
    return result;
  };
  if (text)
    return Val::string(pick(*text));
  return slice ? sequenceLike(*tuple, pick(tuple->items)) : tuple->items[picked.start];
}

} // namespace despina::frontend
