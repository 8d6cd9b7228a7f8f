#include "frontend/DType.h"

#include "llvm/ADT/STLExtras.h"

namespace despina::frontend {

llvm::ArrayRef<DType::Traits> DType::table() {
  static constexpr Traits rows[] = {
      {"int1", "int1", "i1", 1},
      {"uint8", "uint8", "u8", 8},
      {"uint16", "uint16", "u16", 16},
      {"uint32", "uint32", "u32", 32},
      {"uint64", "uint64", "u64", 64},
      {"int8", "int8", "i8", 8},
      {"int16", "int16", "i16", 16},
      {"int32", "int32", "i32", 32},
      {"int64", "int64", "i64", 64},
      {"fp16", "float16", "fp16", 16, 10, 15},
      {"bf16", "bfloat16", "bf16", 16, 7, 127},
      {"fp32", "float32", "fp32", 32, 23, 127},
      {"fp64", "float64", "fp64", 64, 52, 1023},
      {"fp8e4nv", "float8e4nv", "fp8e4nv", 8, 3, 7},
      {"fp8e5", "float8e5", "fp8e5", 8, 2, 15},
      {"fp8e4b15", "float8e4b15", "fp8e4b15", 8, 3, 15},
      {"fp8e4b8", "float8e4b8", "fp8e4b8", 8, 3, 8},
      {"fp8e5b16", "float8e5b16", "fp8e5b16", 8, 2, 16},
      {"void", "void", "void", 0},
  };
  return rows;
}

std::optional<DType> DType::parse(llvm::StringRef text) {
  constexpr size_t mostIndirections = 8;
  llvm::StringRef name = text.ltrim('*');
  size_t stars = text.size() - name.size();
  bool isConst = stars > 0 && name.consume_front("k");
  if (name == "u1")
    name = "i1";
  for (auto [index, row] : llvm::enumerate(table())) {
    if ((name == row.name || name == row.signature) && stars <= mostIndirections) {
      DType type(static_cast<Scalar>(index));
      type.indirections = stars;
      type.isConst = isConst;
      return type;
    }
  }
  return std::nullopt;
}

std::optional<DType> DType::integer(int64_t bits, bool isSigned) {
  return parse((isSigned ? "i" : "u") + std::to_string(bits));
}

DType DType::pointer() const {
  DType type(scalar);
  type.indirections = indirections + 1;
  return type;
}

DType DType::pointee() const {
  DType type(scalar);
  type.indirections = indirections - 1;
  return type;
}

std::string DType::name() const {
  if (!isPointer())
    return traits().name.str();
  return (isConst ? "const_pointer<" : "pointer<") + pointee().name() + ">";
}

std::string DType::signature() const {
  return std::string(indirections, '*') + (isConst ? "k" : "") + traits().signature.str();
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &os, DType type) {
  if (type.isPointer())
    return os << "pointer<" << type.pointee() << '>';
  return os << type.traits().attribute;
}

DType commonInteger(DType a, DType b) {
  if (a.bits() != b.bits())
    return a.bits() > b.bits() ? a : b;
  return a.isUnsigned() ? a : b;
}

std::optional<DType> commonType(OperandType a, OperandType b, bool isDivision) {
  auto kind = [](DType type) { return type.isFloat() ? 2 : static_cast<int>(!type.isBool()); };
  auto either = [&](DType type) { return a.type == type || b.type == type; };
  auto unlessDividing = [&](DType type) {
    return isDivision && type.isFloat() && type.bits() < 32 ? DType::Fp32 : type;
  };

  if (a.isLiteral != b.isLiteral) {
    auto [literal, other] = a.isLiteral ? std::pair(a.type, b.type) : std::pair(b.type, a.type);
    if (kind(literal) <= kind(other))
      return unlessDividing(other);
  }
  for (DType type : {DType::Fp64, DType::Fp32, DType::Fp16})
    if (either(type))
      return unlessDividing(type);
  if (a.type == b.type)
    return unlessDividing(a.type);
  if (either(DType::Bf16) || (isDivision && (a.type.isFloat() || b.type.isFloat())))
    return DType::Fp32;
  if (a.type.isFp8() && b.type.isFp8())
    return DType::Fp16;
  if (!a.type.isInteger() || !b.type.isInteger() ||
      (isDivision && a.type.isSigned() != b.type.isSigned()))
    return std::nullopt;
  return commonInteger(a.type, b.type);
}

} // namespace despina::frontend
