// Polynomials with integer coefficients in scalar SSA values, such as `128 * %pid * %K + %k`.

#pragma once

#include "mlir/IR/Builders.h"
#include "mlir/IR/Value.h"

#include <optional>

namespace despina {

/// Each symbol stands for its value, sign-extended. Terms stay in the order in which they were
/// made, so that generated code does not depend on addresses in the compiler's memory.
class Polynomial {
public:
  struct Term {
    int64_t coefficient; ///< Never zero.
    llvm::SmallVector<mlir::Value, 2> symbols;
  };

  Polynomial(int64_t constant = 0); // NOLINT(google-explicit-constructor)
  static Polynomial symbol(mlir::Value value);

  llvm::ArrayRef<Term> terms() const { return sum; }
  bool isZero() const { return sum.empty(); }
  std::optional<int64_t> asConstant() const;
  bool mentions(mlir::Value symbol) const;
  bool allSymbols(llvm::function_ref<bool(mlir::Value)> predicate) const;
  /// The largest integer that divides every coefficient; zero for the zero polynomial.
  uint64_t content() const;

  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator-(const Polynomial &other) const { return *this + -other; }
  Polynomial operator-() const { return *this * -1; }
  Polynomial operator*(const Polynomial &other) const;
  bool operator==(const Polynomial &other) const { return (*this - other).isZero(); }

  /// The terms whose symbols all satisfy the predicate (so, the constant too), and the others.
  /// `split(isLaunchInvariant)` separates what the host can compute.
  std::pair<Polynomial, Polynomial> split(llvm::function_ref<bool(mlir::Value)> predicate) const;
  /// A quotient and the rest, with `*this == quotient * divisor + rest`. The quotient takes every
  /// term that is a multiple of the divisor: `(128 p K + k + 3).divide(K)` is `(128 p, k + 3)`.
  std::pair<Polynomial, Polynomial> divide(const Polynomial &divisor) const;
  Polynomial substitute(mlir::Value symbol, const Polynomial &replacement) const;

  /// Computes the polynomial in an integer type. The symbols must dominate the insertion point.
  mlir::Value materialize(mlir::OpBuilder &builder, mlir::Location loc, mlir::Type type) const;

private:
  void add(Term term);

  llvm::SmallVector<Term, 2> sum;
};

} // namespace despina
