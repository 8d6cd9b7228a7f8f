// Scratch memory for the tiles that can be neither held in registers nor computed again.

#pragma once

#include "passes/tiling/Window.h"

namespace despina::tiling {

/// One tile in scratch memory, in row-major order.
struct Slot {
  mlir::Value memory;
  mlir::RankedTensorType type;

  mlir::Value load(Builder &builder, const Window &window) const {
    return load(builder, window, 0, {});
  }
  /// With `indices`, a tile of the window's shape, in place of the coordinates along one axis.
  mlir::Value load(Builder &builder, const Window &window, unsigned axis,
                   mlir::Value indices) const;
  void store(Builder &builder, const Window &window, mlir::Value piece) const;
};

/// Hands out shared memory while there is some, and then global memory.
class Storage {
public:
  explicit Storage(int64_t sharedBytes) : sharedBytes(sharedBytes) {}

  /// `reason` completes a remark: "kept in shared memory, ...".
  Slot allocate(Builder &builder, mlir::Type type, llvm::StringRef reason);

private:
  int64_t sharedBytes;
};

} // namespace despina::tiling
