// The layouts in which a dot's three tiles suit an instruction.
//
// For 16-bit operands, `mma.sync` multiplies 16x16 by 16x8 with the index bits placed so:
//
//                  lane bits 0, 1    lane bits 2, 3, 4    registers
//     lhs          k1, k2            m0, m1, m2           k0 (within a word), m3, k3
//     rhs          k1, k2            n0, n1, n2           k0 (within a word), k3
//     accumulator  n1, n2            m0, m1, m2           n0, m3
//
// A sum does not care in which order K is visited, so the lanes may take any two bits of K as long
// as both operands agree. With k1 and k2, an accumulator is the next dot's lhs as it stands; with
// k3 and k4, a thread's share of a row is what one 16-byte load brings. `wgmma` stacks four warps'
// accumulators along M, and reads its rhs from shared memory.

#pragma once

#include "ir/Layout.h"

namespace despina {

/// The extents of a dot. `batch` is zero for plain matrices.
struct DotShape {
  int64_t batch, m, n, k;

  static DotShape of(llvm::ArrayRef<int64_t> lhs, llvm::ArrayRef<int64_t> accumulator);
};

/// How many bits of the warp's number select along each axis. Any others make copies.
struct WarpSplit {
  unsigned batch = 0, m = 0, n = 0;
  unsigned copies = 0;
};

struct DotLayouts {
  Layout lhs, rhs, accumulator;

  /// For `mma.sync`. Lane bits 0 and 1 take bits `kLane` and `kLane + 1` of K.
  static DotLayouts forWarps(DotShape shape, WarpSplit split, unsigned kLane);
  /// For `wgmma`, where `split.m` is at least two. Each warpgroup has consecutive columns.
  static DotLayouts forWarpgroups(DotShape shape, WarpSplit split, unsigned kLane);
  /// For plain multiply-adds: each thread holds all of K for its own rows and columns.
  static DotLayouts forThreads(DotShape shape, unsigned numWarps);
};

/// The `kLane` with which the hardware's order of K is the natural one, as `ldmatrix` delivers it.
unsigned naturalKLane(unsigned elementBytes);

/// From the position along K that the hardware gives an element of this lhs to its coordinate.
LinearMap hardwareKOrder(const Layout &lhs, unsigned elementBytes);

} // namespace despina
