// The algebra of indices and sizes. An index is a polynomial in variables, symbols, and floored
// quotients and remainders of other indices. A variable knows its extent, so indices simplify as
// they are made:
//
//     (16 * h + d) / 16  =  h            if d < 16
//     p / n * n + p % n  =  p
//
// Indices are interned: they are one pointer wide, and those that simplify alike compare equal.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <memory>
#include <optional>
#include <string>

namespace despina::graph {

struct Atom;
struct Polynomial;
class Index;
using Indices = llvm::SmallVector<Index, 6>;

struct Term {
  int64_t coefficient;
  llvm::SmallVector<const Atom *, 2> atoms;
};

class Index {
public:
  Index(int64_t constant = 0);
  explicit Index(const Polynomial *polynomial) : polynomial(polynomial) {}
  /// Takes the values from 0 up to `extent`. With an extent of 1 it is just 0.
  static Index variable(unsigned number, Index extent);
  static Index symbol(unsigned number);

  friend Index operator+(Index a, Index b);
  friend Index operator*(Index a, Index b);
  friend Index operator-(Index a, Index b) { return a + b * -1; }
  /// These round down. The divisor is positive, and has no variables.
  friend Index operator/(Index a, Index divisor);
  friend Index operator%(Index a, Index divisor);
  bool operator==(const Index &) const = default;

  llvm::ArrayRef<Term> terms() const;
  std::optional<int64_t> constant() const;
  /// Its variables, each once.
  llvm::ArrayRef<Index> variables() const;
  bool uses(Index variable) const;
  bool isVariable() const;
  /// Of a variable.
  unsigned number() const;
  Index extent() const;

  /// What multiplies `variable`, unless that also stands in a quotient or a remainder.
  std::optional<Index> coefficientOf(Index variable) const;
  /// The quotient, if `divisor` is one term and divides each of this index's.
  std::optional<Index> dividedExactly(Index divisor) const;
  Index substitute(llvm::function_ref<Index(Index variable)> replacement) const;
  /// Variable number `i` becomes `values[i]`.
  Index at(llvm::ArrayRef<Index> values) const;

  /// Whether that is proved, for every value of the variables and symbols.
  bool isNonNegative() const;
  bool isNegative() const { return (Index(-1) - *this).isNonNegative(); }
  /// A bound that has no variables.
  Index greatest() const;
  /// Its value when the symbols have their likely values, `one` is 1 and other variables are 0.
  int64_t likely(std::optional<Index> one = std::nullopt) const;

  /// As an expression for a kernel or for Python.
  std::string print(llvm::function_ref<std::string(const Atom &)> nameOf) const;
  const Polynomial *identity() const { return polynomial; }

private:
  const Polynomial *polynomial;
};

struct Atom {
  enum Kind : uint8_t { Variable, Symbol, Quotient, Remainder } kind;
  unsigned number;
  Index numerator;
  Index divisor; ///< Or a variable's extent.
  Index self;
  unsigned serial;
};

Index product(llvm::ArrayRef<Index> factors);
Indices at(llvm::ArrayRef<Index> indices, llvm::ArrayRef<Index> values);
/// The indices of element number `flat` of an array of these sizes, in row-major order.
Indices unflatten(Index flat, llvm::ArrayRef<Index> sizes);

/// Holds the indices that this thread makes while it exists.
class IndexPool {
public:
  struct Symbol {
    int64_t least, likely;
  };
  struct Storage;

  explicit IndexPool(llvm::ArrayRef<Symbol> symbols);
  ~IndexPool();

private:
  std::unique_ptr<Storage> storage;
  Storage *outer;
};

} // namespace despina::graph
