// What an expression evaluates to. A Tensor is a run-time value; everything else exists only at
// compile time, though a Record may hold Tensors. Vals are immutable and cheap to copy.

#pragma once

#include "frontend/DType.h"
#include "frontend/Host.h"
#include "frontend/Limits.h"
#include "frontend/syntax/AST.h"

#include "mlir/IR/Value.h"

#include <memory>
#include <variant>

namespace despina::frontend {

class Val;
struct Builtin;

using Shape = llvm::SmallVector<int64_t, 4>;
/// Python's `int`: signed, and always `limits::integerBits` wide.
using Integer = llvm::APInt;

/// A scalar or a tile.
struct Tensor {
  mlir::Value ir;
  DType dtype;

  ArrayRef<int64_t> shape() const;
  size_t rank() const { return shape().size(); }
  int64_t size() const;
  bool operator==(const Tensor &) const = default;
};

/// A `tl.dtype`: an element type, a tile's type if it has a shape, or a block pointer's type.
struct TypeVal {
  DType element;
  Shape shape;
  bool isBlockPointer = false;
  bool operator==(const TypeVal &) const = default;
};

/// A group of builtins, such as "tl" or "libdevice".
struct Namespace {
  StringRef name;
  bool operator==(const Namespace &) const = default;
};

/// A function of the prelude, or a function or an aggregate class of a kernel file.
struct FileFunction {
  const SyntaxTree *file;
  const FunctionDef *definition;
  bool operator==(const FileFunction &) const = default;
};

/// A file or a folder that a kernel file imports, by its path without ".py".
struct FileModule {
  StringRef stem;
  bool operator==(const FileModule &) const = default;
};

/// A Function, an AggregateClass or an Object of the host.
struct HostObject {
  HostHandle handle;
  bool isFunction;
  StringRef name;
  bool isAggregateClass = false;
  bool operator==(const HostObject &other) const { return handle == other.handle; }
};

/// What a variable holds when it has no one type: an error to read, harmless otherwise.
struct Unusable {
  std::shared_ptr<const std::string> reason;
  Span cause;
  bool operator==(const Unusable &other) const { return reason == other.reason; }
};

struct Ellipsis {
  bool operator==(const Ellipsis &) const = default;
};

/// Any value that is made of others. Branches and loops take all of them apart in the same way.
struct Record {
  enum class Kind : uint8_t {
    Tuple,       ///< Also lists. A named tuple has `fields`.
    TupleClass,  ///< `items` are the defaults of the last few `fields`.
    Aggregate,   ///< Its class, as the field `__class__`, and then its own `fields`.
    Dict,        ///< A tuple of keys, which are constants, and a tuple of values.
    TypeOf,      ///< A constant's type holds it, and a tuple's its items' types. `name` says which.
    Slice,       ///< start, stop, step
    Range,       ///< start, stop, step, num_stages, loop_unroll_factor
    StaticRange, ///< start, stop, step
    Method,      ///< function, receiver
    Text,        ///< A string, then for each run-time field: its Tensor, its format, a string.
    Perhaps,     ///< A value, and whether the source gave it. `name` is the fault if it did not.
    BlockPointer, ///< base, shape, strides, block_shape, offsets
    Descriptor,   ///< base, shape, strides, block_shape, whether it pads with NaN
  };
  Kind kind;
  std::vector<Val> items;
  std::vector<StringRef> fields;
  StringRef name;
  /// The values in it, and the records around the deepest, both counting itself.
  uint64_t weight = 1;
  unsigned depth = 1;

  /// The `name` of a Tuple that was written as a list.
  static constexpr StringRef list = "list";
  bool isList() const { return name == list && fields.empty(); }
  /// Of a Dict.
  ArrayRef<Val> keys() const;
  ArrayRef<Val> values() const;
};

class Val {
public:
  Val() = default; ///< None
  Val(std::same_as<bool> auto value) : data(value) {}
  Val(std::same_as<double> auto value) : data(value) {}
  Val(Tensor value) : data(value) {}
  Val(TypeVal value) : data(std::move(value)) {}
  Val(DType value) : data(TypeVal{value}) {}
  Val(Namespace value) : data(value) {}
  Val(const Builtin &value) : data(&value) {}
  Val(FileFunction value) : data(value) {}
  Val(FileModule value) : data(value) {}
  Val(HostObject value) : data(value) {}
  Val(Unusable value) : data(std::move(value)) {}
  Val(Ellipsis value) : data(value) {}
  Val(Record value);
  Val(const Integer &value) : data(value.sextOrTrunc(limits::integerBits)) {}
  static Val integer(int64_t value) { return Integer(64, value, /*isSigned=*/true); }
  static Val string(std::string text);
  static Val tuple(std::vector<Val> items) { return Record{Record::Kind::Tuple, std::move(items)}; }
  static Val tupleOf(ArrayRef<int64_t> integers);

  template <typename T>
  const T *as() const {
    return std::get_if<T>(&data);
  }
  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(data);
  }
  bool isNone() const { return is<std::monostate>(); }
  bool isNumber() const { return is<bool>() || is<Integer>() || is<double>(); }
  bool isAggregateClass() const;
  /// Whether it is a function whose source the frontend reads.
  bool hasDefinition() const;
  /// Whether it is a list or a dictionary, which Python could change.
  bool isMutable() const;
  const std::string *asString() const;
  const Record *asRecord() const;
  const Record *asRecord(Record::Kind kind) const;
  const Record *asTuple() const { return asRecord(Record::Kind::Tuple); }
  /// Of an integer or a boolean.
  std::optional<Integer> toInteger() const;
  std::optional<int64_t> toInt64() const;
  /// Of any number.
  std::optional<double> toDouble() const;

  /// Whether they are of one type and one value: 1, 1.0 and True all differ.
  bool isIdentical(const Val &other) const;
  /// Whether they are identical but for which Tensor of a type stands in each place.
  bool hasSameForm(const Val &other) const;

  /// Appends the run-time values inside it.
  void flatten(llvm::SmallVectorImpl<Tensor> &tensors) const;
  /// The same, with each value inside it that is not a record replaced, in order.
  Val mapLeaves(llvm::function_ref<Val(const Val &)> replace) const;
  Val mapTensors(llvm::function_ref<mlir::Value(Tensor)> replace) const;

  /// Whether `test` holds of it, or of any value inside it.
  bool anyPart(llvm::function_ref<bool(const Val &)> test) const;
  /// Whether only the host knows all that it, or a part of it, means.
  bool involvesHost() const;

  /// For a message. It is Python's `str` of plain constants; a Tensor shows its type.
  std::string str() const;
  std::string repr() const;

  /// Of a number or a string that stands for an object of the host, such as an `IntEnum`'s member.
  HostHandle origin = 0;

private:
  using String = std::shared_ptr<const std::string>;
  using RecordPointer = std::shared_ptr<const Record>;
  bool matches(const Val &other, bool onlyInForm) const;

  std::variant<std::monostate, bool, Integer, double, String, Tensor, TypeVal, RecordPointer,
               Namespace, const Builtin *, FileFunction, FileModule, HostObject, Unusable, Ellipsis>
      data;
};

/// Says what it is, for a message: "a 64x32 float16 tile", "the integer 3".
llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Val &value);
inline llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Tensor &value) {
  return os << Val(value);
}

/// "64x32", or "()" for a scalar.
std::string formatShape(ArrayRef<int64_t> shape);

} // namespace despina::frontend
