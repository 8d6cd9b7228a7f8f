// Where a tile's elements lie in shared memory, and how threads reach them there.
//
// An element lies at a linear function of its flat index (see ir/Layout.h). Row-major order sends
// the index bits of a 32x32 float tile to the offsets [1, 2, 4, 8, 16, 32, 64, ...], which puts a
// whole column in one bank. [1, 2, 4, 8, 16, 33, 66, 132, 264, 528] XORs the row into the column,
// and then rows and columns alike cover all the banks.

#pragma once

#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Options.h"

namespace despina {

/// Shared memory serves this many bytes at a time, from 32 banks.
constexpr unsigned kBankLineBytes = 128;
constexpr unsigned kBankBytes = 4;
/// Of a block's shared memory.
constexpr unsigned kSharedAlignment = 1024;

/// A part of a tile: the elements whose flat index, within `bits`, equals `value`.
struct Piece {
  uint32_t bits = 0, value = 0;
};

/// The arrangement that the copy engine writes and that `wgmma` reads.
struct Panels {
  unsigned axis;         ///< The contiguous one.
  unsigned swizzleBytes; ///< The length of a row: 32, 64 or 128, or 16 for no swizzle.
  bool operator==(const Panels &) const = default;
};

class SharedLayout {
public:
  /// `offsets` counts elements. Index bits that it ignores number the pieces of a tile that passes
  /// through the same bytes one piece after another.
  SharedLayout(IndexSpace space, unsigned elementBytes, LinearMap offsets);
  explicit SharedLayout(tile::BufferType buffer);

  static SharedLayout rowMajor(llvm::ArrayRef<int64_t> shape, unsigned elementBytes);

  /// Rows of `swizzleBytes` along the contiguous axis, whose 16-byte chunks are XORed with the row
  /// as the hardware does: all rows of one panel, then the next panel. The contiguous axis is one
  /// of the last two, and any batch axes come outermost.
  static SharedLayout swizzledPanels(llvm::ArrayRef<int64_t> shape, unsigned elementBytes,
                                     unsigned contiguousAxis, unsigned swizzleBytes);

  /// The layout that one writer and its readers reach with the fewest and widest instructions and
  /// bank conflicts. It ignores `pieceBits`.
  static SharedLayout between(const Layout &writer, llvm::ArrayRef<Layout> readers,
                              unsigned elementBytes, Target target, uint32_t pieceBits = 0);

  /// The same for an operand of `mma.sync`, which then arrives in the registers that it is used in.
  static SharedLayout forOperand(const Layout &writer, const Layout &operand, unsigned elementBytes,
                                 Target target);

  /// The same for a buffer that `cp.async` fills, which keeps each `run` along `axis` in order.
  static SharedLayout forCopies(const Layout &writer, unsigned axis, unsigned run,
                                llvm::ArrayRef<Layout> readers, unsigned elementBytes);

  const IndexSpace &space() const { return indices; }
  unsigned elementBytes() const { return bytes; }
  const LinearMap &offsets() const { return map; }
  LinearMap byteOffsets() const;

  /// Up to the last element, in whole 16-byte chunks. Padding beyond that takes no room.
  unsigned sizeInBytes() const;
  unsigned alignment() const;
  /// The size of the aligned groups of consecutive elements along an axis that lie in order.
  unsigned runAlong(unsigned axis) const;

  /// The same bytes under other indices, given the map from those to these. With
  /// `large.mapTo(space())`, it is the layout of a larger tile whose pieces are of this shape.
  SharedLayout seenFrom(const IndexSpace &other, const LinearMap &toThis) const;

  /// The type of a buffer with this layout, which must ignore no index bit.
  tile::BufferType bufferOf(mlir::Type element) const;

  bool operator==(const SharedLayout &) const = default;

private:
  IndexSpace indices;
  unsigned bytes;
  LinearMap map;
};

/// The inverse of `SharedLayout::swizzledPanels`.
std::optional<Panels> matchPanels(const SharedLayout &layout);
inline std::optional<Panels> matchPanels(tile::BufferType buffer) {
  return matchPanels(SharedLayout(buffer));
}

/// The largest of `start ^ map(x)` over all x.
uint32_t largestImage(const LinearMap &map, uint32_t start = 0);

/// The instruction that moves a tile between its registers and shared memory.
struct AccessForm {
  enum class Kind : uint8_t { Vector, Matrix, TransposedMatrix };

  /// The widest one. Without `matrices`, it is neither `ldmatrix` nor `stmatrix`.
  static AccessForm widest(const Layout &layout, const SharedLayout &shared, bool matrices);
  /// Whether `stmatrix` can write a layout: it cannot leave out the lanes that hold copies, or
  /// those of another piece.
  static bool canStoreMatrices(const Layout &layout, Target target, uint32_t pieceBits = 0);

  Kind kind = Kind::Vector;
  /// From an element's place among those that a thread moves with one instruction, to its index.
  LinearMap elements;
  /// From a lane to the index whose address it supplies.
  LinearMap addresses;
  unsigned bytes = 0;    ///< That a thread moves with one instruction.
  unsigned conflict = 1; ///< How many times over the busiest bank is used.

  /// The lane bits of `addresses` that shared memory serves together.
  llvm::ArrayRef<uint32_t> phase() const;
  /// An estimate of one warp's time to move the whole tile, in issue slots and bank cycles.
  unsigned cost(const Layout &layout) const;
  /// For remarks: "16-byte accesses", "transposed matrix accesses with 2-way bank conflicts".
  std::string describe() const;
};

/// Where the parts of a ring lie, in bytes from its start.
struct RingGeometry {
  explicit RingGeometry(tile::RingType ring);

  llvm::SmallVector<unsigned> bufferOffsets; ///< Within a slot.
  unsigned slotBytes = 0;                    ///< From one slot to the next.
  unsigned barrierOffset = 0;                ///< After the last slot.
  unsigned totalBytes = 0;                   ///< With `kBarrierBytes` for each stage.
  unsigned alignment = kVectorBytes;

  /// A full and an empty mbarrier. Only rings that the copy engine works on have them.
  static constexpr unsigned kBarrierBytes = 16;
};

} // namespace despina
