// How a tile's elements are spread over the registers, lanes and warps of a block.
//
// Pad each extent to a power of two and number the elements in row-major order. A 3x8 tile then
// has the flat index 0b'rr'ccc, of five bits. A layout gives each of these bits to one bit of the
// lane number, to one bit of the warp number, or to the registers:
//
//     lanes [2, 4, 8, 0, 0]    lane bits 0 and 1 pick a pair of columns, bit 2 the odd or even row
//     registers [1, 16]        what is left: the column within the pair, and rows 0-1 or rows 2-3
//
// Register r of lane l holds element registers(r) ^ lanes(l). A zero means that the bit selects
// nothing: lanes 8 to 31 hold copies of what lanes 0 to 7 hold. Row 3 is padding, which holds
// anything at all and must never be observed. Registers take their bits in increasing order, so
// the lanes and warps determine the layout, and layouts that need no conversion are equal.

#pragma once

#include "ir/LinearMap.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

namespace despina {

constexpr unsigned kLaneBits = 5;
constexpr unsigned kWarpSize = 1 << kLaneBits;
/// The widest access that one thread can make.
constexpr unsigned kVectorBytes = 16;

/// The flat indices of a tile's padded shape.
class IndexSpace {
public:
  IndexSpace() = default;
  explicit IndexSpace(llvm::ArrayRef<int64_t> shape);

  llvm::ArrayRef<int64_t> shape() const { return extents; }
  unsigned rank() const { return extents.size(); }
  unsigned bits() const { return shift(0) + width(0); }
  uint32_t allBits() const { return (1u << bits()) - 1; }

  /// The field of the flat index that holds the coordinate along an axis.
  unsigned width(unsigned axis) const;
  unsigned shift(unsigned axis) const;
  uint32_t mask(unsigned axis) const { return ((1u << width(axis)) - 1) << shift(axis); }
  uint32_t coordinate(uint32_t index, unsigned axis) const {
    return (index & mask(axis)) >> shift(axis);
  }
  /// The index bit for bit `n` of the coordinate along an axis, or zero if it has no such bit.
  uint32_t bit(unsigned axis, unsigned n) const {
    return n < width(axis) ? 1u << (shift(axis) + n) : 0;
  }

  bool isRagged(unsigned axis) const { return extents[axis] != int64_t(1) << width(axis); }
  /// Whether an index names an element rather than padding.
  bool contains(uint32_t index) const;

  /// To the indices of a shape of the same rank: coordinates keep the low bits that fit.
  LinearMap mapTo(const IndexSpace &other) const;
  /// To the indices of the shape whose axis i is this one's axis `order[i]`.
  LinearMap mapToPermuted(llvm::ArrayRef<int32_t> order) const;
  /// Whether a reshape to the other shape leaves every element's flat index as it is.
  bool reshapesInPlace(const IndexSpace &other) const;

  bool operator==(const IndexSpace &) const = default;

private:
  llvm::SmallVector<int64_t, 4> extents;
};

class Layout {
public:
  Layout() = default;
  Layout(IndexSpace space, LinearMap lanes, LinearMap warps);

  /// Each thread holds `vector` consecutive elements along `axis`, and neighbouring threads hold
  /// what comes next: first along that axis, then along the others from the last to the first.
  static Layout coalesced(llvm::ArrayRef<int64_t> shape, unsigned axis, unsigned vector,
                          unsigned numWarps);

  const IndexSpace &space() const { return indices; }
  const LinearMap &registers() const { return registerMap; }
  const LinearMap &lanes() const { return laneMap; }
  const LinearMap &warps() const { return warpMap; }
  /// From the thread's number in the block: the lanes, then the warps.
  LinearMap threads() const;

  unsigned numRegisters() const { return 1u << registerMap.inputBits(); }
  /// The register that holds an index, in the threads that hold it at all.
  unsigned registerOf(uint32_t index) const { return registerMap.inputsTouching(index); }
  /// The bits of the thread's number that select any of some bits of the index.
  uint32_t threadBitsOf(uint32_t indexBits) const { return threads().inputsTouching(indexBits); }
  /// Whether a register holds padding in every thread, so that it need not exist.
  bool isDead(unsigned reg) const { return !indices.contains(registerMap(reg)); }
  /// Whether a register holds an element, and not padding, in every thread.
  bool isFull(unsigned reg) const;
  unsigned numLiveRegisters() const;
  /// The size of the aligned groups of consecutive elements along an axis that one thread holds.
  unsigned runAlong(unsigned axis) const;

  /// The layout left when the axes that have extent one in `shape` are reduced away. It is also
  /// the one that can be broadcast to this with no exchange between threads.
  Layout project(llvm::ArrayRef<int64_t> shape) const;
  /// For the layout of one warp: that of some warps which each hold the whole tile.
  Layout repeatedIn(unsigned numWarps) const {
    return {indices, laneMap, LinearMap(llvm::SmallVector<uint32_t>(llvm::Log2_32(numWarps), 0))};
  }
  /// The same placement of elements under other indices.
  Layout renumber(const IndexSpace &space, const LinearMap &map) const;

  /// A tile type of this shape and layout.
  mlir::RankedTensorType tileOf(mlir::Type element) const;

  bool operator==(const Layout &) const = default;

private:
  IndexSpace indices;
  LinearMap laneMap, warpMap, registerMap;
};

bool hasLayout(mlir::Type type);
Layout layoutOf(mlir::Type type);
inline Layout layoutOf(mlir::Value value) { return layoutOf(value.getType()); }

} // namespace despina
