// The functions of scalars that graphs are made of: how each is written, and what it costs.

#pragma once

#include "llvm/ADT/StringRef.h"

namespace despina::graph {

/// How tightly an expression binds in Python.
enum class Precedence : uint8_t { Compare, Or, Xor, And, Shift, Add, Multiply, Prefix, Primary };

struct Function {
  llvm::StringLiteral name;
  unsigned arity;
  llvm::StringLiteral format; ///< With `$0`, `$1` and `$2` for the operands.
  Precedence precedence = Precedence::Primary;
  unsigned instructions = 1; ///< For one float32.
  unsigned special = 0;      ///< How many of those go to the special-function unit.
  /// Whether it jumps, so that a 16-bit operand must first be rounded as PyTorch rounds it.
  bool jumps = false;
};

/// What a reduction or a scan does with its terms.
struct Combiner {
  enum Identity : uint8_t { Zero, One, Least, Greatest };

  llvm::StringLiteral name;
  llvm::StringLiteral function; ///< Of two terms.
  Identity identity;
  /// The language's own reduction and scan, where it has them.
  llvm::StringLiteral reduction, scan;
};

const Function *findFunction(llvm::StringRef name);
const Combiner *findCombiner(llvm::StringRef name);

} // namespace despina::graph
