#include "ir/LinearMap.h"

#include "llvm/Support/MathExtras.h"

#include "llvm/ADT/STLExtras.h"

#include <array>
#include <bit>

using namespace despina;

namespace {

/// Gaussian elimination: for each leading bit, an output with that bit and the input it came from.
struct Echelon {
  struct Row {
    uint32_t output = 0, input = 0;
  };

  explicit Echelon(llvm::ArrayRef<uint32_t> images) {
    for (auto [bit, image] : llvm::enumerate(images))
      if (Row row = reduce({image, 1u << bit}); row.output)
        rows[std::bit_width(row.output) - 1] = row;
  }

  Row reduce(Row row) const {
    while (row.output) {
      Row pivot = rows[std::bit_width(row.output) - 1];
      if (!pivot.output)
        break;
      row = {row.output ^ pivot.output, row.input ^ pivot.input};
    }
    return row;
  }

  std::array<Row, 32> rows;
};

} // namespace

LinearMap LinearMap::onto(uint32_t mask) {
  LinearMap map;
  for (; mask; mask &= mask - 1)
    map.append(mask & -mask);
  return map;
}

uint32_t LinearMap::operator()(uint32_t input) const {
  uint32_t output = 0;
  for (unsigned bit = 0; bit < images.size() && input >> bit; ++bit)
    if (input >> bit & 1)
      output ^= images[bit];
  return output;
}

uint32_t LinearMap::support() const {
  uint32_t bits = 0;
  for (uint32_t image : images)
    bits |= image;
  return bits;
}

uint32_t LinearMap::inputsTouching(uint32_t outputs) const {
  uint32_t bits = 0;
  for (auto [bit, image] : llvm::enumerate(images))
    if (image & outputs)
      bits |= 1u << bit;
  return bits;
}

uint32_t LinearMap::ignoredBits() const {
  return llvm::maskTrailingOnes<uint32_t>(inputBits()) & ~inputsTouching(~0u);
}

unsigned LinearMap::rank() const {
  return llvm::count_if(Echelon(images).rows, [](Echelon::Row row) { return row.output != 0; });
}

std::optional<uint32_t> LinearMap::preimage(uint32_t output) const {
  Echelon::Row row = Echelon(images).reduce({output, 0});
  return row.output ? std::nullopt : std::optional(row.input);
}

LinearMap LinearMap::then(const LinearMap &outer) const {
  LinearMap map;
  for (uint32_t image : images)
    map.append(outer(image));
  return map;
}
