// A kernel's scheduled IR as plain data: the ops in order, with their lines and their tiles'
// layouts. `explain` draws its pictures from this.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace mlir {
class Operation;
} // namespace mlir

namespace despina {

struct Outline {
  struct Tile {
    std::vector<int64_t> shape;
    std::string element;
    std::vector<uint32_t> lanes, warps; ///< As in ir/Layout.h.
  };

  static Outline of(mlir::Operation *op);

  std::string name; ///< With its dialect.
  std::string file;
  unsigned line = 0;
  /// Its integer attributes, and the `stages` of the ring that it works on.
  std::map<std::string, int64_t> numbers;
  std::vector<Tile> tiles; ///< Its results that are in registers.
  std::vector<std::vector<Outline>> regions;
};

} // namespace despina
