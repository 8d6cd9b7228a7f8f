// What reductions, scans and atomics pass between warps. The allocator of shared memory and the
// code generator both work from these plans.

#pragma once

#include "ir/Dialect.h"
#include "ir/Layout.h"

namespace despina {

/// A table of partial results, in which each warp leaves its own and finds those of the others.
/// There is one for each source of the op, and one of validity bits if the axis has padding.
struct Exchange {
  unsigned items = 0;      ///< How many partial results a thread has.
  uint32_t warpBits = 0;   ///< Of the thread's number: the warps whose results belong together.
  uint32_t columnBits = 0; ///< Of the thread's number: threads with different results.
  unsigned start = 0;      ///< Where the first table lies in the op's scratch space.
  llvm::SmallVector<unsigned, 2> elementBytes; ///< Of each table.

  unsigned warps() const { return 1u << std::popcount(warpBits); }
  unsigned columns() const { return 1u << std::popcount(columnBits); }
  unsigned startOf(unsigned table) const;
  unsigned end() const { return startOf(elementBytes.size()); }
};

/// It has no warp bits, and takes no memory, if each row lies within one warp.
Exchange exchangeOf(tile::ReduceOp op);

/// A run of the scanned coordinate's bits that have the same kind of owner. Groups of a level are
/// the elements of the next.
struct ScanLevel {
  enum class Owner : uint8_t { Registers, Lanes, Warps };
  Owner owner;
  uint32_t bits = 0;  ///< Of the flat index.
  uint32_t below = 0; ///< The bits of the levels before it.
  Exchange exchange;  ///< For a level of warps.
};

/// From the lowest bits up.
llvm::SmallVector<ScanLevel, 4> levelsOf(tile::ScanOp op);

/// The bits of the thread's number that tell apart the copies of a tile's element, or of a scalar.
uint32_t copyBitsOf(mlir::Value value, unsigned numWarps);

/// The scratch space of a reduction, a scan, a histogram or an atomic; zero for any other op.
unsigned exchangeBytes(mlir::Operation *op);

} // namespace despina
