#include "runtime/sim/TensorMaps.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>

namespace despina::sim {

namespace {
struct Encoded {
  static constexpr uint64_t expectedMark = 0x70616D726F736E74;
  uint64_t mark = expectedMark;
  TensorMapShape shape;
};
static_assert(sizeof(Encoded) == sizeof(TensorMap));
} // namespace

/// The rule that the shape breaks, or null.
static const char *brokenRule(const TensorMapShape &shape) {
  if (shape.rank < 1 || shape.rank > TensorMapShape::maxRank)
    return "have one to five axes";
  if (!llvm::is_contained({1U, 2U, 4U, 8U}, shape.elementBytes))
    return "have elements of 1, 2, 4 or 8 bytes";
  if (!llvm::is_contained({0U, 32U, 64U, 128U}, shape.swizzleBytes))
    return "have a swizzle of 0, 32, 64 or 128 bytes";
  if (shape.address % 16 != 0)
    return "start at a multiple of 16 bytes";
  uint64_t boxBytes = shape.elementBytes;
  for (unsigned axis = 0; axis < shape.rank; ++axis) {
    if (shape.extents[axis] < 1 || shape.extents[axis] > uint64_t(1) << 32)
      return "have extents from 1 to 2^32";
    if (shape.box[axis] < 1 || shape.box[axis] > 256)
      return "have a box with extents from 1 to 256";
    if (axis > 0 && (shape.strideBytes[axis - 1] % 16 != 0 || shape.strideBytes[axis - 1] >> 40))
      return "have strides that are multiples of 16 bytes, below 2^40";
    boxBytes *= shape.box[axis];
  }
  unsigned rowBytes = shape.box[0] * shape.elementBytes;
  if (rowBytes % 16 != 0)
    return "have a box whose rows are multiples of 16 bytes";
  if (shape.swizzleBytes && rowBytes > shape.swizzleBytes)
    return "have a box whose rows are no longer than its swizzle";
  if (boxBytes > uint64_t(228) * 1024)
    return "have a box that fits in shared memory";
  return nullptr;
}

llvm::Error encodeTensorMap(const TensorMapShape &shape, TensorMap &map) {
  if (const char *rule = brokenRule(shape))
    return llvm::createStringError(llvm::Twine("a tensor map must ") + rule);
  Encoded encoded{Encoded::expectedMark, shape};
  std::memcpy(map.bytes.data(), &encoded, sizeof(encoded));
  return llvm::Error::success();
}

std::optional<TensorMapShape> decodeTensorMap(const TensorMap &map) {
  auto encoded = std::bit_cast<Encoded>(map);
  if (encoded.mark != Encoded::expectedMark || brokenRule(encoded.shape))
    return std::nullopt;
  return encoded.shape;
}

} // namespace despina::sim
