#include "frontend/builtins/Builtin.h"

#include "frontend/evaluate/Constants.h"

#include "llvm/ADT/StringExtras.h"

namespace despina::frontend {

Argument Call::operator[](StringRef name) const {
  return (*this)[llvm::find_if(arguments, [&](const Passed &each) { return each.name == name; }) -
                 arguments.begin()];
}

Complaint Argument::mustBe(const llvm::Twine &what) const {
  return error() << "'" << name << "' of '" << callee << "' must be " << what << ", but it is "
                 << value;
}

llvm::SmallVector<Argument, 4> Argument::items() const {
  if (!value.asTuple())
    return {*this};
  return llvm::map_to_vector<4>(value.asTuple()->items,
                                [&](const Val &item) { return with(item); });
}

FailureOr<Tensor> Argument::tensor() const {
  if (!value.is<Tensor>() && !value.isNumber())
    return mustBe("a tile or a scalar");
  return builder.toTensor(value);
}

FailureOr<Tensor> Argument::tile() const {
  if (!value.is<Tensor>() || value.as<Tensor>()->rank() == 0)
    return mustBe("a tile");
  return *value.as<Tensor>();
}

FailureOr<Tensor> Argument::pointer() const {
  if (!value.is<Tensor>() || !value.as<Tensor>()->dtype.isPointer())
    return mustBe("a pointer or a tile of pointers");
  return *value.as<Tensor>();
}

FailureOr<Tensor> Argument::mask() const {
  Tensor mask = TRY(tensor());
  if (!mask.dtype.isBool())
    return mustBe("boolean") << note << "make one with a comparison, such as 'x != 0'";
  return mask;
}

FailureOr<Tensor> Argument::integerScalar() const {
  Tensor scalar = TRY(tensor());
  if (!scalar.dtype.isInteger() || scalar.size() != 1)
    return mustBe("an integer scalar");
  return builder.reshape(scalar, {});
}

static Complaint suggestConstexpr(Complaint complaint, const Val &value) {
  if (value.is<Tensor>() && value.as<Tensor>()->rank() == 0)
    complaint << note << "its value is known only at run time; if it comes from a parameter, "
              << "annotate that with ': tl.constexpr'";
  return complaint;
}

FailureOr<int64_t> Argument::integer() const {
  Val number = builder.folded(value);
  if (std::optional<int64_t> result = number.toInt64())
    return *result;
  if (number.is<Integer>())
    return mustBe("an integer of at most 64 bits");
  return suggestConstexpr(mustBe("a compile-time integer"), value);
}

FailureOr<bool> Argument::flag() const {
  Val number = builder.folded(value);
  if (!number.isNumber() && !number.isNone())
    return suggestConstexpr(mustBe("True or False"), value);
  return isTruthy(number);
}

FailureOr<StringRef> Argument::string() const {
  if (!value.asString())
    return mustBe("a string");
  return StringRef(*value.asString());
}

FailureOr<DType> Argument::type() const {
  // Whether a number is a constant may depend on the caller, so its type serves either way.
  if (const Record *constant = value.asRecord(Record::Kind::TypeOf);
      constant && constant->name == "constexpr_type")
    if (std::optional<DType> type = Builder::typeOfLiteral(constant->items.front()))
      return *type;
  if (!value.is<TypeVal>())
    return mustBe("a type, such as tl.float32");
  DType type = value.as<TypeVal>()->element;
  TRY(builder.checkHasValues(type));
  return type;
}

FailureOr<size_t> Argument::axis(size_t rank) const {
  int64_t axis = TRY(integer());
  auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count)
    return error() << "there is no axis " << axis << " in a tile of rank " << rank;
  return axis < 0 ? axis + count : axis;
}

FailureOr<Shape> Argument::integers() const {
  llvm::SmallVector<Argument, 4> all = items();
  if (all.size() == 1 && all.front().value.asTuple())
    return all.front().integers();
  Shape result;
  for (const Argument &item : all)
    result.push_back(TRY(item.integer()));
  return result;
}

FailureOr<Shape> Argument::shape() const {
  Shape result = TRY(integers());
  TRY(builder.checkShape(result));
  return result;
}

FailureOr<size_t> Argument::indexAmong(ArrayRef<StringRef> words) const {
  StringRef word = isNone() ? "" : TRY(string());
  size_t index =
      llvm::find_if(words, [&](StringRef each) { return each.equals_insensitive(word); }) -
      words.begin();
  if (index == words.size() && !word.empty())
    return mustBe("one of '" + llvm::join(words, "', '") + "'");
  return index;
}

} // namespace despina::frontend
