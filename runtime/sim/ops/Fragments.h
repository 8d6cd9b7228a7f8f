// How the lanes of a warp hold the operands of a matrix product, and the part of decoding that
// `mma` and `wgmma` share.
//
// Registers cover a matrix in blocks of eight rows. Within one, lanes 4g to 4g + 3 hold row g, each
// the next few columns. Successive registers go down the rows first, then across. B is held as its
// transpose would be, and an accumulator gives each lane two columns of a block.

#pragma once

#include "runtime/sim/TensorCore.h"
#include "runtime/sim/Warp.h"
#include "runtime/sim/ptx/Decoder.h"

namespace despina::sim {

struct Fragment {
  enum class Operand : uint8_t { A, B, Accumulator };

  /// The part of `product` that one warp holds.
  Fragment(const MatrixProduct &product, Operand operand);

  /// What the registers are, to the decoder.
  Type registerType() const;
  unsigned registerCount() const {
    return rows * columns * type.bits / registerType().bits / warpSize;
  }

  /// To and from a row-major matrix.
  void gather(const Warp &warp, llvm::MutableArrayRef<uint64_t> matrix) const;
  void scatter(const Warp &warp, llvm::ArrayRef<uint64_t> matrix) const;

  Registers places;

private:
  template <typename Visit>
  void forEachElement(Visit visit) const;

  Type type;
  unsigned rows = 0, columns = 0; ///< As it is held.
  unsigned adjacent = 0;          ///< Columns of a block in each lane.
  bool isTransposed = false;
};

/// Takes the shape and the types of D, A and B. Nothing if no tensor core has them.
std::optional<MatrixProduct> takeMatrixProduct(Decoder &d, bool isWarpgroup);

} // namespace despina::sim
