// A view for a window whose place or size only the kernel knows, such as one that ends at a loaded
// length.
//
// The view is just as large as the window. A window with 5 rows masked off starts at row 5 of it,
// and so sticks out by 5 rows, which the copy engine leaves alone. A third axis, whose stride is 16
// bytes, then moves the whole to the right address, and a fourth lets it move backward. So no byte
// outside the mask is touched, and no tensor map changes on the device.

#pragma once

#include "passes/producer/View.h"

namespace despina {

class ShiftedView : public View {
public:
  using View::View;

  llvm::SmallVector<mlir::Value> inputs() const override;
  mlir::Value createView(tile::BufferType window) override;
  llvm::SmallVector<mlir::Value> createOrigin(mlir::ImplicitLocOpBuilder &b) const override;

private:
  /// `first + i < limit` along an axis, in a type in which `first + i` does not wrap.
  struct Bound {
    unsigned axis;
    Polynomial first, limit;
    mlir::Type type;
  };

  llvm::Error recover() override;
  /// `axes` says which axis of the window each axis of the mask is.
  llvm::Error readMask(mlir::Value mask, llvm::SmallVector<unsigned, 2> axes);
  llvm::Error readComparison(mlir::arith::CmpIOp comparison, llvm::ArrayRef<unsigned> axes);
  int64_t perChunk() const;

  llvm::SmallVector<Bound, 2> limits;
  llvm::SmallVector<mlir::Value, 1> switches; ///< Scalar parts of the mask.
  mlir::Value columns;                        ///< The view's, if the host cuts them short.
  Narrow narrow;
};

} // namespace despina
