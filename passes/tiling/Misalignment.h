// Finds the accesses that one shift of their coordinates would align to 16 bytes.

#pragma once

#include "analysis/Affine.h"
#include "analysis/Regularity.h"

namespace despina::tiling {

struct MisalignedRows {
  /// Pointer tiles whose rows all start the same number of elements past an aligned address.
  llvm::SmallVector<mlir::Value> pointers;
  /// That number, modulo the vector's length, by the coordinates along the other axes.
  AffineIndex start;
};

/// The largest such set among some accesses, which are made `sizes` elements at a time and in
/// vectors of `vector` elements along `axis`. It is empty if there is nothing to gain.
MisalignedRows findMisalignedRows(llvm::ArrayRef<mlir::Operation *> accesses, unsigned axis,
                                  llvm::ArrayRef<int64_t> sizes, int64_t vector,
                                  AffineAnalysis &affine, const RegularityAnalysis &regularity);

/// The elements in a full-width access of the narrowest type, and at least four.
int64_t vectorOf(llvm::ArrayRef<mlir::Operation *> accesses);

} // namespace despina::tiling
