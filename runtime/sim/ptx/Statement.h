// One PTX instruction as the parser hands it to the decoder, with its names resolved.

#pragma once

#include "runtime/sim/Floats.h"
#include "runtime/sim/Program.h"

#include "llvm/ADT/StringRef.h"

namespace despina::sim {

struct Type {
  enum class Kind : uint8_t { Predicate, Bits, Unsigned, Signed, Float };
  Kind kind = Kind::Bits;
  unsigned bits = 32; ///< Of the whole, when it is packed.
  FloatFormat format = {};
  unsigned count = 1; ///< Two for `f16x2`.

  bool isFloat() const { return kind == Kind::Float; }
  bool isSigned() const { return kind == Kind::Signed; }
  bool isPredicate() const { return kind == Kind::Predicate; }
  bool is(FloatFormat other) const { return isFloat() && format == other; }
  unsigned elementBits() const { return bits / count; }

  static Type predicate() { return {Kind::Predicate, 1}; }
  static Type ofBits(unsigned bits) { return {Kind::Bits, bits}; }
  /// `name` has no leading dot.
  static std::optional<Type> parse(llvm::StringRef name);
};

struct Function {
  std::string name;
  uint32_t index = 0; ///< In `Program::functions`.
  /// One more than the index in `Program::calls` of the call that a lane is in, or zero.
  Register caller;
  bool isDefined = false;
  bool isCalled = false;

  /// Whether the simulator supplies it, as the driver would.
  bool isBuiltin() const { return name == "vprintf" || name == "__assertfail"; }
};

struct Operand {
  enum class Kind : uint8_t {
    Register,
    Integer,
    Single,   ///< `value` is the bits of a float.
    Double,   ///< `value` is the bits of a double.
    Variable, ///< `value` is its address, with any offset.
    Function,
    Label, ///< `value` indexes `Program::labels`.
    String,
    Timer,   ///< `%clock64` and the like.
    Sink,    ///< `_`
    List,    ///< `{a, b}` or `(a, b)`
    Address, ///< `[elements[0] + value, elements[1]...]`
  };
  Kind kind = Kind::Sink;
  bool followsBar = false; ///< The `q` of `p|q`.
  Register place;
  uint64_t value = 0;
  Variable variable;
  Function *function = nullptr;
  llvm::StringRef text; ///< Its first token.
  std::vector<Operand> elements;
};

struct Statement {
  std::optional<Register> guard;
  llvm::StringRef name;
  llvm::SmallVector<llvm::StringRef, 8> modifiers; ///< Without their dots.
  llvm::SmallVector<Operand, 4> operands;
  unsigned ptxLine = 0;
  SourceLocation location;
  const Function *parent = nullptr; ///< Null in the entry.
};

} // namespace despina::sim
