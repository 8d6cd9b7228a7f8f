// Integer tiles, pointer tiles and masks as affine functions of the element's coordinates.
//
//     m = pid * 128 + arange(0, 128)
//     k = k0 + arange(0, 64)
//     a + m[:, None] * K + k[None, :]          pointer a, base 128 pid K + k0, strides [K, 1]
//     (m[:, None] < M) & (k[None, :] < K)      base 128 pid - M, strides [1, 0], is negative; and
//                                              base k0 - K, strides [0, 1], is negative
//
// Scalars are taken apart too, down to symbols: arguments, induction variables, loaded values,
// quotients. Layouts are ignored.
//
// Integers wrap and polynomials do not, so a form always gives its value modulo 2^32. An extension
// or a comparison needs more, and lists what it needs in `narrow`. A user that wants the true value
// must prove those conditions, or have the launch or the kernel check them. An address lists none
// for a 32-bit offset: two places in an array that is not large differ by less than 2^32.

#pragma once

#include "analysis/Polynomial.h"

#include "llvm/ADT/DenseMap.h"

namespace despina {

/// `base + sum of strides[axis] * coordinate[axis]`. An axis of extent one has stride zero.
struct AffineIndex {
  Polynomial base;
  llvm::SmallVector<Polynomial, 2> strides;

  /// Whether all elements are equal.
  bool isUniform() const;
  /// The one axis along which the elements differ, if there is just one.
  std::optional<unsigned> onlyAxis() const;
  bool allSymbols(llvm::function_ref<bool(mlir::Value)> predicate) const;

  AffineIndex operator+(const AffineIndex &other) const;
  AffineIndex operator-(const AffineIndex &other) const { return *this + other * -1; }
  AffineIndex operator*(const Polynomial &factor) const;
  bool operator==(const AffineIndex &) const = default;
};

/// Polynomials that must each be in the range of an int32.
using Narrow = llvm::SmallVector<Polynomial, 0>;

struct AffineForm : AffineIndex {
  /// For pointers, the scalar pointer from which the index counts elements.
  mlir::Value pointer;

  /// A `dividend % modulus` that was taken to be its dividend.
  struct Remainder {
    AffineIndex dividend;
    Polynomial modulus;
    bool operator==(const Remainder &) const = default;
  };
  /// The form describes only the elements at which every dividend is in [0, modulus). Always empty
  /// unless the analysis was asked to see through remainders.
  llvm::SmallVector<Remainder, 0> remainders;
  Narrow narrow;
};

/// A mask is true where all of its parts are.
struct AffineMask {
  /// Each holds where it is negative: `i < n` is `i - n`, and `i >= 0` is `-i - 1`.
  llvm::SmallVector<AffineIndex, 2> bounds;
  /// Scalar booleans.
  llvm::SmallVector<mlir::Value, 1> conditions;
  /// Whether that is the whole mask. Otherwise it has further parts, which are not affine.
  bool isExact = true;
  Narrow narrow;
};

/// Answers on demand and remembers, so make a new one after erasing or changing ops.
class AffineAnalysis {
public:
  /// With `seeThroughRemainders`, `tile % uniform` has a form too: see `AffineForm::remainders`.
  explicit AffineAnalysis(bool seeThroughRemainders = false)
      : seeThroughRemainders(seeThroughRemainders) {}

  /// Of integers or pointers. A scalar always has a form, with no strides.
  std::optional<AffineForm> formOf(mlir::Value value);
  /// Of a scalar integer.
  Polynomial polynomialOf(mlir::Value scalar);
  /// What it takes for that to be its true value.
  Narrow narrowOf(mlir::Value scalar);
  /// Of booleans. A null value is the mask that is true everywhere.
  AffineMask maskOf(mlir::Value mask);

private:
  std::optional<AffineForm> deriveForm(mlir::Operation *op);
  std::optional<AffineMask> deriveMask(mlir::Operation *op);

  bool seeThroughRemainders;
  unsigned depth = 0;
  llvm::DenseMap<mlir::Value, std::optional<AffineForm>> forms;
  llvm::DenseMap<mlir::Value, AffineMask> masks;
};

} // namespace despina
