// Recovers the strided array behind a matrix of pointers and its mask.
//
//     tl.load(a + batch * SB + m[:, None] * K + k[None, :], mask=(m[:, None] < M) & (k[None, :] <
//     K))
//
// is the window at (k[0], m[0], batch) of an array with extents (K, M, the greatest batch + 1) and
// strides (1, K, SB). The mask gives the extents of the axes that it bounds. The others reach just
// as far as the launch does, and each part of the offset that is left over gets an axis of its own.

#pragma once

#include "analysis/LaunchBounds.h"
#include "ir/Dialect.h"

namespace despina {

/// Why an access is not for the copy engine, in the user's terms.
inline llvm::Error because(const llvm::Twine &reason) { return llvm::createStringError(reason); }

class RecoveredView {
public:
  /// For a two-dimensional load or store whose contiguous axis is `axis`.
  static llvm::Expected<std::unique_ptr<RecoveredView>> of(mlir::Operation *access, unsigned axis,
                                                           AffineAnalysis &affine);

  /// Every scalar that the window's origin depends on.
  llvm::SmallVector<mlir::Value> inputs() const;

  /// Puts the view and its requirements at the top of the kernel. Call it once.
  mlir::Value createView(tile::BufferType window);
  /// The window's first coordinates, computed at the builder's place.
  llvm::SmallVector<mlir::Value> createOrigin(mlir::ImplicitLocOpBuilder &builder) const;

  RecoveredView(mlir::func::FuncOp kernel, AffineAnalysis &affine)
      : affine(affine), bounds(kernel) {}

private:
  struct Axis {
    Polynomial stride;
    int64_t size = 1; ///< Of the window.
    Polynomial origin;
    /// Of the mask: `origin + i < *limit`, and `origin + i >= 0`.
    std::optional<Polynomial> limit;
    bool masksNegatives = false;
    mlir::Value extent;
  };

  std::optional<LaunchBounds::Bounds> boundsOf(const Polynomial &value);
  void demand(mlir::Value small, mlir::Value large);
  void demandNearby();
  llvm::Error readMask(const AffineMask &mask, unsigned contiguous);
  llvm::Error distribute(Polynomial rest);
  llvm::Error bound(Axis &axis, bool isStore, bool isLarge);

  AffineAnalysis &affine;
  LaunchBounds bounds;
  llvm::SmallSetVector<mlir::Value, 8> conditions; ///< Each must be at least zero.
  mlir::Value pointer;
  Polynomial offset;               ///< From the pointer to the array's first element.
  llvm::SmallVector<Axis, 3> axes; ///< The contiguous one first.
};

} // namespace despina
