// The functions that the frontend implements itself. Each is a row in a table: its signature, in
// Python, and a function that gets the arguments bound to it.
//
//   {"tl.where(condition, x, y)", where}
//
// Whatever can be written in the language is in frontend/prelude/ instead.

#pragma once

#include "frontend/Builder.h"

#include "llvm/ADT/StringSwitch.h"

namespace despina::frontend {

class Evaluator;
class Call;

struct Builtin {
  using Function = FailureOr<Val>(Call &call);
  enum Form : uint8_t { Free, AlsoMethod };

  /// After the name of its namespace.
  StringRef signature;
  Function *function;
  Form form = Free;
  /// For a function that serves many rows.
  StringRef detail = {};

  StringRef qualifiedName() const { return signature.split('(').first; }
  StringRef name() const { return qualifiedName().split('.').second; }
};

ArrayRef<Builtin> coreBuiltins();
ArrayRef<Builtin> debugBuiltins();
ArrayRef<Builtin> descriptorBuiltins();
ArrayRef<Builtin> dotBuiltins();
ArrayRef<Builtin> libdeviceBuiltins();
ArrayRef<Builtin> mapBuiltins();
ArrayRef<Builtin> mathBuiltins();
ArrayRef<Builtin> memoryBuiltins();
ArrayRef<Builtin> pythonBuiltins();
ArrayRef<Builtin> reductionBuiltins();
ArrayRef<Builtin> shapeBuiltins();
ArrayRef<Builtin> typeBuiltins();

/// A value passed in a call, by position if it has no name.
struct Passed {
  Val value;
  Span span;
  StringRef name = {};
};

/// One argument of a builtin, with the checks that most of them need.
class Argument {
public:
  Argument(Builder &builder, StringRef callee, Passed passed)
      : value(std::move(passed.value)), builder(builder), callee(callee), name(passed.name),
        span(passed.span) {}

  Val value;

  bool isNone() const { return value.isNone(); }
  /// "'axis' of 'sum' must be <what>, but it is ..."
  Complaint mustBe(const llvm::Twine &what) const;
  Complaint error() const { return builder.error(span); }
  /// The same argument with another value, such as one of its items.
  Argument with(Val other) const { return {builder, callee, {std::move(other), span, name}}; }
  /// Its items if it is a tuple, or else itself alone.
  llvm::SmallVector<Argument, 4> items() const;

  // At run time. A number becomes a scalar.
  FailureOr<Tensor> tensor() const;
  FailureOr<Tensor> tile() const;
  FailureOr<Tensor> pointer() const;
  FailureOr<Tensor> mask() const;
  FailureOr<Tensor> integerScalar() const;

  // At compile time.
  FailureOr<int64_t> integer() const;
  FailureOr<bool> flag() const;
  FailureOr<StringRef> string() const;
  FailureOr<DType> type() const;
  /// Counts a negative axis from the end.
  FailureOr<size_t> axis(size_t rank) const;
  /// One integer or a tuple of them; of a `*rest` parameter, also one tuple.
  FailureOr<Shape> integers() const;
  FailureOr<Shape> shape() const;

  /// What the string stands for. None and "" stand for `absent`.
  template <typename T>
  FailureOr<T> choice(T absent, std::initializer_list<std::pair<StringRef, T>> options) const {
    llvm::SmallVector<StringRef> words;
    llvm::append_range(words, llvm::make_first_range(options));
    size_t index = TRY(indexAmong(words));
    return index == words.size() ? absent : options.begin()[index].second;
  }

private:
  FailureOr<size_t> indexAmong(ArrayRef<StringRef> words) const;

  Builder &builder;
  StringRef callee;
  StringRef name;
  Span span;
};

/// A call of a builtin, with one argument for each parameter.
class Call {
public:
  Evaluator &evaluator;
  Builder &builder;
  const Builtin &row;
  std::vector<Passed> arguments;

  Argument operator[](size_t index) const { return {builder, row.name(), arguments[index]}; }
  Argument operator[](StringRef name) const;
  Complaint error() const { return builder.error(); }
};

} // namespace despina::frontend
