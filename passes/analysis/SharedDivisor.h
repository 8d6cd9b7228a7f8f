// Whether a float division computes one reciprocal for several elements. That can change a last
// bit, as the product may then fuse with a sum.

#pragma once

#include "ir/Dialect.h"
#include "ir/Layout.h"

namespace despina {

/// Boolean, on a division: the answer as it was before a pass changed what a thread holds.
constexpr llvm::StringLiteral kSharesDivisor = "tile.shares_divisor";

/// Of a laid-out division.
inline bool sharesDivisor(mlir::arith::DivFOp division) {
  if (auto settled = division->getAttrOfType<mlir::BoolAttr>(kSharesDivisor))
    return settled.getValue();
  auto registers = [](mlir::Value value) {
    return tile::isTile(value) ? layoutOf(value).numLiveRegisters() : 1;
  };
  mlir::Operation *op = division.getRhs().getDefiningOp();
  return llvm::isa_and_nonnull<tile::SplatOp, tile::BroadcastOp>(op) &&
         registers(division.getRhs()) >= 4 * registers(op->getOperand(0));
}

} // namespace despina
