// Making types, asking about them, and `isinstance`.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"

namespace despina::frontend {
namespace {

const TypeVal &receiver(Call &call) { return *call.arguments[0].value.as<TypeVal>(); }

/// As in Triton, a tile's type is neither an integer nor a float; its `scalar` is.
template <bool (DType::*test)() const>
FailureOr<Val> isOfKind(Call &call) {
  return Val(receiver(call).shape.empty() && (receiver(call).element.*test)());
}

/// `is_fp16` and its kin, each named after its type.
FailureOr<Val> isNamed(Call &call) {
  return Val(receiver(call).shape.empty() &&
             receiver(call).element.name() == call.row.name().drop_front(3));
}

FailureOr<Val> isStandardFloat(Call &call) {
  const TypeVal &type = receiver(call);
  return Val(type.shape.empty() && type.element.isFloat() && !type.element.isFp8());
}

FailureOr<Val> isPointer(Call &call) {
  const TypeVal &type = receiver(call);
  return Val(type.isBlockPointer || (type.shape.empty() && type.element.isPointer()));
}

FailureOr<Val> isTile(Call &call) {
  return Val(!receiver(call).shape.empty() && !receiver(call).isBlockPointer);
}

FailureOr<Val> isConst(Call &call) { return Val(receiver(call).element.isConst); }

FailureOr<Val> tileShape(Call &call) { return Val::tupleOf(receiver(call).shape); }

FailureOr<Val> withElement(Call &call) {
  return Val(TypeVal{TRY(call[1].type()), receiver(call).shape});
}

template <bool isMaximum>
FailureOr<Val> integerBound(Call &call) {
  DType type = receiver(call).element;
  if (!type.isInteger())
    return call[0].mustBe("an integer type");
  unsigned bits = type.bits();
  if (type.isSigned())
    return Val(isMaximum ? Integer::getSignedMaxValue(bits) : Integer::getSignedMinValue(bits));
  return Val(Integer::getLowBitsSet(bits + 1, isMaximum ? bits : 0));
}

FailureOr<Val> namedType(Call &call) {
  if (std::optional<DType> type = DType::parse(TRY(call[0].string())))
    return Val(*type);
  return call[0].mustBe("a type's name, such as 'fp32'");
}

FailureOr<Val> integerType(Call &call) {
  int64_t bits = TRY(call["bitwidth"].integer());
  if (std::optional<DType> type = DType::integer(bits, TRY(call["signed"].flag())))
    return Val(*type);
  return call["bitwidth"].mustBe("1, 8, 16, 32 or 64");
}

FailureOr<Val> pointerType(Call &call) {
  constexpr unsigned mostIndirections = 8;
  DType type = TRY(call["element_ty"].type()).pointer();
  type.isConst = TRY(call["const"].flag());
  if (Val space = call.builder.folded(call["address_space"].value);
      space.toInt64() != 1 && !space.isIdentical(Val::string("global")))
    return call["address_space"].mustBe("'global'");
  if (type.indirections > mostIndirections)
    return call.error() << "pointers are nested more than " << mostIndirections << " deep";
  return Val(type);
}

FailureOr<Val> tileType(Call &call) {
  return Val(TypeVal{TRY(call["element_ty"].type()), TRY(call["shape"].shape())});
}

FailureOr<Val> constantType(Call &call) { return typeOfConstant(call[0].value); }

FailureOr<Val> tupleType(Call &call) {
  return checkSize(call.builder, Record{Record::Kind::TypeOf,
                                        TRY(itemsOf(call.builder, call["types"].value)),
                                        {},
                                        "tuple_type"});
}

FailureOr<Val> replaceFields(Call &call) {
  if (!call[0].value.asRecord(Record::Kind::Aggregate))
    return call[0].mustBe("an aggregate");
  const Record &old = *call.arguments[0].value.asRecord();
  const Record &changes = *call.arguments[1].value.asRecord();
  llvm::MapVector<StringRef, Val> values;
  for (auto [name, value] : llvm::drop_begin(llvm::zip_equal(old.fields, old.items)))
    values[name] = value;
  for (auto [name, value] : llvm::zip_equal(changes.keys(), changes.values()))
    values[*name.asString()] = value;
  std::vector<Passed> arguments;
  for (auto &[name, value] : values)
    arguments.push_back({value, call.builder.span, name});
  return call.evaluator.call(old.items.front(), arguments);
}

FailureOr<Val> cannotConstruct(Call &call) {
  return call.error() << "'" << call.row.name() << "' is a class that a kernel cannot call";
}

bool isInstance(const Val &value, StringRef className) {
  const auto *type = value.as<TypeVal>();
  bool isBlockPointer = value.asRecord(Record::Kind::BlockPointer) != nullptr;
  bool isDescriptor = value.asRecord(Record::Kind::Descriptor) != nullptr;
  return llvm::StringSwitch<bool>(className)
      .Case("bool", value.is<bool>())
      .Case("int", value.toInteger().has_value())
      .Case("float", value.is<double>())
      .Case("str", value.asString() != nullptr)
      .Cases({"tuple", "list"}, value.asTuple() != nullptr)
      .Cases({"constexpr_type", "tuple_type"},
             value.asRecord(Record::Kind::TypeOf) && value.asRecord()->name == className)
      .Case("tensor", value.is<Tensor>() || isBlockPointer)
      .Cases({"tensor_descriptor", "tensor_descriptor_base"}, isDescriptor)
      .Case("constexpr", !value.is<Tensor>() && !value.asRecord())
      .Case("dtype", type != nullptr)
      .Case("pointer_type",
            type && (type->shape.empty() ? type->element.isPointer() : type->isBlockPointer))
      .Case("block_type", type && !type->shape.empty() && !type->isBlockPointer)
      .Default(false);
}

FailureOr<Val> isInstanceOf(Call &call) {
  const Val &value = call.arguments[0].value;
  bool found = false;
  for (const Argument &each : call[1].items()) {
    if (const auto *row = each.value.as<const Builtin *>())
      found |= isInstance(value, (*row)->name());
    else if (const Record *tupleClass = each.value.asRecord(Record::Kind::TupleClass))
      found |= value.asTuple() && value.asTuple()->name == tupleClass->name;
    else if (each.value.isAggregateClass())
      found |= value.asRecord(Record::Kind::Aggregate) &&
               TRY(call.evaluator.derivesFrom(value.asRecord()->items.front(), each.value));
    else if (each.value.is<HostObject>())
      found |= !value.is<Tensor>() && !value.asRecord(Record::Kind::Aggregate) &&
               TRY(call.evaluator.askPython("builtins.isinstance", {value, each.value}))
                   .isIdentical(true);
    else
      return each.mustBe("a class of Python or of the language");
  }
  return Val(found);
}

constexpr Builtin rows[] = {
    {"tl.dtype(name)", namedType},
    {"tl.str_to_ty(name, c=None)", namedType},
    {"tl.get_int_dtype(bitwidth, signed)", integerType},
    {"tl.pointer_type(element_ty, address_space='global', const=False)", pointerType},
    {"tl.block_type(element_ty, shape)", tileType},
    {"tl.constexpr_type(value)", constantType},
    {"tl.tuple_type(types, fields=None)", tupleType},
    {"tl.aggregate_replace(instance, **changes)", replaceFields},
    {"tl.tensor(*args)", cannotConstruct},
    {"tl.tensor_descriptor(*args)", cannotConstruct},
    {"tl.tensor_descriptor_base(*args)", cannotConstruct},
    {"tl.const(*args)", cannotConstruct},
    {"py.isinstance(object, classinfo)", isInstanceOf},

    {"dtype.is_bool(self)", isOfKind<&DType::isBool>},
    {"dtype.is_int(self)", isOfKind<&DType::isInteger>},
    {"dtype.is_int_signed(self)", isOfKind<&DType::isSigned>},
    {"dtype.is_int_unsigned(self)", isOfKind<&DType::isUnsigned>},
    {"dtype.is_floating(self)", isOfKind<&DType::isFloat>},
    {"dtype.is_fp8(self)", isOfKind<&DType::isFp8>},
    {"dtype.is_standard_floating(self)", isStandardFloat},
    {"dtype.is_ptr(self)", isPointer},
    {"dtype.is_block(self)", isTile},
    {"dtype.is_const(self)", isConst},
    {"dtype.is_int1(self)", isNamed},
    {"dtype.is_int8(self)", isNamed},
    {"dtype.is_int16(self)", isNamed},
    {"dtype.is_int32(self)", isNamed},
    {"dtype.is_int64(self)", isNamed},
    {"dtype.is_uint8(self)", isNamed},
    {"dtype.is_uint16(self)", isNamed},
    {"dtype.is_uint32(self)", isNamed},
    {"dtype.is_uint64(self)", isNamed},
    {"dtype.is_fp16(self)", isNamed},
    {"dtype.is_bf16(self)", isNamed},
    {"dtype.is_fp32(self)", isNamed},
    {"dtype.is_fp64(self)", isNamed},
    {"dtype.is_fp8e4nv(self)", isNamed},
    {"dtype.is_fp8e5(self)", isNamed},
    {"dtype.is_fp8e4b8(self)", isNamed},
    {"dtype.is_fp8e4b15(self)", isNamed},
    {"dtype.is_fp8e5b16(self)", isNamed},
    {"dtype.get_int_max_value(self)", integerBound<true>},
    {"dtype.get_int_min_value(self)", integerBound<false>},
    {"dtype.get_block_shapes(self)", tileShape},
    {"dtype.with_element_ty(self, element_ty)", withElement},
};

} // namespace

ArrayRef<Builtin> typeBuiltins() { return rows; }

} // namespace despina::frontend
