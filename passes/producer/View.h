// The strided array behind a matrix of pointers and its mask, as the copy engine takes it. The host
// works out all of a BoundedView; what a ShiftedView needs may come from memory.

#pragma once

#include "analysis/Aliasing.h"
#include "analysis/LaunchBounds.h"
#include "analysis/Regularity.h"
#include "ir/Dialect.h"

namespace despina {

/// Why an access is not for the copy engine, in the user's terms.
inline llvm::Error because(const llvm::Twine &reason) { return llvm::createStringError(reason); }

/// What views ask about a kernel.
struct Addresses {
  explicit Addresses(mlir::func::FuncOp kernel)
      : aliasing(kernel), affine(/*seeThroughRemainders=*/true), regularity(kernel) {}

  Aliasing aliasing;
  AffineAnalysis affine;
  RegularityAnalysis regularity;
};

class View {
public:
  /// For a two-dimensional load or store whose contiguous axis is `axis`.
  static llvm::Expected<std::unique_ptr<View>> of(mlir::Operation *access, unsigned axis,
                                                  Addresses &addresses);
  View(mlir::Operation *op, unsigned axis, Addresses &addresses, AffineForm form);
  virtual ~View() = default;

  /// Every scalar that the window's origin depends on.
  virtual llvm::SmallVector<mlir::Value> inputs() const = 0;
  /// Puts the view and its requirements at the top of the kernel. Call it once.
  virtual mlir::Value createView(tile::BufferType window) = 0;
  /// The window's first coordinates, computed at the builder's place.
  virtual llvm::SmallVector<mlir::Value> createOrigin(mlir::ImplicitLocOpBuilder &b) const = 0;

protected:
  virtual llvm::Error recover() = 0;

  std::optional<LaunchBounds::Bounds> boundsOf(const Polynomial &value);
  void demand(mlir::Value small, mlir::Value large);
  /// A remainder that wraps only where nobody looks is one more bound of the mask. Any other must
  /// never wrap.
  llvm::Error readRemainders(AffineMask &mask);
  llvm::Error demandExact(llvm::ArrayRef<Polynomial> narrow);

  mlir::Operation *op;
  Access access;
  llvm::ArrayRef<int64_t> shape;
  unsigned contiguous;
  Addresses &addresses;
  AffineAnalysis &affine;
  AffineForm form;
  bool isLarge;
  LaunchBounds bounds;
  llvm::SmallSetVector<mlir::Value, 8> conditions; ///< Each must be at least zero.
};

} // namespace despina
