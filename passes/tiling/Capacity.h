// What fits in a block's registers and shared memory, and so what has to be tiled.

#pragma once

#include "ir/Dialect.h"

namespace despina::tiling {

class Capacity {
public:
  explicit Capacity(mlir::func::FuncOp kernel);

  /// Whether a tile has too many elements to be held at once.
  bool isLarge(mlir::Value value) const {
    return llvm::product_of(tile::shapeOf(value)) > maxElements;
  }
  /// Whether a dot must take its K in parts, though each of its tiles might fit alone.
  bool isLong(tile::DotOp dot) const;
  /// How much of K one product takes, for a piece of the result with this many rows and columns.
  static int64_t depthOf(tile::DotOp dot, int64_t rows, int64_t columns);

  int64_t threads;
  int64_t maxElements;
  /// The shared memory that tiles may be kept in.
  int64_t scratchBytes;

private:
  int64_t sharedBytes;
};

/// The most rows, and the most columns, in a piece of a dot's result.
constexpr int64_t kDotPiece = 128;

} // namespace despina::tiling
