// The combiner of a reduction or a scan, applied to whole pieces.

#pragma once

#include "passes/tiling/Window.h"

namespace despina::tiling {

class Combiner {
public:
  explicit Combiner(mlir::Operation *op) : block(op->getRegion(0).front()) {}

  /// Whether it is only arithmetic and branches, which can be done on tiles.
  bool isElementwise() const;
  /// Combines tiles of one shape, element by element.
  Values operator()(Builder &builder, mlir::ValueRange earlier, mlir::ValueRange later) const;

  /// The value that changes nothing, for the combiners that are one familiar op. Otherwise null.
  mlir::TypedAttr identity() const;
  bool canRepeat() const;
  /// What a positive i32 `count` of copies of a tile combine to. Needs `canRepeat`.
  mlir::Value repeat(Builder &builder, mlir::Value tile, mlir::Value count) const;

private:
  mlir::Operation *onlyOp() const;

  mlir::Block &block;
};

} // namespace despina::tiling
