#include "frontend/Val.h"

#include "frontend/builtins/Builtin.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <charconv>
#include <cmath>

namespace despina::frontend {

ArrayRef<int64_t> Tensor::shape() const {
  auto type = llvm::dyn_cast<mlir::RankedTensorType>(ir.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

int64_t Tensor::size() const { return mlir::ShapedType::getNumElements(shape()); }

ArrayRef<Val> Record::keys() const { return items[0].asTuple()->items; }
ArrayRef<Val> Record::values() const { return items[1].asTuple()->items; }

Val::Val(Record value) {
  value.weight = 1;
  value.depth = 1;
  for (const Val &item : value.items) {
    const Record *inner = item.asRecord();
    value.weight += inner ? inner->weight : 1;
    value.depth = std::max(value.depth, inner ? inner->depth + 1 : 1);
  }
  data = std::make_shared<const Record>(std::move(value));
}

Val Val::string(std::string text) {
  Val value;
  value.data = std::make_shared<const std::string>(std::move(text));
  return value;
}

Val Val::tupleOf(ArrayRef<int64_t> integers) {
  std::vector<Val> items;
  llvm::append_range(items, llvm::map_range(integers, integer));
  return tuple(std::move(items));
}

bool Val::isAggregateClass() const {
  return (is<HostObject>() && as<HostObject>()->isAggregateClass) ||
         (is<FileFunction>() && as<FileFunction>()->definition->hasDecorator("aggregate"));
}

bool Val::hasDefinition() const {
  return is<HostObject>() ? as<HostObject>()->isFunction
                          : is<FileFunction>() && !isAggregateClass();
}

bool Val::isMutable() const {
  return asRecord(Record::Kind::Dict) || (asTuple() && asTuple()->isList());
}

const std::string *Val::asString() const { return is<String>() ? as<String>()->get() : nullptr; }

const Record *Val::asRecord() const {
  return is<RecordPointer>() ? as<RecordPointer>()->get() : nullptr;
}

const Record *Val::asRecord(Record::Kind kind) const {
  const Record *record = asRecord();
  return record && record->kind == kind ? record : nullptr;
}

std::optional<Integer> Val::toInteger() const {
  if (const bool *value = as<bool>())
    return Integer(limits::integerBits, *value ? 1 : 0);
  return is<Integer>() ? std::optional(*as<Integer>()) : std::nullopt;
}

std::optional<int64_t> Val::toInt64() const {
  std::optional<Integer> value = toInteger();
  return value ? value->trySExtValue() : std::nullopt;
}

std::optional<double> Val::toDouble() const {
  if (std::optional<Integer> value = toInteger()) {
    llvm::APFloat real(0.0);
    real.convertFromAPInt(*value, /*IsSigned=*/true, llvm::RoundingMode::NearestTiesToEven);
    return real.convertToDouble();
  }
  return is<double>() ? std::optional(*as<double>()) : std::nullopt;
}

bool Val::matches(const Val &other, bool onlyInForm) const {
  if (data.index() != other.data.index())
    return false;
  if (const Record *a = asRecord()) {
    const Record *b = other.asRecord();
    return a == b || (a->kind == b->kind && a->fields == b->fields &&
                      llvm::equal(a->items, b->items, [&](const Val &x, const Val &y) {
                        return x.matches(y, onlyInForm);
                      }));
  }
  if (const auto *a = as<Tensor>(); a && onlyInForm)
    return a->dtype == other.as<Tensor>()->dtype && a->shape() == other.as<Tensor>()->shape();
  if (const auto *a = as<double>())
    return llvm::bit_cast<uint64_t>(*a) == llvm::bit_cast<uint64_t>(*other.as<double>());
  return asString() ? *asString() == *other.asString() : data == other.data;
}

bool Val::isIdentical(const Val &other) const { return matches(other, /*onlyInForm=*/false); }
bool Val::hasSameForm(const Val &other) const { return matches(other, /*onlyInForm=*/true); }

void Val::flatten(llvm::SmallVectorImpl<Tensor> &tensors) const {
  if (const auto *tensor = as<Tensor>())
    tensors.push_back(*tensor);
  else if (const Record *record = asRecord())
    for (const Val &item : record->items)
      item.flatten(tensors);
}

bool Val::anyPart(llvm::function_ref<bool(const Val &)> test) const {
  return test(*this) || (asRecord() && llvm::any_of(asRecord()->items, [&](const Val &item) {
                           return item.anyPart(test);
                         }));
}

bool Val::involvesHost() const {
  return anyPart([](const Val &part) { return part.is<HostObject>() || part.origin != 0; });
}

Val Val::mapLeaves(llvm::function_ref<Val(const Val &)> replace) const {
  if (!asRecord())
    return replace(*this);
  Record record = *asRecord();
  for (Val &item : record.items)
    item = item.mapLeaves(replace);
  return record;
}

Val Val::mapTensors(llvm::function_ref<mlir::Value(Tensor)> replace) const {
  return mapLeaves([&](const Val &leaf) -> Val {
    const auto *tensor = leaf.as<Tensor>();
    return tensor ? Tensor{replace(*tensor), tensor->dtype} : leaf;
  });
}

/// The shortest text that reads back as `value`, laid out as Python does.
static std::string formatFloat(double value) {
  if (std::isnan(value))
    return "nan";
  bool isPlain = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  std::array<char, 32> buffer{};
  char *end = std::to_chars(buffer.begin(), buffer.end(), value,
                            isPlain ? std::chars_format::fixed : std::chars_format::scientific)
                  .ptr;
  std::string text(buffer.begin(), end);
  return isPlain && !StringRef(text).contains('.') ? text + ".0" : text;
}

static std::string listShape(ArrayRef<int64_t> shape, StringRef separator) {
  return llvm::join(llvm::map_range(shape, llvm::itostr), separator);
}

std::string formatShape(ArrayRef<int64_t> shape) {
  return shape.empty() ? "()" : listShape(shape, "x");
}

std::string Val::str() const {
  if (isNone())
    return "None";
  if (const auto *value = as<bool>())
    return *value ? "True" : "False";
  if (const auto *value = as<Integer>())
    return llvm::toString(*value, 10, /*Signed=*/true);
  if (const auto *value = as<double>())
    return formatFloat(*value);
  if (const std::string *text = asString())
    return *text;
  if (const auto *tensor = as<Tensor>())
    return tensor->dtype.name() + "[" + listShape(tensor->shape(), ", ") + "]";
  if (const auto *type = as<TypeVal>()) {
    if (type->shape.empty())
      return type->element.name();
    std::string tile = "<[" + listShape(type->shape, ", ") + "], " + type->element.name() + ">";
    return type->isBlockPointer ? "pointer<" + tile + ">" : tile;
  }
  if (const Record *tuple = asTuple()) {
    std::string text = tuple->isList()         ? "["
                       : tuple->fields.empty() ? "("
                                               : tuple->name.str() + "(";
    for (auto [index, item] : llvm::enumerate(tuple->items)) {
      if (text.size() > limits::sequenceLength)
        return text + ", ...)";
      text += index > 0 ? ", " : "";
      text += (tuple->fields.empty() ? "" : tuple->fields[index].str() + "=") + item.repr();
    }
    bool needsComma = tuple->items.size() == 1 && tuple->fields.empty();
    return text + (tuple->isList() ? "]" : needsComma ? ",)" : ")");
  }
  if (const Record *dict = asRecord(Record::Kind::Dict)) {
    llvm::SmallVector<std::string> entries;
    for (auto [key, value] : llvm::zip_equal(dict->keys(), dict->values()))
      entries.push_back(key.repr() + ": " + value.repr());
    return "{" + llvm::join(entries, ", ") + "}";
  }
  if (const Record *pieces = asRecord(Record::Kind::Text)) {
    std::string text;
    for (auto [index, item] : llvm::enumerate(pieces->items))
      text += index % 3 == 2 ? "" : item.str();
    return text;
  }
  if (const auto *object = as<HostObject>())
    return object->name.str();
  return llvm::formatv("{0}", *this);
}

std::string Val::repr() const {
  const std::string *text = asString();
  if (!text)
    return str();
  char quote = llvm::is_contained(*text, '\'') && !llvm::is_contained(*text, '"') ? '"' : '\'';
  std::string quoted(1, quote);
  for (char c : *text) {
    if (size_t index = StringRef("\n\r\t").find(c); index != StringRef::npos)
      quoted += {'\\', "nrt"[index]};
    else if (llvm::isASCII(c) && !llvm::isPrint(c))
      quoted += "\\x" + llvm::utohexstr(c, /*LowerCase=*/true, /*Width=*/2);
    else
      quoted += c == quote || c == '\\' ? std::string{'\\', c} : std::string{c};
  }
  return quoted + quote;
}

static llvm::raw_ostream &describeRecord(llvm::raw_ostream &os, const Record &record) {
  constexpr size_t mostListed = 4;
  switch (record.kind) {
  case Record::Kind::Tuple:
    if (record.depth > 1 || record.items.size() > mostListed || record.items.empty())
      return os << "a tuple of " << record.items.size();
    if (llvm::none_of(record.items, [](const Val &item) { return item.is<Tensor>(); }))
      return os << (record.isList() ? "the list " : "the tuple ") << Val(record).str();
    os << "a tuple (";
    llvm::interleaveComma(record.items, os, [&](const Val &item) { os << item; });
    return os << ')';
  case Record::Kind::TupleClass:
    return os << "the class '" << record.name << "'";
  case Record::Kind::Aggregate:
    return os << "an aggregate of the class '" << record.name << "'";
  case Record::Kind::Dict:
    return os << "a dictionary";
  case Record::Kind::TypeOf:
    return os << "a " << record.name;
  case Record::Kind::Slice:
    return os << "a slice";
  case Record::Kind::Range:
  case Record::Kind::StaticRange:
    return os << "a range";
  case Record::Kind::Method:
    return os << "a method";
  case Record::Kind::Text:
    return os << "a string that holds run-time values";
  case Record::Kind::Perhaps:
    return os << record.items[0];
  case Record::Kind::BlockPointer:
  case Record::Kind::Descriptor:
    return os << (record.kind == Record::Kind::Descriptor ? "a descriptor of "
                                                          : "a block pointer to ")
              << record.items[3].str() << ' ' << record.items[0].as<Tensor>()->dtype.pointee();
  }
  return os;
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Val &value) {
  if (const auto *tensor = value.as<Tensor>()) {
    if (tensor->rank() == 0)
      return os << (tensor->dtype.isSigned() || tensor->dtype.isBool() ? "an " : "a ")
                << tensor->dtype << " scalar";
    std::string first = std::to_string(tensor->shape().front());
    bool startsWithVowel = first[0] == '8' || first == "11" || first == "18";
    return os << (startsWithVowel ? "an " : "a ") << formatShape(tensor->shape())
              << (tensor->rank() == 1 ? "-element " : " ") << tensor->dtype << " tile";
  }
  if (value.isNone() || value.is<bool>())
    return os << value.str();
  if (value.isNumber())
    return os << (value.is<double>() ? "the float " : "the integer ") << value.str();
  if (const std::string *text = value.asString())
    return os << "the string '" << StringRef(*text).take_front(60) << "'";
  if (const auto *type = value.as<TypeVal>())
    return type->shape.empty() ? os << "the type " << type->element
                               : os << "the type " << value.str();
  if (const Record *record = value.asRecord())
    return describeRecord(os, *record);
  if (const auto *space = value.as<Namespace>())
    return os << "the module '" << space->name << "'";
  if (const auto *builtin = value.as<const Builtin *>())
    return os << "the function '" << (*builtin)->name() << "'";
  if (const auto *function = value.as<FileFunction>())
    return os << (value.isAggregateClass() ? "the class '" : "the function '")
              << function->definition->name << "'";
  if (const auto *module = value.as<FileModule>())
    return os << "the module '" << module->stem.rsplit('/').second << "'";
  if (const auto *object = value.as<HostObject>())
    return os << (object->isFunction         ? "the function '"
                  : object->isAggregateClass ? "the class '"
                                             : "the object '")
              << object->name << "'";
  return os << (value.is<Ellipsis>() ? "'...'" : "a value of no one type");
}

} // namespace despina::frontend
