// A view whose extents the host works out.
//
//     tl.load(a + b * SB + m[:, None] * K + k[None, :], mask=(m[:, None] < M) & (k[None, :] < K))
//
// is the window at (k[0], m[0], b) of an array with extents (K, M, the greatest b + 1) and
// strides (1, K, SB). The mask gives the extents of the axes that it bounds. The others reach just
// as far as the launch does, and each part of the offset that is left over gets an axis of its own.

#pragma once

#include "passes/producer/View.h"

namespace despina {

class BoundedView : public View {
public:
  using View::View;

  llvm::SmallVector<mlir::Value> inputs() const override;
  mlir::Value createView(tile::BufferType window) override;
  llvm::SmallVector<mlir::Value> createOrigin(mlir::ImplicitLocOpBuilder &b) const override;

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

  llvm::Error recover() override;
  void demandNearby();
  llvm::Error readMask(const AffineMask &mask);
  llvm::Error distribute(Polynomial rest);
  llvm::Error bound(Axis &axis);

  Polynomial offset;               ///< From the pointer to the array's first element.
  llvm::SmallVector<Axis, 3> axes; ///< The contiguous one first.
};

} // namespace despina
