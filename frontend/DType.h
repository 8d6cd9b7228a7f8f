// The language's element types and their promotion rules. MLIR's integers are signless and the tile
// dialect's pointers do not tell a boolean from a byte, so the frontend keeps a DType beside each
// value.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"

#include <optional>

namespace despina::frontend {

struct DType {
  enum Scalar : uint8_t {
    Int1,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Int8,
    Int16,
    Int32,
    Int64,
    Fp16,
    Bf16,
    Fp32,
    Fp64,
    Fp8E4,
    Fp8E5,
    // These can be named and compared, but no value has one.
    Fp8E4B15,
    Fp8E4B8,
    Fp8E5B16,
    Void,
  };

  struct Traits {
    llvm::StringRef name;      ///< `str(dtype)`
    llvm::StringRef attribute; ///< Its name in `despina.language`.
    llvm::StringRef signature;
    unsigned bits;
    unsigned mantissaBits = 0;
    unsigned exponentBias = 0;
  };
  /// One row for each Scalar.
  static llvm::ArrayRef<Traits> table();

  constexpr DType(Scalar scalar = Void) : scalar(scalar) {}
  /// From its spelling in a signature or its name, after any number of `*`.
  static std::optional<DType> parse(llvm::StringRef text);
  static std::optional<DType> integer(int64_t bits, bool isSigned);

  bool isPointer() const { return indirections > 0; }
  bool isBool() const { return *this == Int1; }
  bool isUnsigned() const { return isAmong(Int1, UInt64); }
  bool isSigned() const { return isAmong(Int8, Int64); }
  bool isInteger() const { return isAmong(Int1, Int64); }
  bool isFloat() const { return isAmong(Fp16, Fp8E5B16); }
  bool isFp8() const { return isAmong(Fp8E4, Fp8E5B16); }
  bool hasValues() const { return scalar <= Fp8E5; }

  const Traits &traits() const { return table()[scalar]; }
  unsigned bits() const { return isPointer() ? 64 : traits().bits; }
  DType pointer() const;
  DType pointee() const;
  std::string name() const;
  std::string signature() const;

  bool operator==(const DType &) const = default;

  Scalar scalar;
  uint8_t indirections = 0;
  bool isConst = false; ///< Of a pointer: nothing may be stored through it.

private:
  bool isAmong(Scalar first, Scalar last) const {
    return !isPointer() && scalar >= first && scalar <= last;
  }
};

/// As a user would write it: "float32", "pointer<int8>".
llvm::raw_ostream &operator<<(llvm::raw_ostream &os, DType type);

/// C's usual arithmetic conversions, without the promotion to `int`.
DType commonInteger(DType a, DType b);

/// One side of a binary operation. A literal is a Python number, which takes the other side's type
/// unless it is of a higher kind (boolean < integer < float).
struct OperandType {
  DType type;
  bool isLiteral = false;
};

/// The type in which an operation on two numbers is done, if there is one. Division has no 16-bit
/// floating-point form, and does not mix signed with unsigned integers.
std::optional<DType> commonType(OperandType a, OperandType b, bool isDivision);

} // namespace despina::frontend
