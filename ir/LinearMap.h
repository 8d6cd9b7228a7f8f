// Linear maps over GF(2), on numbers seen as vectors of bits.
//
// A map is given by the image of each input bit, and sends a number to the XOR of the images of
// its set bits. With images [1, 2, 5, 10], the number 6 = 0b0110 goes to 2 ^ 5 = 7. Every layout,
// in registers or in shared memory, is such a map.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <optional>

namespace despina {

class LinearMap {
public:
  LinearMap() = default;
  LinearMap(llvm::ArrayRef<uint32_t> images) : images(images) {}

  /// Sends the i-th input bit to the i-th set bit of `mask`.
  static LinearMap onto(uint32_t mask);

  uint32_t operator()(uint32_t input) const;
  uint32_t operator[](unsigned bit) const { return images[bit]; }
  unsigned inputBits() const { return images.size(); }
  llvm::ArrayRef<uint32_t> bases() const { return images; }
  void append(uint32_t image) { images.push_back(image); }

  /// The output bits that some input sets.
  uint32_t support() const;
  /// The input bits whose images have any of these output bits.
  uint32_t inputsTouching(uint32_t outputs) const;
  /// The input bits that are sent to zero.
  uint32_t ignoredBits() const;
  /// The dimension of the image.
  unsigned rank() const;
  /// An input that is sent to `output`, if there is one. It sets no ignored bit.
  std::optional<uint32_t> preimage(uint32_t output) const;
  /// This map, then `outer`.
  LinearMap then(const LinearMap &outer) const;

  bool operator==(const LinearMap &) const = default;

private:
  llvm::SmallVector<uint32_t, 8> images;
};

} // namespace despina
