// The cost model of layout choice. A cost is in issue slots of one warp: an addition on one
// register costs 1. Four schedulers share a multiprocessor's L1 and shared memory, so a cycle of
// that unit, which moves 128 bytes, costs 4.

#pragma once

#include "ir/Layout.h"

namespace despina::cost {

/// The facts about a global access that bear on its cost.
struct Access {
  unsigned elementBytes, axis, span, run;
  bool writes;
  /// Whether its requests to L2 count. The loads of a kernel with dots wait in a pipeline, or are
  /// better off landing in an operand's layout.
  bool setsPace = false;

  /// The layout with the widest accesses that still gives every thread something to do.
  Layout coalesced(llvm::ArrayRef<int64_t> shape, unsigned numWarps) const;
};

/// For a scan across rows: each thread holds a block of `vector` columns and of consecutive rows.
Layout blocked(llvm::ArrayRef<int64_t> shape, unsigned scanAxis, unsigned vector,
               unsigned numWarps);
/// For a matrix that is read in vectors along axis `from`, and written in vectors along the other:
/// each thread holds a small block.
Layout turning(llvm::ArrayRef<int64_t> shape, unsigned from, unsigned elementBytes,
               unsigned numWarps);

/// The 32-bit words that a thread's share of a tile fills.
double words(const Layout &layout, unsigned elementBytes);

double ofAccess(const Layout &layout, const Access &access);
double ofReduction(const Layout &layout, unsigned axis);
double ofScan(const Layout &layout, unsigned axis);
/// Of reading a tile from shared memory, or writing it there.
double ofSharedAccess(const Layout &layout, unsigned elementBytes);
double ofConversion(const Layout &from, const Layout &to, unsigned elementBytes);

/// How often an op is taken to run, for each time that the kernel does.
double frequency(mlir::Operation *op);

} // namespace despina::cost
