// The simulator's form of a tensor map, and the swizzle that the copy engine and `wgmma` share.

#pragma once

#include "runtime/Device.h"

#include <optional>

namespace despina::sim {

/// Refuses what cuTensorMapEncodeTiled refuses.
llvm::Error encodeTensorMap(const TensorMapShape &shape, TensorMap &map);
/// Nothing if the bytes are not a tensor map.
std::optional<TensorMapShape> decodeTensorMap(const TensorMap &map);

/// Where the byte that would be at `address` of shared memory lies under a swizzle of 0, 32, 64 or
/// 128 bytes: its 16-byte chunk is moved by the number of its 128-byte line, less `firstLine`.
constexpr uint32_t swizzle(uint32_t address, unsigned swizzleBytes, unsigned firstLine = 0) {
  return swizzleBytes ? address ^ (((address / 128) - firstLine) * 16 % swizzleBytes) : address;
}

} // namespace despina::sim
